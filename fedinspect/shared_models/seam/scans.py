"""A scan as the network sees it: the same in training and on the line. Needs no torch."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from fedinspect.datasets.images import (
    MAX_PIXELS,
    BrokenImageError,
    Picture,
    Pixels,
    Size,
    fitted_size,
    stretch,
)
from fedinspect.shared_models.seam.settings import CELL, Model, SeamUseCase
from fedinspect.shared_models.task import Arrays

GAMMA = 0.7
INCEPTION_SIZE = (299, 299)
HEIGHT_LIMITS = (32, 256)
STRONGEST_CELLS = 3
LONGEST_PIECE = 4096
MOST_GAIN = 2.5
_GRAIN = 26
_SURROUNDINGS = (33, 33)
_CONTEXT = 128
"""Pixels that a piece shares with its neighbours; a cell sees about as far to each side."""


def count_heights(sizes: Iterable[Size]) -> Arrays:
    return {"log_heights": np.array([sum(math.log(min(size)) for size in sizes)])}


def choose_canvas(usecase: SeamUseCase, sums: Arrays, scans: float) -> Size:
    """For the full-length model only the height binds: the scans' usual one."""
    if usecase.model != "full-length":
        return INCEPTION_SIZE
    usual = round(math.exp(sums["log_heights"][0] / max(1, scans)) / CELL) * CELL
    height = usecase.height or int(np.clip(usual, *HEIGHT_LIMITS))
    return 2 * height, height


def is_upright(picture: Picture) -> bool:
    return picture.size[1] > picture.size[0]


def tones_of(picture: Picture) -> NDArray[np.uint8]:
    """Return the scan lying, grey, normalised to its maximum and gamma-corrected, as in the paper."""
    source: Any = picture.pixels if picture.deep is None else picture.deep
    grey: Any = cv2.cvtColor(source, cv2.COLOR_RGB2GRAY) if source.ndim == 3 else source
    grey = cv2.transpose(grey) if is_upright(picture) else grey
    levels = np.arange(np.iinfo(grey.dtype).max + 1) / max(1, int(grey.max()))
    return np.asarray(cv2.LUT(grey, np.rint(255 * levels.clip(max=1) ** GAMMA).astype(np.uint8)))


def _sharpened(scan: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Take out slow changes of brightness, and raise a faint grain to where pretrained filters notice it."""
    around = cv2.blur(scan, _SURROUNDINGS)
    gain = float(np.clip(_GRAIN / max(1, cv2.mean(cv2.absdiff(scan, around))[0]), 1, MOST_GAIN))
    return np.asarray(cv2.addWeighted(scan, gain, around, -gain, 128), np.uint8)


def prepare(picture: Picture, model: Model, canvas: Size) -> NDArray[np.uint8]:
    """Return the scan as a model sees it."""
    tones = tones_of(picture)
    size = tones.shape[1], tones.shape[0]
    if model == "full-length":
        length = max(2, round(size[0] * canvas[1] / size[1] / CELL)) * CELL
        if length * canvas[1] > MAX_PIXELS:
            raise BrokenImageError(
                f"a scan of {size[0]} x {size[1]} is too long for a working height of {canvas[1]}; cut it up"
            )
        return _sharpened(stretch(tones, (length, canvas[1])))
    width, height = canvas if model == "shrink" else fitted_size(size, canvas)
    square, top = np.zeros(canvas[::-1], np.uint8), (canvas[1] - height) // 2
    square[top : top + height, :width] = cv2.resize(tones, (width, height), interpolation=cv2.INTER_CUBIC)
    return square


def as_batch(scans: Iterable[NDArray[np.uint8]]) -> Pixels:
    return np.stack(
        [np.asarray(cv2.cvtColor(np.ascontiguousarray(scan), cv2.COLOR_GRAY2RGB), np.uint8) for scan in scans]
    )


def logit_map(scan: NDArray[np.uint8], network: Callable[[Pixels], NDArray[Any]]) -> NDArray[np.float64]:
    """Run the network along a scan of any length, in pieces that bound the memory."""
    pieces = []
    for start in range(0, scan.shape[1], LONGEST_PIECE):
        first = max(0, start - _CONTEXT)
        logits = network(as_batch([scan[:, first : start + LONGEST_PIECE + _CONTEXT]]))[0]
        pieces.append(logits[:, (start - first) // CELL :][:, : LONGEST_PIECE // CELL].astype(float))
    return np.hstack(pieces)


def logit_of(logits: NDArray[np.float64]) -> float:
    return float(np.sort(logits, axis=None)[-STRONGEST_CELLS:].mean())
