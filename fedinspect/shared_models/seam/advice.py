"""What `init` and `check` say about seam data. Needs no torch."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from fedinspect.datasets.labelled import Dataset
from fedinspect.datasets.labels.graded import read_graded
from fedinspect.errors import UserError
from fedinspect.shared_models.seam.scans import choose_canvas, count_heights
from fedinspect.shared_models.seam.settings import SeamUseCase


def draft(data: Sequence[Path], classes: Sequence[str] | None, renames: Mapping[str, str]) -> str:
    if classes:
        raise UserError("A seam is ok or nok; leave out --classes, and map other names with --map.")
    for source in data:
        read_graded(source, renames).require_sound()
    return "model: full-length\n"


def read(_usecase: SeamUseCase, source: Path, renames: Mapping[str, str], *, to_test: bool) -> Dataset:
    return read_graded(source, renames)


def describe(usecase: SeamUseCase, dataset: Dataset) -> list[str]:
    _, height = choose_canvas(
        usecase, count_heights(image.size for image in dataset.examples), len(dataset.examples)
    )
    return [f"Working height: {height} ({usecase.model})"]
