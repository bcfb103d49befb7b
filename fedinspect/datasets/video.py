"""Frames from and to video files, and from cameras."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from fedinspect.datasets.images import MAX_PIXELS, BrokenImageError, Picture, Pixels
from fedinspect.errors import UserError

VIDEO_SUFFIXES = frozenset({".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".webm", ".wmv"})
_COUNTED_EXACTLY = frozenset({".avi", ".m4v", ".mov", ".mp4"})
"""Other containers only estimate how many frames they hold."""
_SILENT_MS = 5000


@dataclass(frozen=True)
class Frame:
    """As the decoder gives it, so that nothing is converted before it is needed."""

    number: int
    bgr: cv2.typing.MatLike

    def picture(self) -> Picture:
        pixels = np.asarray(cv2.cvtColor(self.bgr, cv2.COLOR_BGR2RGB), np.uint8)
        return Picture(pixels, (pixels.shape[1], pixels.shape[0]))

    def jpeg(self) -> bytes:
        return cv2.imencode(".jpg", self.bgr)[1].tobytes()


def _require_size(capture: cv2.VideoCapture, source: object) -> None:
    if capture.get(cv2.CAP_PROP_FRAME_WIDTH) * capture.get(cv2.CAP_PROP_FRAME_HEIGHT) > MAX_PIXELS:
        raise BrokenImageError(f"{source}: more than the limit of {MAX_PIXELS // 1_000_000} megapixels")


class Video:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._capture = cv2.VideoCapture(str(path.resolve()))
        self.rate = self._capture.get(cv2.CAP_PROP_FPS) or 25
        self.length = max(0, round(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)))

    def frames(self) -> Iterator[Picture]:
        return map(Frame.picture, self.chosen_frames(0, 1))

    def chosen_frames(self, first: int, step: int) -> Iterator[Frame]:
        """Yield every `step`th from the `first`, then raise if the file ended well before it should."""
        count = 0
        try:
            _require_size(self._capture, self._path)
            while self._capture.grab():
                if count >= first and (count - first) % step == 0:
                    if (bgr := self._capture.retrieve()[1]) is None:
                        break
                    yield Frame(count, bgr)
                count += 1
        finally:
            self._capture.release()
        if not count:
            raise BrokenImageError(f"{self._path}: not a readable video")
        if count < 0.9 * self.length and self._path.suffix.lower() in _COUNTED_EXACTLY:
            raise BrokenImageError(f"{self._path}: the video ends after {count} of {self.length} frames")


class VideoFile:
    """Takes its size from the first frame."""

    def __init__(self, path: Path, rate: float) -> None:
        self._path, self._rate = path, rate
        self._writer: cv2.VideoWriter | None = None

    def write(self, pixels: Pixels) -> None:
        if self._writer is None:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            codec, size = cv2.VideoWriter.fourcc(*"mp4v"), (pixels.shape[1], pixels.shape[0])
            self._writer = cv2.VideoWriter(str(self._path.resolve()), codec, self._rate, size)
            if not self._writer.isOpened():
                raise UserError(f"{self._path} cannot be written.")
        self._writer.write(cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))

    def close(self) -> None:
        if self._writer:
            self._writer.release()


class Stream:
    """A camera by its URL, device or number. One that is silent for a few seconds counts as ended."""

    def __init__(self, source: str) -> None:
        patience = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, _SILENT_MS, cv2.CAP_PROP_READ_TIMEOUT_MSEC, _SILENT_MS]
        if "://" in source:
            self._capture = cv2.VideoCapture(source, cv2.CAP_FFMPEG, patience)
        else:
            self._capture = cv2.VideoCapture(int(source)) if source.isdecimal() else cv2.VideoCapture(source)
        _require_size(self._capture, "The camera")
        self._count = 0

    def advance(self) -> bool:
        """Wait for the next frame, and tell whether it came."""
        self._count += 1
        return self._capture.grab()

    def frame(self) -> Frame | None:
        bgr = self._capture.retrieve()[1]
        return None if bgr is None else Frame(self._count - 1, bgr)

    def close(self) -> None:
        self._capture.release()
