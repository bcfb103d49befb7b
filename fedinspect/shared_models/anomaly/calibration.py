"""A plant's own threshold for a release, kept in a file beside the release's folder."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, ValidationError

from fedinspect.datasets.labels.graded import is_defective
from fedinspect.errors import NewerFormatError, UserError
from fedinspect.files import write_file
from fedinspect.shared_models.anomaly.settings import AnomalyUseCase
from fedinspect.shared_models.grading import reject_threshold
from fedinspect.shared_models.inspection import open_inspector
from fedinspect.shared_models.release import Release
from fedinspect.shared_models.tasks import read_sound_data


class Calibration(BaseModel):
    format: Literal[1] = 1
    release: str
    score: float
    false_reject_rate: float
    good_parts: int
    asked_rate: float


def file_beside(release: Release) -> Path:
    folder = release.folder.resolve()
    return folder.with_name(f"{folder.name}.threshold.json")


def own_threshold(release: Release) -> float | None:
    if not (file := file_beside(release)).exists():
        return None
    try:
        calibration = Calibration.model_validate_json(file.read_bytes())
    except ValidationError as error:
        if any(fault["type"] == "literal_error" for fault in error.errors()):
            raise NewerFormatError(file) from error
        raise UserError(f"{file} is damaged. Remove it, and run 'fedinspect calibrate' again.") from error
    if calibration.release != release.name:
        raise UserError(
            f"{file} belongs to another release. Remove it, and run 'fedinspect calibrate' again."
        )
    return calibration.score


def calibrate(
    release: Path,
    data: Path,
    *,
    false_reject_rate: float | None = None,
    unseen: bool = False,
    renames: Mapping[str, str] | None = None,
) -> Calibration:
    """Set the threshold from the good parts that training held out; from all, if `unseen` by it."""
    inspector = open_inspector(release, bulk=True)
    if not isinstance(usecase := inspector.usecase, AnomalyUseCase):
        raise UserError(f"{release} is not an anomaly model; its thresholds come from training.")
    rate = usecase.false_reject_rate if false_reject_rate is None else false_reject_rate
    if not 0 < rate <= 0.5:
        raise UserError("The false-reject rate is a share above 0, and at most 0.5.")
    dataset = read_sound_data(usecase, data, renames)
    dataset = dataset if unseen else dataset.held_out(usecase.training.validation_share)[1]
    inspections = inspector.inspect_all([image for image in dataset.examples if not is_defective(image)])
    scores = np.array(
        [one.score for one in inspections if one.score is not None and not one.findings["missing"]]
    )
    if not len(scores):
        raise UserError(
            f"{data} has no held-out good part that can be scored. If training never saw these, give "
            "--unseen."
        )
    threshold = reject_threshold(scores, false_reject_rate=rate)
    calibration = Calibration(release=inspector.release.name, asked_rate=rate, **asdict(threshold))
    write_file(file_beside(inspector.release), calibration.model_dump_json(indent=2).encode())
    return calibration
