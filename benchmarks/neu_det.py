"""The neu-det split that the detection benchmarks share."""

import argparse
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fedinspect.datasets.labelled import Dataset
from fedinspect.shared_models.detection import coco
from fedinspect.shared_models.detection.phases import Score
from fedinspect.shared_models.task import SharedModel, Task
from fedinspect.shared_models.tasks import make_task, parse_usecase, read_sound_data

CLASSES = ["crazing", "inclusion", "patches", "pitted_surface", "rolled-in_scale", "scratches"]
PLANTS = ("plant-a", "plant-b", "plant-c")
USECASE = {"id": "neu-det", "task": "detection", "classes": CLASSES}


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder with plant-a, plant-b, plant-c and test")
    return parser


@dataclass(frozen=True)
class Steel:
    task: Task
    plants: dict[str, Dataset]
    test: Dataset

    @classmethod
    def read(cls, folder: Path, **settings: Any) -> "Steel":
        usecase = parse_usecase(USECASE | settings)
        test = read_sound_data(usecase, folder / "test")
        plants = {name: read_sound_data(usecase, folder / name).without(test) for name in PLANTS}
        return cls(make_task(usecase), plants, test)

    def test_score(self, model: SharedModel) -> float:
        """Return COCO's mAP50 on test/."""
        scoring = self.task.phases["score"]
        assert isinstance(scoring, Score)
        found = zip(self.test.examples, scoring.detect(model, self.test.examples), strict=True)
        figures, _ = coco.summarise([entry for pair in found for entry in coco.match(*pair)], len(CLASSES))
        return round(figures["mAP50"] or 0, 4)
