"""What training has made of each image, kept in memory up to a fixed budget."""

import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from numpy.typing import NDArray

from fedinspect.datasets.images import Pixels, Size, fit
from fedinspect.datasets.labelled import LabelledImage
from fedinspect.threads import ahead

BUDGET_BYTES = 1 << 30


class ImageCache:
    """Keeps what it made first and makes the rest each time.

    Training visits images in random order, so evicting one for another would gain nothing.
    """

    def __init__(self, budget_bytes: int = BUDGET_BYTES) -> None:
        self._budget = budget_bytes
        self._kept: dict[tuple[str, int | None, Hashable], NDArray[Any]] = {}
        self._used = 0
        self._lock = threading.Lock()

    def one(
        self, image: LabelledImage, form: Hashable, make: Callable[[LabelledImage], NDArray[Any]]
    ) -> NDArray[Any]:
        """`form` must tell apart all that `make` depends on besides the pixels."""
        key = (image.fingerprint, image.bits, form)
        if (array := self._kept.get(key)) is None:
            array = make(image)
            with self._lock:
                if key not in self._kept and self._used + array.nbytes <= self._budget:
                    self._kept[key] = array
                    self._used += array.nbytes
        return array

    def many(
        self, images: Sequence[LabelledImage], form: Hashable, make: Callable[[LabelledImage], NDArray[Any]]
    ) -> list[NDArray[Any]]:
        """Make side by side those that are not kept."""
        kept = [self._kept.get((image.fingerprint, image.bits, form)) for image in images]
        missing = [image for image, array in zip(images, kept, strict=True) if array is None]
        made = ahead(lambda image: self.one(image, form, make), missing)
        return [next(made) if array is None else array for array in kept]

    def fitted(self, images: Sequence[LabelledImage], canvas: Size) -> list[Pixels]:
        return self.many(images, canvas, lambda image: fit(image.picture(canvas), canvas))

    def clear(self) -> None:
        with self._lock:
            self._kept, self._used = {}, 0


IMAGES = ImageCache()
"""One budget for the process, however many plants it simulates."""
