"""Toy truck cabins with and without a windshield, after Hegiste et al.'s experiment."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fedinspect.datasets.images import Pixels
from fedinspect.datasets.scenes.studio import Points, Pose, disc, floor, paint, photograph, write_scene

CLASSES = ("cabin_without_windshield", "cabin_with_windshield")
SIDE = 192

Model = tuple[str, str | None]
"""A cabin's colour, and its kind of windshield if it has one."""

_PAINT = {"blue": np.array([36, 84, 196]), "red": np.array([200, 40, 36])}
_BODIES = {
    "blue": [(-0.5, -0.3), (0.5, -0.3), (0.5, 0.02), (0.36, 0.3), (-0.5, 0.3)],
    "red": [(-0.46, -0.3), (0.56, -0.3), (0.56, -0.06), (0.3, 0.02), (0.22, 0.3), (-0.46, 0.3)],
}
_WINDOWS = {
    "blue": [(-0.05, 0.0), (0.38, 0.0), (0.29, 0.22), (-0.05, 0.22)],
    "red": [(-0.3, 0.03), (0.19, 0.03), (0.14, 0.22), (-0.3, 0.22)],
}
_WINDSHIELDS = {
    "A": [(-0.44, 0.3), (0.22, 0.3), (-0.44, 0.62)],
    "B": [(-0.44, 0.3), (0.2, 0.3), (0.08, 0.52), (-0.44, 0.52)],
    "C": [(-0.44, 0.3), (0.22, 0.3), (0.12, 0.48), (-0.06, 0.62), (-0.26, 0.68), (-0.44, 0.68)],
    "D": [(-0.36, 0.3), (0.18, 0.3), (0.18, 0.43), (-0.1, 0.43), (-0.1, 0.58), (-0.36, 0.58)],
}
_CHASSIS = [(-1.1, -0.46), (0.58, -0.46), (0.58, -0.3), (-1.1, -0.3)]


def _draw_truck(pixels: Pixels, model: Model, pose: Pose, random: np.random.Generator) -> Points:
    """Return the outline of the cabin with its windshield; the chassis is not labelled."""
    colour, windshield = model
    shade = _PAINT[colour] * random.uniform(0.8, 1.15) + random.normal(0, 6, 3)
    paint(pixels, pose(_CHASSIS), (58, 58, 62))
    outline = pose(_BODIES[colour])
    paint(pixels, outline, shade)
    paint(pixels, pose(_WINDOWS[colour]), (186, 208, 218))
    for axle in (-0.82, 0.24):
        paint(pixels, pose(disc(axle, -0.48, 0.16)), (24, 24, 26))
        paint(pixels, pose(disc(axle, -0.48, 0.06)), (170, 170, 170))
    if windshield is None:
        return outline
    paint(pixels, pose(_WINDSHIELDS[windshield]), shade * 1.12)
    return np.vstack([outline, pose(_WINDSHIELDS[windshield])])


def scene(models: Sequence[Model], random: np.random.Generator) -> tuple[Pixels, list[tuple[int, Points]]]:
    """Return one or two trucks among loose bricks, with each cabin's class and box."""
    pixels = floor(SIDE, random)
    for _ in range(random.integers(4)):
        brick = Pose(random.uniform(0, SIDE, 2), random.uniform(8, 20), random.uniform(0, np.pi), 1)
        paint(pixels, brick([(-1, -0.5), (1, -0.5), (1, 0.5), (-1, 0.5)]), random.uniform(30, 230, 3))
    rows = [(0.5, 0.42)] if random.random() < 0.5 else [(0.27, 0.29), (0.74, 0.29)]
    labels = []
    for row, size in rows:
        model = models[int(random.integers(len(models)))]
        centre = SIDE * np.array([random.uniform(0.3, 0.7), row + random.uniform(-0.03, 0.03)])
        pose = Pose(
            centre,
            SIDE * size * random.uniform(0.8, 1.1),
            random.uniform(-0.25, 0.25),
            random.choice([-1, 1]),
        )
        outline = _draw_truck(pixels, model, pose, random)
        box = np.concatenate([outline.min(axis=0), outline.max(axis=0)]).clip(0, SIDE) / SIDE
        labels.append((int(model[1] is not None), box))
    return photograph(pixels, random), labels


def write_cabins(folder: Path, models: Sequence[Model], count: int, seed: int) -> None:
    """Write scenes as a YOLO export."""
    for index in range(count):
        write_scene(folder, index, *scene(models, np.random.default_rng([seed, index])), CLASSES)
