"""What training has made of each image, kept in memory up to a fixed budget, and on disk beyond it."""

import math
import shutil
import tempfile
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from fedinspect.datasets.images import Pixels, Size, fit
from fedinspect.datasets.labelled import LabelledImage
from fedinspect.threads import ahead

BUDGET_BYTES = 1 << 30
DISK_BUDGET_BYTES = 16 << 30
_SHARE_OF_FREE_DISK = 0.25

Make = Callable[[LabelledImage], NDArray[Any]]


class _Overflow:
    """Arrays in one temporary file, which has no name and goes with the process."""

    def __init__(self, budget_bytes: int) -> None:
        self._room = budget_bytes
        self._file: IO[bytes] | None = None
        self._places: dict[Hashable, tuple[int, tuple[int, ...], np.dtype[Any]]] = {}

    def put(self, key: Hashable, array: NDArray[Any]) -> None:
        if key in self._places or array.nbytes > self._room:
            return
        try:
            if self._file is None:
                free = shutil.disk_usage(tempfile.gettempdir()).free
                self._room = min(self._room, int(free * _SHARE_OF_FREE_DISK))
                self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 - closed in `close`
            start = self._file.seek(0, 2)
            if self._file.write(array.tobytes()) == array.nbytes:
                self._places[key] = start, array.shape, array.dtype
            self._room -= array.nbytes
        except OSError:  # a disk that is full or read-only only costs time
            self._room = -1

    def get(self, key: Hashable) -> NDArray[Any] | None:
        if self._file is None or key not in self._places:
            return None
        start, shape, kind = self._places[key]
        self._file.seek(start)
        content = self._file.read(math.prod(shape) * kind.itemsize)
        return np.frombuffer(bytearray(content), kind).reshape(shape)

    def close(self) -> None:
        if self._file is not None:
            self._file.close()


class ImageCache:
    """Keeps what it made first and makes the rest each time.

    Training visits images in random order, so evicting one for another would gain nothing.
    """

    def __init__(self, budget_bytes: int = BUDGET_BYTES, disk_budget_bytes: int = DISK_BUDGET_BYTES) -> None:
        self._budget, self._disk_budget = budget_bytes, disk_budget_bytes
        self._kept: dict[Hashable, NDArray[Any]] = {}
        self._overflow = _Overflow(disk_budget_bytes)
        self._used = 0
        self._lock = threading.Lock()

    def _find(self, image: LabelledImage, form: Hashable) -> NDArray[Any] | None:
        key = (image.fingerprint, image.bits, form)
        with self._lock:
            return self._kept[key] if key in self._kept else self._overflow.get(key)

    def one(self, image: LabelledImage, form: Hashable, make: Make) -> NDArray[Any]:
        """`form` must tell apart all that `make` depends on besides the pixels."""
        if (array := self._find(image, form)) is not None:
            return array
        key, array = (image.fingerprint, image.bits, form), make(image)
        with self._lock:
            if self._used + array.nbytes > self._budget:
                self._overflow.put(key, array)
            elif key not in self._kept:
                self._kept[key] = array
                self._used += array.nbytes
        return array

    def many(self, images: Sequence[LabelledImage], form: Hashable, make: Make) -> list[NDArray[Any]]:
        """Make side by side those that are not kept."""
        kept = [self._find(image, form) for image in images]
        missing = [image for image, array in zip(images, kept, strict=True) if array is None]
        made = ahead(lambda image: self.one(image, form, make), missing)
        return [next(made) if array is None else array for array in kept]

    def fitted(self, images: Sequence[LabelledImage], canvas: Size) -> list[Pixels]:
        return self.many(images, canvas, lambda image: fit(image.picture(canvas), canvas))

    def clear(self) -> None:
        with self._lock:
            self._overflow.close()
            self._kept, self._used, self._overflow = {}, 0, _Overflow(self._disk_budget)


IMAGES = ImageCache()
"""One budget for the process, however many plants it simulates."""
