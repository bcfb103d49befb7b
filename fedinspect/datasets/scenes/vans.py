"""Toy vans: their meshes, and pictures of them in a hall that looks nothing like the rendered scenes."""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import trimesh
import zxingcpp

from fedinspect.datasets.images import Pixels, Size, encode
from fedinspect.datasets.scenes.assembly import BODY, Assembly, Unit
from fedinspect.datasets.scenes.raster import Light
from fedinspect.datasets.scenes.studio import paint
from fedinspect.datasets.scenes.synth import Shown, camera_at, render

VIEWS = {f"camera-{number}": 36 * number for number in range(10)}
"""The azimuth of each fixed camera; 0 faces the van's front."""
ELEVATION = 16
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
    with (folder / "variants.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(("part", "variant", "mesh", "colour"))
        for part, variants in _parts():
            for variant, shapes in variants.items():
                for number, (mesh, colour) in enumerate(shapes):
                    mesh.export(folder / (name := f"{part}-{variant}-{number}.stl"))
                    table.writerow((part, variant, name, colour))
    return folder / "variants.csv"


def _hall(size: Size, random: np.random.Generator) -> Pixels:
    """Dark racks and tubes of light, over a painted floor."""
    pixels = np.full((size[1], size[0], 3), (52, 58, 62), np.uint8)
    pixels[size[1] * 11 // 20 :] = (96, 112, 100)
    for _ in range(26):
        corner, extent = random.uniform((0, 0), (1, 0.5)), random.uniform((0.02, 0.03), (0.14, 0.2))
        paint(
            pixels,
            (corner + extent * [(0, 0), (1, 0), (1, 1), (0, 1)]) * size,
            random.uniform(15, 130) + random.normal(0, 18, 3),
        )
    for x in random.random(5):
        paint(
            pixels,
            np.array([(x, 0), (x + 0.012, 0), (x + 0.012, 0.45), (x, 0.45)]) * size,
            (255, 255, 250),
            edged=False,
        )
    paint(pixels, np.array([(0, 0.9), (1, 0.82), (1, 0.85), (0, 0.94)]) * size, (220, 190, 40), edged=False)
    return pixels


def _filmed(pixels: Pixels, random: np.random.Generator) -> Pixels:
    """Dim yellow light, washed-out colours, streaks of reflection, dark corners and a noisy sensor."""
    height, width = pixels.shape[:2]
    x, y = np.linspace(-1, 1, width, dtype=np.float32), np.linspace(-1, 1, height, dtype=np.float32)[:, None]
    tones = pixels.astype(np.float32) / 255
    tones = (0.55 * tones + 0.45 * tones.mean(axis=2, keepdims=True)) ** 1.3
    streaks = 0.13 * np.sin(17 * x + 4 * y + 2 * np.sin(3 * y) + random.uniform(0, 7)).clip(0) ** 6
    tones = (
        (tones + streaks[..., None])
        * (1 - 0.22 * (x**2 + y**2))[..., None]
        * np.array([240, 218, 140], np.float32)
    )
    blurred = cv2.GaussianBlur(tones * random.uniform(0.8, 1) + 10, (0, 0), 0.9)
    return np.asarray((blurred + 6 * random.standard_normal(pixels.shape, np.float32)).clip(0, 255), np.uint8)


def plant_view(
    assembly: Assembly, unit: Unit, azimuth: float, size: Size, random: np.random.Generator
) -> tuple[Pixels, list[Shown]]:
    """A van never stops at quite the same place."""
    camera = camera_at(
        assembly, size, azimuth + random.uniform(-4, 4), ELEVATION, fill=random.uniform(1.05, 1.15)
    )
    light = Light(camera.position - camera.target + np.array([2, 0, 5], np.float32), 0.45, 0.45, gloss=0.3)
    pixels, shown = render(assembly, unit, camera, light, _hall(size, random))
    return _filmed(pixels, random), shown


def cameras(assembly: Assembly, size: Size) -> dict[str, list[str]]:
    """Return the parts that each fixed camera shows well."""
    random = np.random.default_rng(0)
    unit = assembly.random_unit(random)
    views = {name: plant_view(assembly, unit, azimuth, size, random)[1] for name, azimuth in VIEWS.items()}
    widths = {
        part: max(o.box[2] - o.box[0] for shown in views.values() for o in shown if o.part == part)
        for part in assembly.classes
    }
    return {
        name: [
            one.part
            for one in shown
            if one.visible > 0.6 and one.box[2] - one.box[0] > 0.45 * widths[one.part]
        ]
        for name, shown in views.items()
    }


def write_unit(folder: Path, assembly: Assembly, unit: Unit, size: Size, random: np.random.Generator) -> None:
    """Write the ten views. The first shows a card with the folder's name as a QR code."""
    folder.mkdir(parents=True)
    for number, (name, azimuth) in enumerate(VIEWS.items()):
        pixels, _ = plant_view(assembly, unit, azimuth, size, random)
        if number == 0:
            code = zxingcpp.create_barcode(folder.name, zxingcpp.BarcodeFormat.QRCode)
            card = np.asarray(zxingcpp.write_barcode_to_image(code, scale=max(2, size[0] // 256)))
            pixels[: len(card), : len(card)] = card[..., None]
        (folder / f"{name}.jpg").write_bytes(encode(pixels))
