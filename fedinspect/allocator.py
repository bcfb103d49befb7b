"""Settings of glibc's allocator, which suit neither training nor relaying as they come."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8


def _set(settings: dict[int, int]) -> None:
    if platform.libc_ver()[0] == "glibc":
        for setting, value in settings.items():
            ctypes.CDLL(None).mallopt(setting, value)


def keep_freed_memory() -> None:
    """Else each training step's activations are handed back, to be faulted in again by the next."""
    _set({_MMAP_THRESHOLD: 32 << 20, _TRIM_THRESHOLD: 512 << 20})


def share_freed_memory() -> None:
    """Else each thread keeps the buffers of the messages that it has relayed, for itself."""
    _set({_ARENA_MAX: 1})
