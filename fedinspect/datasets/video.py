"""Frames from and to video files, and from cameras."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from fedinspect.datasets.images import BrokenImageError, Picture, Pixels
from fedinspect.errors import UserError

VIDEO_SUFFIXES = frozenset({".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".webm", ".wmv"})
_COUNTED_EXACTLY = frozenset({".avi", ".m4v", ".mov", ".mp4"})
"""Other containers only estimate how many frames they hold."""
_SILENT_MS = 5000


class Video:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._capture = cv2.VideoCapture(str(path.resolve()))
        self.rate = self._capture.get(cv2.CAP_PROP_FPS) or 25
        self.length = max(0, round(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)))

    def frames(self) -> Iterator[Picture]:
        """Yield the frames, then raise if the file ended well before it should."""
        count = 0
        try:
            while (frame := self._capture.read()[1]) is not None:
                count += 1
                pixels = np.asarray(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB), np.uint8)
                yield Picture(pixels, (frame.shape[1], frame.shape[0]))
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

    def advance(self) -> bool:
        """Wait for the next frame, and tell whether it came."""
        return self._capture.grab()

    def pixels(self) -> Pixels | None:
        frame = self._capture.retrieve()[1]
        return None if frame is None else np.asarray(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB), np.uint8)

    def close(self) -> None:
        self._capture.release()
