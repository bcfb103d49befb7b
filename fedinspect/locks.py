"""One process at a time. A crash frees a lock."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from fedinspect.errors import UserError


@contextmanager
def exclusively(file: Path, refusal: str) -> Iterator[None]:
    """Waits a moment, since `is_held` takes the lock to look."""
    lock = FileLock(file, timeout=1)
    try:
        lock.acquire()
    except Timeout as error:
        raise UserError(refusal) from error
    try:
        yield
    finally:
        lock.release()


def is_held(file: Path) -> bool:
    """Waits a moment, since the lock may be held by another process that only asks the same."""
    try:
        with FileLock(file, timeout=0.03, poll_interval=0.005):
            return False
    except Timeout:
        return True
