"""What any generated scene needs: a floor, shapes placed on it, light and a camera."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from fedinspect.datasets.images import Pixels, Size, encode, stretch

Points = NDArray[np.float64]
_SUBPIXEL_BITS = 4
_FLOORS = np.array([(176, 148, 110), (84, 88, 92), (196, 200, 196)])


def floor(side: int, random: np.random.Generator) -> Pixels:
    """Return a workbench, a ribbed conveyor or a blotchy mat."""
    kind = random.integers(3)
    tone = _FLOORS[kind] + random.uniform(-25, 25) + random.normal(0, 5, 3)
    cells = [(48, 3), (2, 24), (9, 9)][kind]
    grain = cv2.resize(random.normal(0, 11, cells), (side, side), interpolation=cv2.INTER_CUBIC)
    pixels: Pixels = (tone + grain[..., None]).clip(0, 255).astype(np.uint8)
    return pixels


@dataclass(frozen=True)
class Pose:
    """Takes an object's own coordinates, with y up, to the picture's."""

    centre: Points
    size: float
    turn: float
    facing: int

    def __call__(self, outline: ArrayLike) -> Points:
        x, y = np.asarray(outline, float).T
        placed = (x * self.facing - 1j * y) * self.size * np.exp(1j * self.turn)
        return np.column_stack([placed.real + self.centre[0], placed.imag + self.centre[1]])


def paint(pixels: Pixels, outline: Points, colour: Sequence[float] | Points, *, edged: bool = True) -> None:
    points = [np.rint(outline * 2**_SUBPIXEL_BITS).astype(np.int32)]
    fill = np.clip(colour, 0, 255)
    cv2.fillPoly(pixels, points, fill.tolist(), cv2.LINE_AA, _SUBPIXEL_BITS)
    if edged:
        cv2.polylines(pixels, points, True, (fill * 0.55).tolist(), 1, cv2.LINE_AA, _SUBPIXEL_BITS)


def disc(x: float, y: float, radius: float) -> Points:
    angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    return np.column_stack([x + radius * np.cos(angles), y + radius * np.sin(angles)])


def photograph(pixels: Pixels, random: np.random.Generator) -> Pixels:
    """Add uneven light, a soft shadow, blur and sensor noise."""
    size = pixels.shape[1::-1]
    light = cv2.resize(random.uniform(0.7, 1.2, (3, 3)), size, interpolation=cv2.INTER_CUBIC)
    lit = pixels * (light[..., None] * random.uniform(0.92, 1.08, 3)).astype(np.float32)
    blurred = cv2.GaussianBlur(lit, (0, 0), random.uniform(0.3, 1.3))
    noise = 3 * random.standard_normal(pixels.shape, np.float32)
    return np.asarray((blurred + noise).clip(0, 255), np.uint8)


def backdrop(size: Size, random: np.random.Generator) -> Pixels:
    """Return a wall and a floor with clutter, from dark to bright: any part must also meet its own colour."""
    pixels, horizon = stretch(floor(128, random), size), random.integers(size[1])
    pixels[horizon:] = stretch(floor(128, random), size)[horizon:]
    for _ in range(random.integers(40)):
        turn, length = random.uniform(0, np.pi) * random.integers(2), np.exp(random.normal(0, 0.8))
        brick = Pose(random.uniform(0, size), size[0] * random.uniform(0.01, 0.07), turn, 1)
        outline = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * (length, 1 / length)
        paint(pixels, brick(outline), random.uniform(20, 255) + random.normal(0, 25, 3))
    return np.asarray(cv2.convertScaleAbs(pixels, alpha=random.uniform(0.25, 1)), np.uint8)


def worn(pixels: Pixels, random: np.random.Generator) -> Pixels:
    """Add what a worse camera in a worse place would: glare from lamps, a soft lens and much noise."""
    size = pixels.shape[1::-1]
    glare = np.zeros(pixels.shape[:2], np.uint8)
    for _ in range(random.integers(8)):
        start, end = (random.uniform(-0.2, 1.2, (2, 2)) * size).astype(int).tolist()
        width = 1 + int(size[0] * random.uniform(0.005, 0.03))
        cv2.line(glare, start, end, (int(random.uniform(10, 50)),), width)
    lit = cv2.add(pixels, cv2.cvtColor(cv2.blur(glare, (5, 5)), cv2.COLOR_GRAY2RGB))
    noise = random.uniform(0, 8) * random.standard_normal(pixels.shape, np.float32)
    return np.asarray((cv2.GaussianBlur(lit, (0, 0), random.uniform(0.1, 1)) + noise).clip(0, 255), np.uint8)


def tinted(pixels: Pixels, random: np.random.Generator) -> Pixels:
    """Change the saturation and the white balance."""
    grey = np.full((3, 3), 1 / 3)
    mixing = (grey + random.uniform(0.3, 1) * (np.eye(3) - grey)) * random.uniform(0.85, 1.15, (3, 1))
    return np.asarray(cv2.transform(pixels, mixing), np.uint8)


def yolo_lines(labels: Sequence[tuple[int, Points]]) -> str:
    """Boxes are x1, y1, x2, y2 as shares of the picture."""
    return "".join(
        f"{label} {(x1 + x2) / 2:.5f} {(y1 + y2) / 2:.5f} {x2 - x1:.5f} {y2 - y1:.5f}\n"
        for label, (x1, y1, x2, y2) in labels
    )


def write_scene(
    folder: Path, number: int, pixels: Pixels, labels: Sequence[tuple[int, Points]], classes: Sequence[str]
) -> None:
    """Add to a YOLO export."""
    if number == 0:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "classes.txt").write_text("\n".join(classes) + "\n", encoding="utf-8")
    (folder / f"generated-{number:04}.jpg").write_bytes(encode(pixels))
    (folder / f"generated-{number:04}.txt").write_text(yolo_lines(labels), encoding="utf-8")
