"""Writing that survives a crash: a reader sees the old content or the new, never a part."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fedinspect.errors import UserError


def _scratch_beside(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{path.name[:50]}.{secrets.token_hex(4)}.part")


def _sync_folder(folder: Path) -> None:
    """A new name survives a power cut only once its folder is on disk. Windows and some shares refuse."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch file that takes the place of `path` when the block ends without error.

    `durable` waits for the disk, so that the content also survives a power cut.
    """
    scratch = _scratch_beside(path)
    try:
        yield scratch
        if durable:
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
        scratch.replace(path)
        if durable:
            _sync_folder(path.parent)
    finally:
        scratch.unlink(missing_ok=True)


def write_file(path: Path, content: bytes, *, private: bool = False) -> None:
    """Write a whole file; a `private` one is never readable by anyone but its owner."""
    with replacing(path) as scratch:
        scratch.touch(mode=0o600 if private else 0o666)
        scratch.write_bytes(content)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a scratch folder that appears as `path` when the block ends without error."""
    scratch = _scratch_beside(path)
    scratch.mkdir()
    try:
        yield scratch
        scratch.rename(path)
        _sync_folder(path.parent)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def remove_leftovers(folder: Path) -> None:
    """Delete the scratch files that a killed writer left in `folder`."""
    for scratch in folder.glob(".*.part"):
        if scratch.is_dir():
            shutil.rmtree(scratch)
        else:
            scratch.unlink()


def is_inside(path: Path, folders: Iterable[Path]) -> bool:
    return any(folder.is_dir() and path.resolve().is_relative_to(folder.resolve()) for folder in folders)


def require_outside(path: Path, data: Iterable[Path]) -> None:
    """A data folder is never written to: what lands there would be read as data next time."""
    if is_inside(path, data):
        raise UserError(
            f"{path} is inside the data, which is never written to. Choose another place with --out."
        )


def data_folders(data: Iterable[Path]) -> list[Path]:
    """Where one label file stands for the data, its folder is the data folder."""
    return [source.parent if source.is_file() else source for source in data]
