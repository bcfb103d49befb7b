"""The pictures behind verdicts, as they arrived, in files that the verdicts name."""

import secrets
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from fedinspect.client.line.home import LineHome
from fedinspect.datasets.images import BrokenImageError, Size, size_in
from fedinspect.files import write_file

RECENT, LABELLED = "pictures", "labelled"
_SUFFIXES = {b"\x89P": ".png", b"BM": ".bmp", b"II": ".tif", b"MM": ".tif", b"RI": ".webp"}


def folder_of_hour(moment: float) -> str:
    return time.strftime("%Y-%m-%dT%H", time.gmtime(moment))


def keep_picture(home: LineHome, content: bytes) -> str:
    """Return the file's name in the home. Does not wait for the disk, as the verdict does."""
    name = (
        f"{RECENT}/{folder_of_hour(time.time())}/{secrets.token_hex(8)}{_SUFFIXES.get(content[:2], '.jpg')}"
    )
    file = home.folder / name
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        file.write_bytes(content)
    except OSError:
        file.unlink(missing_ok=True)
        raise
    return name


def _heat_file(home: LineHome, name: str) -> Path:
    return (home.folder / name).with_suffix(".heat")


def keep_heatmaps(home: LineHome, name: str, heatmaps: Sequence[NDArray[np.float64]]) -> int:
    """Return the bytes that they take."""
    arrays = {
        f"{at:04}": np.ascontiguousarray(heat.clip(-6e4, 6e4), np.float16) for at, heat in enumerate(heatmaps)
    }
    return _heat_file(home, name).write_bytes(safetensors.numpy.save(arrays))


def picture_of(home: LineHome, row: Mapping[str, Any]) -> bytes | None:
    try:
        return (home.folder / row["file"]).read_bytes() if row["file"] else None
    except FileNotFoundError:
        return None


def input_of(home: LineHome, row: Mapping[str, Any]) -> bytes | None:
    """Return what a verdict was given on, picture or parameters, if that is still kept."""
    return row["parameters"].encode() if row["parameters"] else picture_of(home, row)


def size_of(home: LineHome, row: Mapping[str, Any]) -> Size | None:
    try:
        return size_in(picture_of(home, row) or b"")
    except BrokenImageError:
        return None


def heatmaps_of(home: LineHome, row: Mapping[str, Any]) -> list[NDArray[np.float64]]:
    try:
        arrays = safetensors.numpy.load(_heat_file(home, row["file"]).read_bytes())
    except (FileNotFoundError, safetensors.SafetensorError):
        return []
    return [arrays[name].astype(np.float64) for name in sorted(arrays)]


def copy_to_labelled(home: LineHome, row: Mapping[str, Any]) -> str | None:
    """Return the name of a lasting copy, which backups hold and training reads, if one was made."""
    if (row["file"] or "").startswith(f"{LABELLED}/") or (content := picture_of(home, row)) is None:
        return None
    name = f"{LABELLED}/{row['usecase'] or 'no release'}/part-{row['id']}{Path(row['file']).suffix}"
    write_file(home.folder / name, content)
    if (heat := _heat_file(home, row["file"])).exists():
        write_file(_heat_file(home, name), heat.read_bytes())
    return name


def remove_picture(home: LineHome, name: str) -> None:
    """Windows keeps a file that is being read. It goes later, with the folder of its hour."""
    for file in (home.folder / name, _heat_file(home, name)):
        with suppress(FileNotFoundError, PermissionError):
            file.unlink()
