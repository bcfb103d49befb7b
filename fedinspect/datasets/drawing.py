"""Boxes, captions and contact sheets, for people to look at."""

import colorsys
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from fedinspect.datasets.images import Picture, Pixels, Size, fit, pad
from fedinspect.datasets.labelled import LabelledImage

Colour = tuple[int, int, int]
_FONT = cv2.FONT_HERSHEY_SIMPLEX


@dataclass(frozen=True)
class Mark:
    box: Sequence[float]
    """x1, y1, x2, y2 in the original picture's pixels."""
    text: str
    label: int


def class_colour(label: int) -> Colour:
    red, green, blue = colorsys.hsv_to_rgb((0.12 + label * 0.618) % 1, 0.65, 1)
    return round(red * 255), round(green * 255), round(blue * 255)


def _tag(pixels: Pixels, text: str, corner: tuple[int, int], colour: Colour) -> None:
    scale = max(0.42, max(pixels.shape[:2]) / 1600)
    (width, height), below = cv2.getTextSize(text, _FONT, scale, 1)
    x = max(0, min(corner[0], pixels.shape[1] - width - 4))
    y = max(corner[1], height + below + 2)
    cv2.rectangle(pixels, (x, y - height - below - 2), (x + width + 4, y), colour, cv2.FILLED)
    cv2.putText(pixels, text, (x + 2, y - below), _FONT, scale, (0, 0, 0), 1, cv2.LINE_AA)


def marked(picture: Picture, marks: Iterable[Mark]) -> Pixels:
    pixels = picture.pixels.copy()
    scale = pixels.shape[1] / picture.size[0]
    for mark in marks:
        x1, y1, x2, y2 = (round(value * scale) for value in mark.box)
        colour = class_colour(mark.label)
        cv2.rectangle(pixels, (x1, y1), (x2, y2), colour, max(2, max(pixels.shape[:2]) // 600))
        _tag(pixels, mark.text, (x1, y1), colour)
    return pixels


def captioned(pixels: Pixels, text: str) -> Pixels:
    """Return the pixels with a line of text in a strip below."""
    strip = 2 * max(11, max(pixels.shape[:2]) // 70)
    framed = pad(pixels, (pixels.shape[1], pixels.shape[0] + strip))
    framed[-strip:] = 255
    _tag(framed, text, (0, len(framed) - 2), (255, 255, 255))
    return framed


def resized(picture: Picture, size: Size) -> Picture:
    return Picture(fit(picture, size), picture.size)


def with_labels(image: LabelledImage, classes: Sequence[str], size: Size) -> Pixels:
    marks = [
        Mark(box, classes[label], label) for box, label in zip(image.pixel_boxes, image.classes, strict=True)
    ]
    return marked(resized(image.picture(size), size), marks)


def sheet(tiles: Sequence[Pixels], columns: int) -> Pixels:
    cell = max(tile.shape[1] for tile in tiles), max(tile.shape[0] for tile in tiles)
    cells = [pad(tile, cell) for tile in tiles]
    columns = min(columns, len(cells))
    cells += [np.zeros_like(cells[0])] * (math.ceil(len(cells) / columns) * columns - len(cells))
    return np.vstack([np.hstack(cells[start : start + columns]) for start in range(0, len(cells), columns)])


def varied_sample(images: Sequence[LabelledImage], count: int) -> list[LabelledImage]:
    """Return images that show each class in turn."""
    by_class: dict[int, list[LabelledImage]] = {}
    for image in images:
        for label in set(image.classes.tolist()) or {-1}:
            by_class.setdefault(label, []).append(image)
    turns = (
        by_class[label][turn]
        for turn in range(count)
        for label in sorted(by_class)
        if turn < len(by_class[label])
    )
    return list(dict.fromkeys(turns))[:count]


def with_heat(pixels: Pixels, heat: NDArray[np.floating], box: Sequence[float]) -> Pixels:
    """Tint a box of the pixels where `heat`, from 0 to 1, is high."""
    x1, y1, x2, y2 = (round(value) for value in box)
    tinted = pixels.copy()
    if (inside := tinted[y1:y2, x1:x2]).size:
        level = cv2.resize(heat.astype(np.float32), inside.shape[1::-1], interpolation=cv2.INTER_CUBIC).clip(
            0, 1
        )
        colours = cv2.applyColorMap((level * 255).astype(np.uint8), cv2.COLORMAP_TURBO)[..., ::-1]
        share = 0.65 * level[..., None] ** 2
        inside[:] = inside * (1 - share) + colours * share
    return tinted
