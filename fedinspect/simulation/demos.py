"""Simulations on generated pictures and tables, which need no data and no download."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from fedinspect.datasets.scenes import cabins, nuts, seams
from fedinspect.datasets.scenes.moulding import FAULTS, FEATURES, moulded_parts, write_parts
from fedinspect.errors import UserError
from fedinspect.files import new_folder, write_file
from fedinspect.progress import log
from fedinspect.shared_models.anomaly.regions import detector_parts, pin_of
from fedinspect.shared_models.tasks import load_usecase, parse_usecase
from fedinspect.simulation.experiment import simulate
from fedinspect.simulation.results import Results

_GENERATED = "The images are generated, not photographs. "
_PLANTS = ("north-plant", "south-plant", "west-plant")


def _cabins(folder: Path) -> None:
    blue: list[cabins.Model] = [("blue", None), ("blue", "A"), ("blue", "B")]
    red: list[cabins.Model] = [("red", None), ("red", "C"), ("red", "D")]
    unseen: list[cabins.Model] = [("blue", "C"), ("blue", "D"), ("red", "A"), ("red", "B"), blue[0], red[0]]
    cabins.write_cabins(folder / "blue-plant", blue, 400, seed=1)
    cabins.write_cabins(folder / "red-plant", red, 400, seed=2)
    cabins.write_cabins(folder / "test", unseen, 200, seed=3)


def _nuts(folder: Path) -> None:
    for sheet, plant in enumerate(_PLANTS):
        nuts.write_nuts(folder / "boxes" / plant, sheet, None, 80, seed=0, boxes=True)
        nuts.write_nuts(folder / "boxes" / plant, sheet, "no_nut", 15, seed=1, boxes=True)
        nuts.write_nuts(folder / plant / "good", sheet, None, 150, seed=2)
        for seed, fault in enumerate((None, *nuts.FAULTS), start=3):
            nuts.write_nuts(folder / "test" / (fault or "good"), sheet, fault, 8 if fault else 40, seed)


def _seams(folder: Path) -> None:
    for style, (plant, defective) in enumerate(zip(_PLANTS, (18, 18, 0), strict=True)):
        seams.write_seams(folder / plant, style, 120 - defective, defective, seed=1)
        seams.write_seams(folder / "test", style, 40, 20, seed=2)


def _moulding(folder: Path) -> None:
    for style, (plant, fault) in enumerate(zip(_PLANTS, FAULTS, strict=True)):
        write_parts(folder / plant / "parts", moulded_parts([fault], 1500, seed=style + 1), style)
    write_parts(folder / "test" / "parts", moulded_parts(FAULTS, 2000, seed=9))


_DEMOS: dict[str, tuple[Callable[[Path], None], dict[str, Any]]] = {
    "detection": (
        _cabins,
        {
            "id": "cabins",
            "description": _GENERATED
            + "One plant builds blue cabins with windshields A and B, the other red cabins "
            "with C and D. The test images show the combinations that neither has seen, and cabins with "
            "no windshield.",
            "classes": dict(zip(cabins.CLASSES, ("defect", "required"), strict=True)),
            "network": "yolov8n",
            "image_size": 128,
            "training": {"rounds": 20, "passes": 8},
        },
    ),
    "anomaly": (
        _nuts,
        {
            "id": "nut-welds",
            "description": _GENERATED
            + "Three plants weld nuts to different sheets, under a camera that shakes. A "
            "detector finds the nut, and an autoencoder that has seen only good welds judges it.",
            "model": "pixels",
            "components": 8,
            "training": {"rounds": 15, "passes": 25},
        },
    ),
    "seam": (
        _seams,
        {
            "id": "seams",
            "description": _GENERATED
            + "Three plants weld in different styles. One seam in ten is defective, and "
            "one plant has no defective seam at all.",
            "pretrained": False,
            "training": {"rounds": 15, "passes": 10},
        },
    ),
    "process": (
        _moulding,
        {
            "id": "moulding",
            "description": "The tables are generated, not measured. Three plants mould the same part, and "
            "each has met mainly one fault: short shots, flash or warping. The test table has all three.",
            "result": "result",
            "features": FEATURES,
        },
    ),
}
_NUT_FINDER = {
    "id": "nuts",
    "task": "detection",
    "classes": {"nut": "required"},
    "network": "yolov8n",
    "image_size": 128,
    "training": {"rounds": 15, "passes": 25},
}


@dataclass(frozen=True)
class DemoData:
    usecase: Path
    plants: list[Path]
    test: Path
    detector: Path | None


def demo_data(task: str, out: Path) -> DemoData:
    """Put the pictures, the use case and any detector that it needs in `out`, unless they are there."""
    if task not in _DEMOS:
        raise UserError(f"There is no demo of '{task}'. Choose: {', '.join(_DEMOS)}; or 'demo conformity'.")
    generate, settings = _DEMOS[task]
    log.info("%s", settings["description"])
    folder, detector = out / f"generated-{task}", None
    if not folder.exists():
        with new_folder(folder) as scratch:
            generate(scratch)
    if (boxes := folder / "boxes").exists():
        detector = simulate(parse_usecase(_NUT_FINDER), sorted(boxes.iterdir()), out=out / "detector").folder
        settings = settings | {"detector": pin_of(detector_parts(detector))}
    write_file(
        folder / "usecase.yaml",
        yaml.safe_dump({"format": 1, "task": task} | settings, sort_keys=False).encode(),
    )
    return DemoData(folder / "usecase.yaml", sorted(folder.glob("*-plant")), folder / "test", detector)


def default_folder(task: str) -> Path:
    return Path("runs", "demo" if task == "detection" else f"demo-{task}")


def demo(task: str = "detection", out: Path | None = None) -> Results:
    out = out or default_folder(task)
    data = demo_data(task, out)
    return simulate(
        load_usecase(data.usecase), data.plants, test=data.test, compare=True, detector=data.detector, out=out
    )
