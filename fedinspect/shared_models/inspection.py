"""What every task answers about one part."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedinspect.datasets.images import BrokenImageError, Picture, Pixels, Size, decode, is_blank, read_picture
from fedinspect.datasets.labelled import Dataset, LabelledImage
from fedinspect.progress import tracked
from fedinspect.shared_models.release import Release
from fedinspect.shared_models.tasks import parse_usecase, read_sound_data, task_module
from fedinspect.threads import ahead


class Verdict(StrEnum):
    OK = "ok"
    NOK = "nok"
    UNSURE = "unsure"
    ERROR = "error"


@dataclass(frozen=True)
class Inspection:
    verdict: Verdict
    score: float | None
    """Higher is more likely defective; None when the verdict is `error`."""
    reason: str = ""
    findings: dict[str, Any] = field(default_factory=dict)
    """The task's own fields of the JSON output."""
    heatmaps: Sequence[NDArray[np.float64]] = ()
    """Where the model sees something wrong, for the tasks that can say."""


@dataclass(frozen=True)
class Evaluation:
    metrics: dict[str, float | None]
    """Starts with the task's headline metric."""
    by_class: dict[str, dict[str, float]]

    @property
    def headline(self) -> float | None:
        return self.metrics[self.headline_name]

    @property
    def headline_name(self) -> str:
        return next(iter(self.metrics))


class Inspector(ABC):
    """A release, ready to judge parts. Safe to call from several threads."""

    enough: Size | None = None
    """A size beyond which a picture's detail is of no use."""

    def __init__(self, release: Release, *, bulk: bool = False) -> None:
        self.release = release
        self.usecase = parse_usecase(release.manifest.usecase, release.folder)

    def inspect(self, image: Picture | Path | bytes, *, min_confidence: float | None = None) -> Inspection:
        """Judge an image. One that is unreadable or blank gets the verdict `error`."""
        try:
            if isinstance(image, Path):
                image = read_picture(image, enough=self.enough)
            elif isinstance(image, bytes):
                image = decode(image, enough=self.enough)
            if is_blank(image.pixels):
                return self.failure("the image is blank")
            return self._judge(image, min_confidence)
        except (BrokenImageError, FloatingPointError) as error:
            return self.failure(str(error))

    def inspect_all(self, images: Sequence[LabelledImage]) -> list[Inspection]:
        return list(tracked(ahead(self.inspect, [image.path for image in images]), "Evaluating", len(images)))

    def failure(self, reason: str) -> Inspection:
        return Inspection(Verdict.ERROR, None, reason)

    @abstractmethod
    def _judge(self, picture: Picture, min_confidence: float | None) -> Inspection: ...

    @abstractmethod
    def draw(self, picture: Picture, inspection: Inspection) -> Pixels:
        """Return a copy of the picture's pixels with the findings marked."""

    @abstractmethod
    def evaluate(self, dataset: Dataset) -> Evaluation: ...


def open_inspector(release: Release | Path, *, bulk: bool = False) -> Inspector:
    """Load a release. `bulk` suits many images from several threads."""
    release = Release.open(release) if isinstance(release, Path) else release
    kind = task_module(release.manifest.usecase.get("task"), "inspector").INSPECTOR
    inspector: Inspector = kind(release, bulk=bulk)
    return inspector


def evaluate(release: Release | Path, data: Path, renames: Mapping[str, str] | None = None) -> Evaluation:
    """Score a release on all the labelled images of a folder."""
    inspector = open_inspector(release, bulk=True)
    return inspector.evaluate(read_sound_data(inspector.usecase, data, renames, to_test=True))
