"""Puts weights from elsewhere into a detector: a pretrained backbone, a checkpoint, a release."""

from collections.abc import Mapping
from pathlib import Path

from torch import Tensor

from fedinspect.errors import UserError
from fedinspect.shared_models.detection import yolo_library as yolo
from fedinspect.shared_models.detection.network import Detector


def load_checkpoint(detector: Detector, file: Path) -> None:
    """Take all but the class outputs from an Ultralytics checkpoint, running none of its code."""
    try:
        checkpoint, _ = yolo.torch_safe_load(file.resolve(), safe_only=True)
        stored = (checkpoint.get("ema") or checkpoint["model"]).float().state_dict()
    except Exception as error:
        raise UserError(f"{file} is not a plain Ultralytics checkpoint (.pt).") from error
    fitting = {}
    for name, own in detector.state_dict().items():
        theirs = stored.get(name.removeprefix("yolo."))
        if theirs is not None and theirs.shape == own.shape:
            if not _is_class_output(detector, name):  # its ids mean other classes
                fitting[name] = theirs
        elif not name.startswith(f"{detector.head_name}.cv3."):
            raise UserError(f"{file} holds another network than the use case names: '{name}' does not fit.")
    detector.load_state_dict(fitting, strict=False)


def load_release_weights(detector: Detector, stored: Mapping[str, Tensor]) -> None:
    """Load a release that may have had fewer classes; outputs of the new ones stay as they are."""
    for name, own in detector.state_dict().items():
        theirs = stored[name]
        if own.shape == theirs.shape:
            own.copy_(theirs)
            continue
        # The class branch widens with the classes. Its old units must ignore the new ones.
        if own.ndim == 4:
            own[: len(theirs)] = 0
        own[tuple(map(slice, theirs.shape))] = theirs


def _is_class_output(detector: Detector, name: str) -> bool:
    return name.startswith(f"{detector.head_name}.cv3.") and name.endswith((".2.weight", ".2.bias"))
