"""The files in a folder of data, without those that operating systems and office programs leave there."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from fedinspect.datasets.images import IMAGE_SUFFIXES, OTHER_PICTURES
from fedinspect.errors import UserError
from fedinspect.progress import log

TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods", ".parquet"})
_SYSTEM_FOLDERS = frozenset(
    {"__macosx", "@eadir", "#recycle", "$recycle.bin", "system volume information", "lost+found"}
)
HIDDEN = (".", "~$")
"""The second is how Excel marks a workbook as open."""


def files_under(folder: Path) -> Iterator[Path]:
    """Yield the visible files in a fixed order, following links but not in circles."""

    def refuse(error: OSError) -> None:
        raise UserError(f"{error.filename} cannot be read: {error.strerror}.")

    visited = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        real = os.path.realpath(parent)
        if real in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(
            name for name in folders if not name.startswith(".") and name.casefold() not in _SYSTEM_FOLDERS
        )
        yield from map(Path(parent).joinpath, sorted(name for name in names if not name.startswith(HIDDEN)))


def with_suffix(files: Iterable[Path], suffixes: frozenset[str]) -> list[Path]:
    return [file for file in files if file.suffix.lower() in suffixes]


def unread_pictures(files: Iterable[Path]) -> list[str]:
    """Return a note on each picture of a kind that is not read."""
    return [
        f"{file}: this kind of picture is not read; save it as JPEG or PNG."
        for file in with_suffix(files, OTHER_PICTURES)
    ]


def pictures_under(folder: Path) -> list[Path]:
    """Return the pictures that can be read, and warn of those that cannot, such as a phone's HEIC."""
    files = list(files_under(folder))
    if unread := unread_pictures(files):
        log.warning("%s%s", unread[0], f" So are {len(unread) - 1} more left out." * (len(unread) > 1))
    return with_suffix(files, IMAGE_SUFFIXES)
