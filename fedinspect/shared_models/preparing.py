"""Before training: write a use case, and check a plant's data against it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fedinspect.datasets.drawing import captioned, sheet, varied_sample, with_labels
from fedinspect.datasets.images import Pixels, encode
from fedinspect.datasets.labelled import Dataset, LabelledImage, depths_of
from fedinspect.errors import UserError
from fedinspect.files import data_folders, replacing, require_outside
from fedinspect.shared_models.anomaly.regions import detector_parts, pin_of
from fedinspect.shared_models.tasks import guarded, load_usecase, parse_usecase, read_data, task_module
from fedinspect.terminal import one_line
from fedinspect.threads import ahead
from fedinspect.usecase import UseCase, as_name, read_yaml

_PREVIEW_TILE = (360, 360)


def init(
    task: str,
    data: Sequence[Path],
    out: Path,
    *,
    classes: Sequence[str] | None = None,
    renames: Mapping[str, str] | None = None,
    detector: Path | None = None,
    result_column: str | None = None,
) -> UseCase:
    """Write a use case for the data, or for the given classes if there is no data."""
    advice = task_module(task, "advice")
    if out.exists():
        raise UserError(f"{out} exists already. Remove it, or choose another file with --out.")
    require_outside(out, guarded(task, data))
    if result_column and task != "process":
        raise UserError("Only the process task takes --result-column.")
    body = advice.draft(data, classes, renames or {}, *filter(None, [result_column]))
    if detector:
        body += "# Pins the detector; give it as --detector when a run starts.\n"
        body += f"detector: {pin_of(detector_parts(detector))}\n"
    name = as_name(out.stem if out.stem != "usecase" else _folder_name(task, data) or out.stem)
    with replacing(out) as scratch:
        scratch.write_text(f"format: 1\nid: {name}\ntask: {task}\n{body}", encoding="utf-8")
        parse_usecase(read_yaml(scratch))
    return load_usecase(out)


def _folder_name(task: str, data: Sequence[Path]) -> str:
    """Return the name of a single table, or of the folder that holds all the data."""
    if len(data) == 1 and not guarded(task, data):
        return data[0].stem
    first, *others = [folder.resolve() for folder in data_folders(data)] or [Path()]
    shared = (folder for folder in (first, *first.parents) if all(o.is_relative_to(folder) for o in others))
    return next(shared, Path()).name


@dataclass(frozen=True)
class Checkup:
    usecase: UseCase
    dataset: Dataset
    training: Dataset
    validation: Dataset
    treatment: list[str]

    def preview(self) -> bytes:
        """Return a JPEG of a few images with their labels, as training sees them; or of the parameters."""
        if self.dataset.noun == "rows":
            return encode(task_module(self.usecase.task, "advice").picture(self.usecase, self.dataset))

        def tile(image: LabelledImage) -> Pixels:
            return captioned(
                with_labels(image, self.dataset.classes, _PREVIEW_TILE), one_line(image.path.name)
            )

        return encode(sheet(list(ahead(tile, varied_sample(self.dataset.examples, 12))), 4))


def check(usecase: UseCase, data: Path, renames: Mapping[str, str] | None = None) -> Checkup:
    """Read the data as training would. Its faults are in `dataset.problems`."""
    dataset = read_data(usecase, data, renames)
    treatment = task_module(usecase.task, "advice").describe(usecase, dataset) if dataset.examples else []
    if dataset.noun == "images" and usecase.task != "seam":  # a scan is normalised to its own maximum
        treatment += [f"16-bit files are read as {bits} bits" for bits in depths_of(dataset.examples)]
    return Checkup(usecase, dataset, *dataset.held_out(usecase.training.validation_share), treatment)
