"""Pictures of the toy vans in a hall that looks nothing like the rendered scenes."""

import json
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import zxingcpp

from fedinspect.datasets.images import Pixels, Size, encode
from fedinspect.datasets.scenes.assembly import BODY, Assembly, Unit
from fedinspect.datasets.scenes.raster import Light
from fedinspect.datasets.scenes.studio import paint
from fedinspect.datasets.scenes.synth import Shown, camera_at, render
from fedinspect.progress import tracked

VIEWS = {f"camera-{number}": 36 * number for number in range(10)}
"""The azimuth of each fixed camera; 0 faces the van's front."""
ELEVATION = 16
PARTS_LISTS, _BUILT = "parts.csv", "fitted.json"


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


def _as_built(assembly: Assembly, listed: Unit, fault: str, random: np.random.Generator) -> tuple[Unit, Unit]:
    """Return the parts list, and what is fitted."""
    part = str(random.choice([name for name in listed if name != BODY]))
    without = {name: variant for name, variant in listed.items() if name != part}
    other = str(random.choice([variant for variant in assembly.parts[part] if variant != listed[part]]))
    cases = {
        "missing": (listed, without),
        "extra": (without, listed),
        "wrong": (listed, without | {part: other}),
    }
    return cases.get(fault, (listed, listed))


def write_plant(folder: Path, assembly: Assembly, units: int, size: Size, seed: int) -> None:
    """Write the views of vans, of which every second has a fault, their parts lists, and what is fitted."""
    lines, fitted = ["unit,part,variant"], {}
    for number in tracked(range(units), "Photographing vans", units, "van"):
        random, name = np.random.default_rng([seed, number]), f"VAN-{seed}{number:03}"
        fault = ("", "missing", "", "wrong", "", "extra")[number % 6]
        listed, built = _as_built(assembly, assembly.random_unit(random, 0.1), fault, random)
        write_unit(folder / name, assembly, built, size, random)
        lines += [f"{name},{part},{variant}" for part, variant in listed.items() if part != BODY]
        fitted[name] = {"fault": fault, "parts": {part: kind for part, kind in built.items() if part != BODY}}
    (folder / PARTS_LISTS).write_text("\n".join(lines) + "\n", encoding="utf-8")
    (folder / _BUILT).write_text(json.dumps(fitted), encoding="utf-8")


def read_built(folder: Path) -> dict[str, Any]:
    """Return each van's `fault`, and the `parts` that are really fitted."""
    return dict(json.loads((folder / _BUILT).read_bytes()))
