"""The one path from bytes to pixels, shared by training, evaluation and serving."""

import io
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, cast

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL.Image import DecompressionBombError
from PIL.Image import open as open_header  # bound now: Ultralytics replaces it on import

from fedinspect.errors import UserError

Pixels = NDArray[np.uint8]
"""Height x width x RGB."""
Size = tuple[int, int]
"""Width and height."""

IMAGE_SUFFIXES = frozenset({".bmp", ".jfif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"})
OTHER_PICTURES = frozenset(
    {".avif", ".dcm", ".dng", ".gif", ".heic", ".heif", ".jp2", ".pgm", ".pnm", ".ppm", ".raw"}
)
"""Not read, but never passed over in silence."""
MAX_PIXELS = 80_000_000
MAX_FILE_BYTES = 512 << 20
BIT_DEPTHS = (8, 10, 12, 14, 16)
"""How many of a 16-bit file's bits a camera may use. The file does not say."""
PADDING = 114

_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP")
_EXIF_ORIENTATION = 0x0112
_MOST_BEYOND_DEPTH = 0.1
"""The share of a frame that may be brighter than its depth holds, and is then white, as a glint is."""
_JPEG_REDUCTIONS = {
    8: cv2.IMREAD_REDUCED_GRAYSCALE_8,
    4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
    2: cv2.IMREAD_REDUCED_GRAYSCALE_2,
}


class BrokenImageError(UserError):
    """The bytes are not a whole image of a supported kind."""


@dataclass(frozen=True)
class Picture:
    """An upright image. `pixels` may be a reduced copy; `size` is that of the original."""

    pixels: Pixels
    size: Size
    orientation: int = 1
    """The EXIF code of the turn that made it upright."""
    deep: NDArray[np.uint16] | None = None
    """The values of a 16-bit file; a grey one has no channels."""
    bits: int | None = None
    """The depth by which `pixels` were scaled from `deep`."""
    is_settled: bool = False
    """Whether that is its camera's, and not just the least that holds it."""

    def at_depth(self, bits: int | None) -> Self:
        """Return the picture as that of a camera with so many bits. An 8-bit file stays as it is."""
        if self.deep is None or bits is None:
            return self
        if bits == self.bits:
            return replace(self, is_settled=True)
        if bits < (self.bits or 0) and (self.deep >= 1 << bits).mean() > _MOST_BEYOND_DEPTH:
            raise BrokenImageError(
                f"its values reach {self.deep.max()}, but a camera of {bits} bits is expected; "
                "set FEDINSPECT_BIT_DEPTH to this camera's"
            )
        return replace(self, pixels=_to_8_bits(self.deep, bits), bits=bits, is_settled=True)

    def at_12_or_16_bits(self) -> Self:
        """For where no camera is known, and a dark frame must not be stretched as far as it goes."""
        return self.at_depth(12 if (self.bits or 0) <= 12 else 16)


@dataclass(frozen=True)
class _Header:
    size: Size
    """Upright."""
    orientation: int
    is_jpeg: bool
    is_deep_grey: bool


def _header(content: bytes) -> _Header:
    too_large = f"more than the limit of {MAX_PIXELS // 1_000_000} megapixels"
    try:
        with open_header(io.BytesIO(content), formats=_FORMATS) as image:
            width, height = image.size
            has_pages = image.format == "TIFF" and getattr(image, "is_animated", False)
            # Asking a PNG for EXIF that it does not announce would decode it a second time.
            orientation = image.getexif().get(_EXIF_ORIENTATION, 1) if "exif" in image.info else 1
    except DecompressionBombError as error:
        raise BrokenImageError(too_large) from error
    except (OSError, ValueError, SyntaxError) as error:
        raise BrokenImageError("not a JPEG, PNG, BMP, TIFF or WebP image") from error
    if width * height > MAX_PIXELS:
        raise BrokenImageError(too_large)
    if has_pages:
        raise BrokenImageError("the TIFF has several pages; save each as a file")
    size = (height, width) if orientation in (5, 6, 7, 8) else (width, height)
    return _Header(size, orientation, image.format in ("JPEG", "MPO"), image.mode.startswith("I;16"))


def size_in(content: bytes) -> Size:
    """Return an image's upright size without decoding it."""
    return _header(content).size


def decode(content: bytes, *, enough: Size | None = None) -> Picture:
    """Decode an image to upright 8-bit RGB.

    A JPEG that is far larger than a canvas of size `enough` is decoded at a half, a quarter or
    an eighth, which is several times faster. A 16-bit file gets the least depth that holds it, which
    suits people who look at it; a model needs `at_depth`.
    """
    header, reduction = _header(content), 0
    if header.is_jpeg and enough:
        shrink = 1 / fit_scale(header.size, enough)
        reduction = next((flag for by, flag in _JPEG_REDUCTIONS.items() if by <= shrink), 0)
    flags = cv2.IMREAD_ANYDEPTH | reduction | (0 if header.is_deep_grey else cv2.IMREAD_COLOR_RGB)
    values: Any = cv2.imdecode(np.frombuffer(content, np.uint8), flags)
    if values is None:
        raise BrokenImageError("the image is cut off or damaged")
    size = header.size if reduction else (values.shape[1], values.shape[0])
    if values.dtype == np.uint8 and values.ndim == 3:
        return Picture(values, size, header.orientation)
    if values.dtype != np.uint16:
        raise BrokenImageError(f"{values.dtype} pixels are not supported; save 8 or 16 bits")
    used = int(values.max()).bit_length()
    bits = next(depth for depth in BIT_DEPTHS if depth >= used)
    return Picture(_to_8_bits(values, bits), size, header.orientation, values, bits)


def _to_8_bits(deep: NDArray[np.uint16], bits: int) -> Pixels:
    """A shift that saturates. OpenCV rounds to the nearest, so the offset makes it round down."""
    step = 2.0 ** (8 - bits)
    pixels = cv2.convertScaleAbs(deep, alpha=step, beta=(step - 1) / 2)
    return cast(Pixels, cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.ndim == 2 else pixels)


def read_picture(path: Path, *, enough: Size | None = None) -> Picture:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise BrokenImageError(f"larger than the limit of {MAX_FILE_BYTES >> 20} MB")
        return decode(path.read_bytes(), enough=enough)
    except OSError as error:
        raise BrokenImageError(f"{path}: {error.strerror}") from error
    except BrokenImageError as error:
        raise BrokenImageError(f"{path}: {error}") from error


def stated_depth() -> int | None:
    """Return the depth of this machine's cameras, if `FEDINSPECT_BIT_DEPTH` states it."""
    stated = os.environ.get("FEDINSPECT_BIT_DEPTH", "").strip()
    if stated and stated not in map(str, BIT_DEPTHS):
        raise UserError(f"FEDINSPECT_BIT_DEPTH is '{stated}', but must be 8, 10, 12, 14 or 16.")
    return int(stated) if stated else None


def fit_scale(size: Size, canvas: Size) -> float:
    return min(canvas[0] / size[0], canvas[1] / size[1])


def fitted_size(size: Size, canvas: Size) -> Size:
    scale = fit_scale(size, canvas)
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def fit(picture: Picture, canvas: Size) -> Pixels:
    """Resize to touch the canvas from inside, keeping the shape."""
    return stretch(picture.pixels, fitted_size(picture.size, canvas))


def stretch(pixels: Pixels, size: Size) -> Pixels:
    """Resize. Halving first averages all pixels, so that a thin scratch is not stepped over."""
    width, height = size
    while pixels.shape[1] >= 2 * width or pixels.shape[0] >= 2 * height:
        fx, fy = (
            0.5 if have >= 2 * want else 1 for have, want in zip(pixels.shape[1::-1], size, strict=True)
        )
        pixels = cast(Pixels, cv2.resize(pixels, None, fx=fx, fy=fy, interpolation=cv2.INTER_AREA))
    if pixels.shape[:2] == (height, width):
        return pixels
    return cast(Pixels, cv2.resize(pixels, (width, height), interpolation=cv2.INTER_LINEAR))


def pad(pixels: Pixels, canvas: Size) -> Pixels:
    """Fill the canvas to the right and below, so that coordinates need no offset."""
    below, right = canvas[1] - pixels.shape[0], canvas[0] - pixels.shape[1]
    grey = (PADDING,) * 3
    return cast(Pixels, cv2.copyMakeBorder(pixels, 0, below, 0, right, cv2.BORDER_CONSTANT, value=grey))


def is_blank(pixels: Pixels) -> bool:
    """Tell whether a frame shows nothing, as with a covered lens or a failed light."""
    mean, spread = cv2.meanStdDev(pixels[::7, ::7])
    if (mean.max() < 24 or mean.min() > 232) and min(pixels.shape[:2]) >= 8:
        # Averaging takes out sensor noise and hot pixels.
        pixels = cast(Pixels, cv2.resize(pixels, None, fx=1 / 8, fy=1 / 8, interpolation=cv2.INTER_AREA))
    elif spread.max() >= 1:
        return False
    return all(int(channel.max()) - int(channel.min()) <= 8 for channel in cv2.split(pixels))


def encode(pixels: Pixels, suffix: str = ".jpg") -> bytes:
    return cv2.imencode(suffix, cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1].tobytes()
