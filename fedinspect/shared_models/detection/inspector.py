"""Judges parts with a detector release."""

from typing import ClassVar

import numpy as np

from fedinspect.datasets.drawing import Mark, marked
from fedinspect.datasets.images import Picture, Pixels
from fedinspect.datasets.labelled import Dataset, LabelledImage
from fedinspect.progress import tracked
from fedinspect.shared_models.detection import coco
from fedinspect.shared_models.detection.finder import Finder
from fedinspect.shared_models.detection.settings import DetectionUseCase
from fedinspect.shared_models.detection.verdict import verdict_of
from fedinspect.shared_models.inspection import Evaluation, Inspection, Inspector
from fedinspect.shared_models.release import GRAPH, Release
from fedinspect.threads import ahead

_SCORED_FROM = 0.01
"""Below any confidence that can change a verdict."""


class DetectionInspector(Inspector):
    usecase: DetectionUseCase
    no_findings: ClassVar = {"detections": []}

    def __init__(self, release: Release, *, bulk: bool = False) -> None:
        super().__init__(release, bulk=bulk)
        self.finder = Finder(release.part(GRAPH), release.manifest.inference, bulk=bulk)
        self.enough = self.finder.canvas
        self._names, self._thresholds = list(self.usecase.classes), self.finder.thresholds

    def _judge(self, picture: Picture, min_confidence: float | None) -> Inspection:
        found = self.finder.detect(
            picture, _SCORED_FROM if min_confidence is None else min(min_confidence, _SCORED_FROM)
        )
        strongest = np.zeros(len(self._names))
        np.maximum.at(strongest, found.classes, found.confidences)
        verdict, score, reason = verdict_of(self.usecase.classes, strongest, self._thresholds)
        listed = found.confidences >= (
            self._thresholds[found.classes] if min_confidence is None else min_confidence
        )
        each = zip(
            found.classes[listed], found.confidences[listed], found.boxes[listed].round(1), strict=True
        )
        detections = [
            {"class": self._names[label], "confidence": round(float(confidence), 4), "box": box.tolist()}
            for label, confidence, box in each
        ]
        return Inspection(verdict, round(score, 4), reason, {"detections": detections})

    def draw(self, picture: Picture, inspection: Inspection) -> Pixels:
        marks = [
            Mark(
                found["box"], f"{found['class']} {found['confidence']:.2f}", self._names.index(found["class"])
            )
            for found in reversed(inspection.findings["detections"])
        ]
        return marked(picture, marks)

    def evaluate(self, dataset: Dataset) -> Evaluation:
        def matched(image: LabelledImage) -> list[coco.Matches]:
            return coco.match(image, self.finder.detect(self.picture(image)))

        each = tracked(ahead(matched, dataset.examples), "Evaluating", len(dataset.examples))
        matches = [entry for entries in each for entry in entries]
        figures, ap = coco.summarise(matches, len(self._names))
        by_class = {
            name: {"AP50": float(own[0]), "AP": float(own.mean())}
            for name, own in zip(self._names, ap, strict=True)
            if not np.isnan(own[0])
        }
        return Evaluation(figures, by_class)


INSPECTOR = DetectionInspector
