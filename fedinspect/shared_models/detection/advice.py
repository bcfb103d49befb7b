"""What `init` and `check` say about detection data. Needs no torch."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from fedinspect.datasets.labelled import Dataset
from fedinspect.datasets.labels.boxed import read_dataset
from fedinspect.datasets.unlabelled import with_unlabelled
from fedinspect.errors import UserError
from fedinspect.shared_models.detection.canvas import choose_canvas, count_sizes
from fedinspect.shared_models.detection.settings import DetectionUseCase
from fedinspect.usecase import name_key


def draft(data: Sequence[Path], classes: Sequence[str] | None, renames: Mapping[str, str]) -> str:
    """Return the task's lines of a new use case file."""
    if not data and not classes:
        raise UserError("Name a folder of labelled images, or the classes with --classes.")
    datasets = [read_dataset(source, classes, renames).require_sound() for source in data]
    if classes is None:
        found = {name_key(name): name for dataset in reversed(datasets) for name in dataset.classes}
        classes = [found[key] for key in sorted(found)]
    lines = [
        "# A class is a 'defect' (nok when found), 'required' (nok when missing) or 'neutral'.",
        "classes:",
        *(f"  {json.dumps(name, ensure_ascii=False)}: defect" for name in classes),
    ]
    return "\n".join(lines) + "\n"


def read(usecase: DetectionUseCase, source: Path, renames: Mapping[str, str], *, to_test: bool) -> Dataset:
    dataset = read_dataset(source, list(usecase.classes), renames)
    return with_unlabelled(dataset) if usecase.pseudo_labels and not to_test else dataset


def describe(usecase: DetectionUseCase, dataset: Dataset) -> list[str]:
    """Return how training would treat this data."""
    width, height = usecase.image_size or choose_canvas(count_sizes(dataset.examples, len(usecase.classes)))
    sideways, upside_down = usecase.flips()
    mirrored = "sideways and upside down" if upside_down else "sideways" if sideways else "never"
    source = "from the use case" if usecase.image_size else "for this data alone"
    return [f"Image size: {width} x {height} ({source})", f"Mirrored in training: {mirrored}"]
