"""What every task answers about one part."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from fedinspect.datasets.images import BrokenImageError, Picture, Pixels, Size, decode, is_blank, read_picture
from fedinspect.datasets.labelled import Dataset, LabelledImage
from fedinspect.errors import UserError
from fedinspect.progress import tracked
from fedinspect.shared_models.bit_depth import Depths
from fedinspect.shared_models.release import Release
from fedinspect.shared_models.tasks import parse_usecase, read_sound_data, task_module
from fedinspect.threads import ahead

if TYPE_CHECKING:
    from fedinspect.datasets.tables.table import Table

Row = Mapping[str, object]
"""A part's production parameters by name: numbers, text, or None for a gap."""


class Verdict(StrEnum):
    OK = "ok"
    NOK = "nok"
    UNSURE = "unsure"
    ERROR = "error"


@dataclass(frozen=True, slots=True)
class Inspection:
    verdict: Verdict
    score: float | None
    """Higher is more likely defective; None when the verdict is `error`."""
    reason: str = ""
    findings: dict[str, Any] = field(default_factory=dict)
    """The task's own fields of the JSON output."""
    heatmaps: Sequence[NDArray[np.float64]] = ()
    """Where the model sees something wrong, for the tasks that can say."""
    features: NDArray[np.float32] | None = field(default=None, compare=False)
    """What the part is like, so that sampling can tell new parts and near-duplicates. A step of 1
    is a clear difference."""
    novel: bool = False
    """The model knows that it was trained on nothing like this."""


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

    takes: ClassVar[Literal["image", "row"]] = "image"
    parameters: Mapping[str, str] = {}
    """What a row must hold, in order: `number` or `category` by name."""
    threshold: float = 0.5
    """The score at which a part is as likely rejected as passed."""
    enough: Size | None = None
    """A size beyond which a picture's detail is of no use."""
    no_findings: ClassVar[Mapping[str, Any]] = {}
    """The task's own fields for a part that could not be judged."""

    def __init__(self, release: Release, *, bulk: bool = False) -> None:
        self.release = release
        self.usecase = parse_usecase(release.manifest.usecase, release.folder)
        self._depths = Depths(release.manifest.inference)

    @property
    def proven(self) -> bool:
        """Tell whether the release did clearly better than chance on held-out parts."""
        manifest = self.release.manifest
        return (manifest.metrics.score or 0) >= (0.7 if "AUROC" in manifest.metric else 0.3)

    def inspect(
        self, part: Picture | Path | bytes | Row, *, min_confidence: float | None = None
    ) -> Inspection:
        """Judge a part. Input that is unreadable, blank or of the wrong kind gets the verdict `error`."""
        if isinstance(part, Mapping):
            return self.failure("this release judges images, not parameters")
        return self._inspect_image(part, min_confidence)

    def _inspect_image(
        self, image: Picture | Path | bytes | LabelledImage, min_confidence: float | None = None
    ) -> Inspection:
        try:
            picture = self.picture(image)
            if is_blank(picture.pixels):
                return self.failure("the image is blank")
            found = self._judge(picture, min_confidence)
        except (BrokenImageError, FloatingPointError) as error:
            return self.failure(str(error))
        return found if found.score is None else replace(found, features=_glance(picture.pixels))

    def picture(self, image: Picture | Path | bytes | LabelledImage) -> Picture:
        """Return an image as this release sees it."""
        if isinstance(image, LabelledImage):
            return self._depths.of_labelled(read_picture(image.path, enough=self.enough), image)
        if isinstance(image, Path):
            image = read_picture(image, enough=self.enough)
        elif isinstance(image, bytes):
            image = decode(image, enough=self.enough)
        return self._depths.of_frame(image)

    def rows_of(self, table: "Table") -> list[dict[str, object]]:
        """Return a table's rows ready for `inspect`. Other columns stay text."""
        raise UserError(f"{table.source} is a table, but {self.release.name} judges images.")

    def inspect_table(self, table: "Table", renames: Mapping[str, str] | None = None) -> Iterator[Inspection]:
        """Judge each row. `renames` maps the table's headings to the use case's."""
        return map(self.inspect, self.rows_of(table))

    def inspect_all(self, images: Sequence[LabelledImage]) -> list[Inspection]:
        return list(tracked(ahead(self._inspect_image, images), "Evaluating", len(images)))

    def failure(self, reason: str) -> Inspection:
        return Inspection(Verdict.ERROR, None, reason, deepcopy(dict(self.no_findings)))

    def _judge(self, picture: Picture, min_confidence: float | None) -> Inspection:
        return self.failure("this release judges parameters, not images")

    def draw(self, picture: Picture, inspection: Inspection) -> Pixels:
        """Return a copy of the picture's pixels with the findings marked."""
        return picture.pixels.copy()

    @abstractmethod
    def evaluate(self, dataset: Dataset[Any]) -> Evaluation: ...


def _glance(pixels: Pixels) -> NDArray[np.float32]:
    """Return the brightness of 8 x 8 cells and the colour of the four quarters, in tens of levels."""
    sparse = cv2.resize(pixels, (64, 64), interpolation=cv2.INTER_NEAREST)
    cells = cv2.resize(sparse.astype(np.float32) / 10, (8, 8), interpolation=cv2.INTER_AREA)
    quarters = cv2.resize(cells, (2, 2), interpolation=cv2.INTER_AREA)
    return np.concatenate(
        [cv2.cvtColor(cells, cv2.COLOR_RGB2GRAY).ravel(), quarters.ravel()], dtype=np.float32
    )


def open_inspector(release: Release | Path, *, bulk: bool = False) -> Inspector:
    """Load a release. `bulk` suits many images from several threads."""
    release = Release.open(release) if isinstance(release, Path) else release
    kind = task_module(release.manifest.usecase.get("task"), "inspector").INSPECTOR
    inspector: Inspector = kind(release, bulk=bulk)
    return inspector


def evaluate(release: Release | Path, data: Path, renames: Mapping[str, str] | None = None) -> Evaluation:
    """Score a release on all the labelled images of a folder, or rows of a table."""
    inspector = open_inspector(release, bulk=True)
    return inspector.evaluate(read_sound_data(inspector.usecase, data, renames, to_test=True))
