"""What all label formats have in common."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

Corners = tuple[float, float, float, float]


class LabelError(ValueError):
    """A label file is broken; the message says where."""


@dataclass(frozen=True, slots=True)
class Shape:
    name: str
    corners: Corners
    crowd: bool = False

    def __post_init__(self) -> None:
        if not self.name.strip():
            raise LabelError("a box has no class name")


@dataclass(frozen=True, slots=True)
class ImageLabels:
    """What one label file says of one image."""

    file: Path
    format: str
    references: tuple[str, ...]
    """Names under which to look for the image, best first. The suffix may be missing."""
    shapes: list[Shape]
    size: tuple[float, float] | None = None
    """The image's size as the labelling tool saw it."""
    relative: bool = False
    """Whether corners are shares of the image rather than pixels."""
    tags: tuple[str, ...] = ()
    """Labels on the image as a whole."""


def number(value: object) -> float:
    """Read a coordinate. None is large enough for thousands marks, so a comma is a decimal mark."""
    try:
        parsed = float(str(value).replace(",", ".").replace("\u2212", "-"))
    except ValueError:
        parsed = math.nan
    if not math.isfinite(parsed):
        raise LabelError("a coordinate is missing" if value is None else f"{value!r:.40} is not a number")
    return parsed


def stated_size(width: object, height: object) -> tuple[float, float] | None:
    """Tools write a size of 0, or none, when they could not tell it."""
    size = number(width or 0), number(height or 0)
    return size if min(size) > 0 else None


def enclosing(points: Iterable[Iterable[object]]) -> Corners:
    xs, ys = zip(*([number(value) for value in point] for point in points), strict=True)
    return min(xs), min(ys), max(xs), max(ys)


def turned(corners: Corners, degrees: float, pivot: tuple[float, float]) -> Corners:
    """Return the upright box around one that is turned clockwise about `pivot`."""
    x1, y1, x2, y2 = corners
    points = np.array([complex(x, y) for x in (x1, x2) for y in (y1, y2)]) - complex(*pivot)
    points = points * np.exp(1j * math.radians(degrees)) + complex(*pivot)
    return enclosing(zip(points.real, points.imag, strict=True))
