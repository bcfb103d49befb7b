"""The one path from bytes to pixels, shared by training, evaluation and serving."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import cast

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
PADDING = 114

_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP")
_EXIF_ORIENTATION = 0x0112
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
    deep: NDArray[np.generic] | None = None
    """The pixels at the file's own depth, if that is more than 8 bits."""


def decode(content: bytes, *, enough: Size | None = None) -> Picture:
    """Decode an image of any depth to upright 8-bit RGB.

    A JPEG that is far larger than a canvas of size `enough` is decoded at a half, a quarter or
    an eighth, which is several times faster.
    """
    too_large = f"more than the limit of {MAX_PIXELS // 1_000_000} megapixels"
    try:
        with open_header(io.BytesIO(content), formats=_FORMATS) as header:
            width, height = header.size
            is_jpeg = header.format in ("JPEG", "MPO")
            has_pages = header.format == "TIFF" and getattr(header, "is_animated", False)
            # Asking a PNG for EXIF that it does not announce would decode it a second time.
            has_exif = "exif" in header.info
            orientation = header.getexif().get(_EXIF_ORIENTATION, 1) if has_exif else 1
    except DecompressionBombError as error:
        raise BrokenImageError(too_large) from error
    except (OSError, ValueError, SyntaxError) as error:
        raise BrokenImageError("not a JPEG, PNG, BMP, TIFF or WebP image") from error
    if width * height > MAX_PIXELS:
        raise BrokenImageError(too_large)

    if has_pages:
        raise BrokenImageError("the TIFF has several pages; save each as a file")
    upright = (height, width) if orientation in (5, 6, 7, 8) else (width, height)
    reduction = 0
    if is_jpeg and enough:
        shrink = 1 / fit_scale(upright, enough)
        reduction = next((flag for by, flag in _JPEG_REDUCTIONS.items() if by <= shrink), 0)
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH | reduction
    pixels = cv2.imdecode(np.frombuffer(content, np.uint8), flags)
    if pixels is None:
        raise BrokenImageError("the image is cut off or damaged")
    size = upright if reduction else (pixels.shape[1], pixels.shape[0])
    return Picture(_to_8_bits(pixels), size, orientation, None if pixels.dtype == np.uint8 else pixels)


def _to_8_bits(pixels: NDArray[np.generic]) -> Pixels:
    """Many cameras store 12 bits in 16-bit files. Finer guesses would make brightness jump with a glint."""
    if pixels.dtype == np.uint8:
        return cast(Pixels, pixels)
    if pixels.dtype != np.uint16:
        raise BrokenImageError(f"{pixels.dtype} pixels are not supported; save 8 or 16 bits")
    deep = cast(NDArray[np.uint16], pixels)
    return (deep >> (4 if deep.max() < 1 << 12 else 8)).astype(np.uint8)


def read_picture(path: Path, *, enough: Size | None = None) -> Picture:
    try:
        return decode(path.read_bytes(), enough=enough)
    except OSError as error:
        raise BrokenImageError(f"{path}: {error.strerror}") from error
    except BrokenImageError as error:
        raise BrokenImageError(f"{path}: {error}") from error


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
