"""What `init` and `check` say about anomaly data. Needs no torch."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from fedinspect.datasets.labelled import Dataset
from fedinspect.datasets.labels.graded import is_defective, read_graded
from fedinspect.errors import UserError
from fedinspect.shared_models.anomaly.canvas import choose_canvas, count_sizes
from fedinspect.shared_models.anomaly.settings import AnomalyUseCase
from fedinspect.usecase import UseCase


def draft(data: Sequence[Path], classes: Sequence[str] | None, renames: Mapping[str, str]) -> str:
    if classes:
        raise UserError("An anomaly detector has no classes; leave out --classes.")
    for source in data:
        read(None, source, renames, to_test=False).require_sound()
    return "# The share of good parts that may be rejected.\nfalse_reject_rate: 0.05\n"


def read(_usecase: UseCase | None, source: Path, renames: Mapping[str, str], *, to_test: bool) -> Dataset:
    """Of MVTec's layout, read only the part that is asked for. Training gets only good parts."""
    parts = {part.name.lower(): part for part in source.glob("[Tt]*") if part.is_dir()}
    if {"train", "test"} <= parts.keys():
        source = parts["test" if to_test else "train"]
    dataset = read_graded(source, renames, presume_good=True)
    defective = [image for image in dataset.examples if is_defective(image)]
    if to_test or not defective:
        return dataset
    note = (
        f"{len(defective)} images are not in a folder of good parts and are left out, such as "
        f"{defective[0].path}."
    )
    return replace(dataset, notes=[*dataset.notes, note]).with_examples(
        i for i in dataset.examples if not is_defective(i)
    )


def describe(usecase: AnomalyUseCase, dataset: Dataset) -> list[str]:
    held_out = len(dataset.held_out(usecase.training.validation_share)[1].examples)
    lines = [f"The held-out parts can vouch for a false-reject rate down to {1 / (held_out + 1):.1%}"]
    if usecase.image_size or not usecase.detector:
        width, height = usecase.image_size or choose_canvas(
            count_sizes(image.size for image in dataset.examples), usecase.model
        )
        lines.append(f"Image size: {width} x {height}")
    return lines
