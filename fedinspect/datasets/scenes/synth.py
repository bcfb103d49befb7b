"""Labelled training scenes and a gallery, rendered from a product's meshes."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import yaml
from numpy.typing import NDArray

from fedinspect.datasets.crops import crop
from fedinspect.datasets.drawing import Mark, marked, resized, sheet
from fedinspect.datasets.images import Picture, Pixels, Size, encode, stretch
from fedinspect.datasets.scenes import raster
from fedinspect.datasets.scenes.assembly import BODY, Assembly, Unit, read_assembly
from fedinspect.datasets.scenes.meshes import Up
from fedinspect.datasets.scenes.raster import Camera, Light
from fedinspect.datasets.scenes.studio import backdrop, photograph, tinted, worn, write_scene
from fedinspect.errors import UserError
from fedinspect.files import new_folder
from fedinspect.progress import log, tracked
from fedinspect.threads import ahead
from fedinspect.usecase import as_name

LEFT_OUT = 0.25
"""How often a part is not fitted, so that the detector does not infer it from its neighbours."""
_WORN, _TINTED = 0.6, 0.5
"""Shares of the scenes. No crop for the gallery is tinted, since a colour may be what makes a variant."""
LEAST_VISIBLE = 0.3
LEAST_PIXELS = 4
GALLERY_SHARE = 2 / 3
_CANDIDATES = 60
"""Of each variant's first crops, that share goes into the gallery."""
MAX_SIDE = 2048
_SHARP_SIDE = 1024
"""Smaller pictures are drawn at twice their size, which smooths their edges."""


@dataclass(frozen=True)
class Shown:
    part: str
    box: NDArray[np.float64]
    """x1, y1, x2, y2 as shares of the picture."""
    visible: float


def camera_at(
    assembly: Assembly, size: Size, azimuth: float, elevation: float, focal: float = 1.2, fill: float = 1
) -> Camera:
    """Angles are degrees. At a `fill` of 1, the unit's bounding box just fits the picture."""
    centre, (turn, rise) = assembly.bounds.mean(axis=0), np.radians([azimuth, elevation])
    outwards = np.array([np.cos(turn) * np.cos(rise), np.sin(turn) * np.cos(rise), np.sin(rise)], np.float32)
    radius = float(np.linalg.norm(assembly.bounds[1] - centre))
    axes = Camera(outwards * radius, 0 * centre, focal).axes()
    corners = (np.array(list(product(*assembly.bounds.T))) - centre) @ axes.T
    spread = np.abs(corners[:, :2]) * (2, 2 * size[0] / size[1])
    distance = float((spread.max(axis=1) * focal / fill - corners[:, 2]).max())
    return Camera(centre + outwards * max(distance, 1.05 * radius), centre, focal)


def render(
    assembly: Assembly, unit: Unit, camera: Camera, light: Light, background: Pixels
) -> tuple[Pixels, list[Shown]]:
    """Return the picture, and the parts of which it shows enough to be labelled."""
    size = background.shape[1], background.shape[0]
    scale = 2 if max(size) < _SHARP_SIDE else 1
    meshes = [assembly.parts[part][variant] for part, variant in unit.items()]
    pixels, drawn = raster.draw(
        meshes, camera, light, stretch(background, (scale * size[0], scale * size[1]))
    )
    shown = [
        Shown(part, one.box, one.visible)
        for part, one in zip(unit, drawn, strict=True)
        if part != BODY and one and one.visible >= LEAST_VISIBLE
        if ((one.box[2:] - one.box[:2]) * size).min() >= LEAST_PIXELS
    ]
    return stretch(pixels, size), shown


def random_scene(
    assembly: Assembly, size: Size, elevations: tuple[float, float], random: np.random.Generator
) -> tuple[Unit, Pixels, Pixels, list[Shown]]:
    """Return the unit, its picture in true colours and as it is trained on, and what that shows."""
    unit = assembly.random_unit(random, LEFT_OUT)
    angles = random.uniform(0, 360), random.uniform(*elevations)
    aimed = camera_at(assembly, size, *angles, focal=random.uniform(0.9, 1.6), fill=random.uniform(0.9, 1.35))
    aside = random.normal(0, 0.04, 3) * np.ptp(assembly.bounds, axis=0)
    camera = Camera(aimed.position, aimed.target + aside, aimed.focal, random.normal(0, 0.04))
    lamp = np.append(random.normal(0, 1, 2), random.uniform(0.4, 1.5)).astype(np.float32)
    light = Light(lamp, random.uniform(0.4, 0.7), random.uniform(0.2, 0.6), random.uniform(0, 0.2))
    pixels, shown = render(assembly, unit, camera, light, backdrop(size, random))
    pixels = photograph(pixels, random)
    pixels = worn(pixels, random) if random.random() < _WORN else pixels
    return unit, pixels, tinted(pixels, random) if random.random() < _TINTED else pixels, shown


_Crop = tuple[int, Pixels, Shown]


def _write_gallery(folder: Path, examples: Mapping[tuple[str, str], list[_Crop]]) -> None:
    """Seen edge-on or half hidden, all variants look alike, so the clearest crops are kept."""
    for (part, variant), crops in examples.items():
        (folder / part / variant).mkdir(parents=True)
        clearest = sorted(crops, key=lambda one: -one[2].visible * np.prod(one[2].box[2:] - one[2].box[:2]))
        for number, pixels, _ in clearest[: math.ceil(len(crops) * GALLERY_SHARE)]:
            (folder / part / variant / f"generated-{number:04}.png").write_bytes(encode(pixels, ".png"))


@dataclass(frozen=True)
class Rendered:
    folder: Path
    boxes: dict[str, int]
    """Of each class."""
    unseen: Sequence[str]
    """Variants that no scene shows, as `part/variant`."""


def synth(
    variants: Path,
    out: Path,
    *,
    count: int = 2000,
    size: Size = (640, 360),
    elevations: tuple[float, float] = (5, 35),
    up: Up | None = None,
    seed: int = 0,
) -> Rendered:
    """Write `scenes/`, `gallery/`, `usecase.yaml` and `preview.jpg` into a new folder."""
    if out.exists():
        raise UserError(f"{out} exists already. Remove it, or choose another folder with --out.")
    if count < 1 or not 64 <= min(size) <= max(size) <= MAX_SIDE:
        raise UserError(f"Render at least one scene, with sides of 64 to {MAX_SIDE} pixels.")
    if not -89 <= elevations[0] <= elevations[1] <= 89:
        raise UserError("The camera's elevation is a range of degrees within -89 and 89, the lower first.")
    assembly = read_assembly(variants, up)
    classes, boxes = assembly.classes, Counter[str]()
    examples: dict[tuple[str, str], list[_Crop]] = defaultdict(list)
    previews: list[Pixels] = []
    scenes = ahead(
        lambda n: random_scene(assembly, size, elevations, np.random.default_rng([seed, n])), range(count)
    )
    with new_folder(out) as folder:
        for number, (unit, true, pixels, shown) in enumerate(tracked(scenes, "Rendering", count, "scene")):
            write_scene(
                folder / "scenes",
                number,
                pixels,
                [(classes.index(one.part), one.box) for one in shown],
                classes,
            )
            picture, marks = Picture(pixels, size), []
            for one in shown:
                boxes[one.part] += 1
                marks.append(Mark((one.box * (size * 2)).tolist(), one.part, classes.index(one.part)))
                if len(crops := examples[one.part, unit[one.part]]) < _CANDIDATES:
                    crops.append((number, crop(Picture(true, size), marks[-1].box), one))
            previews += [marked(resized(picture, (640, 640)), marks)] if number < 9 else []
        _write_gallery(folder / "gallery", examples)
        (folder / "preview.jpg").write_bytes(encode(sheet(previews, 3)))
        usecase = {"format": 1, "id": as_name(out.name), "task": "detection", "mirror": "none"}
        content = yaml.safe_dump(usecase | {"classes": dict.fromkeys(classes, "neutral")}, sort_keys=False)
        (folder / "usecase.yaml").write_text(content, encoding="utf-8")
    unseen = [
        f"{part}/{kind}" for part in classes for kind in assembly.parts[part] if not examples[part, kind]
    ]
    if unseen:
        log.warning(
            "No scene shows %s. They may be hidden, too small, or in other units.", ", ".join(unseen[:20])
        )
    return Rendered(out, {name: boxes[name] for name in classes}, unseen)
