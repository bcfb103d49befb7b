"""The meshes of a toy van's parts, each in several variants."""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import trimesh

from fedinspect.datasets.scenes.assembly import BODY

_DARK, _STEEL, _GLASS = "#202124", "#d4d7dc", "#4d7896"

Shape = tuple[Any, str]
"""A mesh and its colour. x is forward, y to the left and z up."""


def _block(x: Sequence[float], y: Sequence[float], z: Sequence[float]) -> Any:
    return trimesh.creation.box(bounds=np.sort(np.array([x, y, z]).T, axis=0))


def _drum(centre: Sequence[float], radius: float, length: float, axis: int) -> Any:
    half = np.eye(3)[axis] * length / 2
    return trimesh.creation.cylinder(radius, segment=[centre - half, centre + half], sections=14)


def _body(colour: str) -> list[Shape]:
    cabin = _block((-2, 1.2), (-0.9, 0.9), (1.15, 1.95))
    cabin.vertices[(cabin.vertices[:, 0] > 0) & (cabin.vertices[:, 2] > 1.5), 0] = 0.7
    screen = _block((1.1, 1.17), (-0.78, 0.78), (1.25, 1.85))
    screen.vertices[screen.vertices[:, 2] > 1.5, 0] -= 0.375
    shapes = [(_block((-2, 2), (-0.9, 0.9), (0.35, 1.15)), colour), (cabin, colour), (screen, _GLASS)]
    shapes.append((_block((-0.1, 0.65), (-0.91, 0.91), (1.27, 1.8)), _GLASS))
    return shapes + [(_drum((x, 0, 0.44), 0.44, 1.9, 1), "#161616") for x in (-1.2, 1.25)]


def _rims(x: float, side: int) -> dict[str, list[Shape]]:
    def disc(radius: float, out: float) -> Any:
        return _drum((x, side * (0.96 + out), 0.44), radius, 0.02, 1)

    y = (side * 0.96, side * 0.99)
    spokes = [_block((x - 0.32, x + 0.32), y, (0.38, 0.5)), _block((x - 0.06, x + 0.06), y, (0.12, 0.76))]
    return {
        "cover": [(disc(0.33, 0), _STEEL)],
        "spokes": [(disc(0.33, 0), "#3a3d42"), *((spoke, _STEEL) for spoke in spokes)],
        "ring": [(disc(0.33, 0), _STEEL), (disc(0.21, 0.01), _DARK)],
    }


def _sided(side: int) -> Iterator[tuple[str, dict[str, list[Shape]]]]:
    def y(inner: float, outer: float) -> tuple[float, float]:
        return side * inner, side * outer

    name = "left" if side > 0 else "right"
    mirror = _block((0.7, 0.92), y(0.92, 1.3), (1.25, 1.62))
    yield (
        f"{name}_mirror",
        {"black": [(mirror, _DARK)], "chrome": [(mirror, _STEEL)], "orange": [(mirror, "#e8801a")]},
    )
    pane = _block((-1.75, -0.35), y(0.9, 0.92), (1.27, 1.8))
    slats = [(_block((-1.75, -0.35), y(0.9, 0.93), (z, z + 0.11)), _DARK) for z in (1.27, 1.48, 1.69)]
    pillar = _block((-1.13, -0.97), y(0.9, 0.94), (1.27, 1.8))
    yield (
        f"{name}_window",
        {"plain": [(pane, _GLASS)], "split": [(pane, _GLASS), (pillar, _DARK)], "louvred": slats},
    )
    yield f"front_{name}_rim", _rims(1.25, side)
    yield f"back_{name}_rim", _rims(-1.2, side)
    lamp = [
        (_drum((2.01, side * 0.68, 0.92), radius, length, 0), colour)
        for radius, length, colour in ((0.2, 0.04, _DARK), (0.15, 0.07, "#fff6c8"))
    ]
    square = [
        (_block((2, 2.03), y(0.48, 0.88), (0.74, 1.1)), _DARK),
        (_block((2, 2.05), y(0.52, 0.84), (0.9, 1.06)), "#fff6c8"),
    ]
    yield f"front_{name}_light", {"round": lamp, "slim": square}


def _parts() -> Iterator[tuple[str, dict[str, list[Shape]]]]:
    paints = {"white": "#e6e6e2", "red": "#b52a26", "blue": "#2a56a8", "grey": "#8b9096"}
    yield BODY, {name: _body(colour) for name, colour in paints.items()}
    plate = (_block((2, 2.03), (-0.42, 0.42), (0.7, 1.1)), _DARK)
    bars = [(_block((2, 2.05), (-0.42, 0.42), (z, z + 0.08)), _STEEL) for z in (0.76, 0.96)]
    yield (
        "front_grille",
        {
            "plain": [plate],
            "bars": [plate, *bars],
            "badge": [plate, (_drum((2.03, 0, 0.9), 0.15, 0.04, 0), _STEEL)],
        },
    )
    for name, end in (("front", 1), ("back", -1)):
        bumper = _block((2 * end, 2.16 * end), (-0.92, 0.92), (0.3, 0.62))
        guard = _block((2 * end, 2.19 * end), (-0.45, 0.45), (0.29, 0.52))
        yield (
            f"{name}_bumper",
            {
                "black": [(bumper, _DARK)],
                "steel": [(bumper, _STEEL)],
                "guarded": [(bumper, _DARK), (guard, _STEEL)],
            },
        )
    pane = (_block((-2.02, -2), (-0.72, 0.72), (1.25, 1.8)), _GLASS)
    yield (
        "back_window",
        {"plain": [pane], "split": [pane, (_block((-2.04, -2), (-0.09, 0.09), (1.25, 1.8)), _DARK)]},
    )
    rails = [(_block((-1.7, 0.4), (y, y + 0.12), (1.95, 2.12)), _DARK) for y in (-0.76, 0.64)]
    yield "roof_load", {"rails": rails, "box": [(_block((-1.6, 0.2), (-0.5, 0.5), (1.95, 2.25)), "#3c4046")]}
    for side in (1, -1):
        yield from _sided(side)


def write_meshes(folder: Path) -> Path:
    """Return the list of variants, beside the STL files that it names."""
    folder.mkdir(parents=True)
    with (folder / "variants.csv").open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(("part", "variant", "mesh", "colour"))
        for part, variants in _parts():
            for variant, shapes in variants.items():
                for number, (mesh, colour) in enumerate(shapes):
                    mesh.export(folder / (name := f"{part}-{variant}-{number}.stl"))
                    table.writerow((part, variant, name, colour))
    return folder / "variants.csv"
