"""What a shell says about a release. All of it follows from the manifest and its signature."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from fedinspect.aas.shipment import Head
from fedinspect.shared_models.release import WEIGHTS

Dimension = tuple[str, str]
"""A size, and what lies along it."""


@dataclass(frozen=True)
class Kind:
    """A task in the words of a nameplate."""

    purpose: str = "Judges parts in quality inspection."
    learning: str = "supervised"
    architecture: str = "neural network"
    preprocessing: str = "As the use case names it."
    labels: tuple[str, ...] = ()
    """Those of the training data, unless the use case lists classes."""
    findings: str | None = None
    takes_images: bool = True
    file_types: tuple[str, ...] = (".jpg", ".png", ".tif", ".bmp")


_KINDS = {
    "detection": Kind(
        purpose="Finds the listed classes in images of parts, and judges each part by what it finds.",
        architecture="convolutional object detector",
        preprocessing="Turned upright as 8-bit RGB, scaled to fit with its proportions kept, and padded.",
        findings="detections: each with a class, a confidence and a box",
    ),
    "anomaly": Kind(
        purpose="Rejects parts whose image is unlike those of good parts.",
        learning="unsupervised",
        architecture="autoencoder with a Gaussian mixture",
        preprocessing="Turned upright as 8-bit RGB, cropped by the release's detector if any, and resized.",
        labels=("ok",),
        findings="regions: those that were judged, each with its score",
    ),
    "seam": Kind(
        purpose="Tells good weld seams from defective ones in long, thin scans.",
        architecture="convolutional classifier",
        preprocessing="Laid flat, normalised to the scan's maximum, corrected with gamma 0.7, resized.",
        labels=("ok", "nok"),
        findings="flaws: where along the seam they lie",
    ),
    "process": Kind(
        purpose="Predicts a part's quality from its production parameters.",
        architecture="classifier of table rows",
        preprocessing="Columns are matched by name, numbers standardised, gaps marked and categories hashed.",
        labels=("ok", "nok"),
        findings="novelty: how far the parameters are from all that the plants have seen",
        takes_images=False,
        file_types=(".csv", ".xlsx", ".parquet"),
    ),
}


class Subject:
    """Reads the use case as it was stored, so that later defaults do not alter a shell."""

    def __init__(self, head: Head) -> None:
        self.manifest = manifest = head.manifest
        self.name, self.publisher = manifest.name, head.publisher
        self.files = [*head.files, *manifest.parts]
        self.usecase: dict[str, Any] = manifest.usecase
        self.task: str = self.usecase["task"]
        self.kind = _KINDS.get(self.task, Kind())
        self.description = " ".join(self.usecase.get("description", "").split()) or self.kind.purpose
        self.classes: list[str] = list(self.usecase.get("classes") or ())
        self.features: list[str] = list(self.usecase.get("features") or ())
        self.created = datetime.fromisoformat(manifest.created)
        self.weights = WEIGHTS if WEIGHTS in manifest.parts else next(iter(manifest.parts))
        self.software_version = manifest.software.rpartition(" ")[2]
        self.image = f"fedinspect-inspection:{self.software_version}"

    @property
    def network(self) -> str | None:
        return self.usecase.get("network") or self.usecase.get("model")

    @property
    def inputs(self) -> list[Dimension]:
        if size := self.manifest.inference.get("image_size"):
            width, height = map(str, size)
            any_width = self.usecase.get("model") == "full-length"
            return [(height, "height"), ("any" if any_width else width, "width"), ("3", "colour channels")]
        return [(str(len(self.features)), "features")] if self.features else []

    @property
    def outputs(self) -> list[Dimension]:
        return [
            ("1", "verdict: ok, nok, unsure or error"),
            ("1", "score: higher is more likely defective"),
            *([("any", self.kind.findings)] if self.kind.findings else []),
        ]
