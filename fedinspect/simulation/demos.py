"""Simulations on generated pictures, which need no data and no download."""

from dataclasses import dataclass
from pathlib import Path

import yaml

from fedinspect.datasets.scenes.cabins import CLASSES, Model, write_cabins
from fedinspect.errors import UserError
from fedinspect.files import new_folder
from fedinspect.progress import log
from fedinspect.shared_models.tasks import load_usecase
from fedinspect.simulation.experiment import simulate
from fedinspect.simulation.results import Results

_BLUE: list[Model] = [("blue", None), ("blue", "A"), ("blue", "B")]
_RED: list[Model] = [("red", None), ("red", "C"), ("red", "D")]
_UNSEEN: list[Model] = [
    ("blue", "C"),
    ("blue", "D"),
    ("red", "A"),
    ("red", "B"),
    ("blue", None),
    ("red", None),
]
_CABINS = {
    "format": 1,
    "id": "cabins",
    "task": "detection",
    "description": (
        "The images are generated, not photographs. One plant builds blue cabins with windshields "
        "A and B, the other red cabins with C and D. The test images show the combinations that "
        "neither has seen, and cabins with no windshield."
    ),
    "classes": {CLASSES[0]: "defect", CLASSES[1]: "required"},
    "network": "yolov8n",
    "image_size": 128,
    "training": {"rounds": 20, "passes": 8},
}


@dataclass(frozen=True)
class DemoData:
    usecase: Path
    plants: list[Path]
    test: Path


def demo_data(task: str, out: Path) -> DemoData:
    """Generate the pictures and the use case in `out`, unless they are there."""
    if task != "detection":
        raise UserError(f"There is no demo of '{task}'. Choose: detection.")
    log.info("%s", _CABINS["description"])
    folder = out / "generated"
    if not folder.exists():
        with new_folder(folder) as scratch:
            write_cabins(scratch / "blue-plant", _BLUE, 400, seed=1)
            write_cabins(scratch / "red-plant", _RED, 400, seed=2)
            write_cabins(scratch / "test", _UNSEEN, 200, seed=3)
            (scratch / "usecase.yaml").write_text(yaml.safe_dump(_CABINS, sort_keys=False))
    return DemoData(folder / "usecase.yaml", [folder / "blue-plant", folder / "red-plant"], folder / "test")


def demo(task: str = "detection", out: Path = Path("runs/demo")) -> Results:
    data = demo_data(task, out)
    return simulate(load_usecase(data.usecase), data.plants, test=data.test, compare=True, out=out)
