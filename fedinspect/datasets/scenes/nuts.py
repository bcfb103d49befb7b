"""Nuts welded to sheet metal, seen from afar by a camera that shakes."""

from pathlib import Path

import cv2
import numpy as np

from fedinspect.datasets.images import Pixels, encode
from fedinspect.datasets.scenes.studio import Points, Pose, disc, paint, photograph, yolo_lines

SIDE = 224
FAULTS = ("spatter", "burn", "blocked_thread", "no_nut")
_SHEETS = np.array([(150, 152, 156), (112, 120, 132), (168, 158, 140)])
_CORNERS = np.exp(1j * np.pi * np.arange(6) / 3)


def scene(sheet: int, fault: str | None, random: np.random.Generator) -> tuple[Pixels, Points]:
    """Return a frame, and the nut's box as shares of it."""
    grain = cv2.resize(random.normal(0, 4, (SIDE, 6)), (SIDE, SIDE))
    pixels: Pixels = (_SHEETS[sheet] + grain[..., None]).clip(0, 255).astype(np.uint8)
    pose = Pose(SIDE / 2 + random.uniform(-40, 40, 2), random.uniform(26, 30), random.uniform(-0.12, 0.12), 1)
    for x, y in ((-2.6, 2.2), (2.8, -1.9)):
        paint(pixels, pose(disc(x, y, 0.3)), (40, 40, 44))
    paint(pixels, pose([(-6, -2.7), (6, -2.7), (6, -2.9), (-6, -2.9)]), _SHEETS[sheet] * 0.7)
    if fault != "no_nut":
        for corner in _CORNERS[::2]:
            paint(pixels, pose(disc(corner.real, corner.imag, 0.2)), (84, 72, 64), edged=False)
        paint(pixels, pose(np.column_stack([_CORNERS.real, _CORNERS.imag])), _SHEETS[sheet] * 0.3 + 150)
        paint(pixels, pose(disc(0, 0, 0.55)), (120, 120, 124))
    paint(pixels, pose(disc(0, 0, 0.42)), (22, 22, 24))

    spot = np.exp(1j * random.uniform(0, 2 * np.pi))
    if fault == "spatter":
        for x, y in random.normal((spot.real, spot.imag), 0.16, (5, 2)) * 0.85:
            paint(pixels, pose(disc(x, y, random.uniform(0.06, 0.11))), (52, 46, 42), edged=False)
    elif fault == "burn":
        paint(
            pixels,
            pose(disc(0.8 * spot.real, 0.8 * spot.imag, random.uniform(0.25, 0.35))),
            (70, 44, 26),
            edged=False,
        )
    elif fault == "blocked_thread":
        paint(
            pixels, pose(disc(0.2 * spot.real, 0.2 * spot.imag, random.uniform(0.18, 0.26))), (176, 170, 160)
        )
    return photograph(pixels, random), (pose.centre + np.array([[-1.2], [1.2]]) * pose.size).ravel() / SIDE


def write_nuts(
    folder: Path, sheet: int, fault: str | None, count: int, seed: int, *, boxes: bool = False
) -> None:
    """Write frames; with `boxes`, as a YOLO export of the nuts."""
    folder.mkdir(parents=True, exist_ok=True)
    for index in range(count):
        pixels, box = scene(sheet, fault, np.random.default_rng([seed, sheet, index]))
        file = folder / f"generated-{sheet}-{seed}-{index:04}.jpg"
        file.write_bytes(encode(pixels))
        if boxes:
            (folder / "classes.txt").write_text("nut\n", encoding="utf-8")
            file.with_suffix(".txt").write_text("" if fault == "no_nut" else yolo_lines([(0, box)]), "utf-8")
