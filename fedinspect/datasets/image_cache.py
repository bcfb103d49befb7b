"""Training images at working size, kept in memory up to a fixed budget."""

import threading
from collections.abc import Sequence

from fedinspect.datasets.images import Pixels, Size, fit, read_picture
from fedinspect.datasets.labelled import LabelledImage
from fedinspect.threads import ahead

BUDGET_BYTES = 1 << 30


class ImageCache:
    """Keeps what it read first and decodes the rest each time.

    Training visits images in random order, so evicting one for another would gain nothing.
    """

    def __init__(self, budget_bytes: int = BUDGET_BYTES) -> None:
        self._budget = budget_bytes
        self._kept: dict[tuple[str, Size], Pixels] = {}
        self._used = 0
        self._lock = threading.Lock()

    def fitted(self, images: Sequence[LabelledImage], canvas: Size) -> list[Pixels]:
        """Return the images at working size, decoding side by side those that are not kept."""
        kept = [self._kept.get((image.fingerprint, canvas)) for image in images]
        missing = [image for image, pixels in zip(images, kept, strict=True) if pixels is None]
        decoded = ahead(lambda image: self._decode(image, canvas), missing)
        return [next(decoded) if pixels is None else pixels for pixels in kept]

    def _decode(self, image: LabelledImage, canvas: Size) -> Pixels:
        key = (image.fingerprint, canvas)
        pixels = fit(read_picture(image.path, enough=canvas), canvas)
        with self._lock:
            if key not in self._kept and self._used + pixels.nbytes <= self._budget:
                self._kept[key] = pixels
                self._used += pixels.nbytes
        return pixels
