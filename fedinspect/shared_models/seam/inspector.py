"""Judges scans with a seam release."""

from typing import ClassVar

import numpy as np

from fedinspect.datasets.drawing import with_heat
from fedinspect.datasets.images import Picture, Pixels
from fedinspect.datasets.labelled import Dataset
from fedinspect.datasets.labels.graded import good_and_defective
from fedinspect.shared_models.grading import UNSURE, Judged, chance_of, graded_figures
from fedinspect.shared_models.inspection import Evaluation, Inspection, Inspector, Verdict
from fedinspect.shared_models.release import GRAPH, Release
from fedinspect.shared_models.runtime import Engine
from fedinspect.shared_models.seam import scans
from fedinspect.shared_models.seam.settings import SeamUseCase

MOST_SATURATED = 0.9


class SeamInspector(Inspector):
    usecase: SeamUseCase
    no_findings: ClassVar = {"flaws": []}

    def __init__(self, release: Release, *, bulk: bool = False) -> None:
        super().__init__(release, bulk=bulk)
        width, height = release.manifest.inference["image_size"]
        self._canvas, self._threshold = (width, height), release.manifest.inference["threshold"]
        self._engine = Engine(release.part(GRAPH), bulk=bulk)

    def _judge(self, picture: Picture, min_confidence: float | None) -> Inspection:
        if (picture.pixels[::3, ::3] == 255).mean() > MOST_SATURATED:
            return self.failure("the scan is saturated")
        scan = scans.prepare(picture, self.usecase.model, self._canvas)
        logits = scans.logit_map(scan, lambda batch: self._engine(batch)[0]) - self._threshold
        score, heat = float(chance_of(scans.logit_of(logits))), chance_of(logits)
        verdict = Verdict.OK if score < UNSURE[0] else Verdict.UNSURE if score < UNSURE[1] else Verdict.NOK
        reason = {Verdict.OK: "", Verdict.UNSURE: "near the threshold", Verdict.NOK: "a flaw"}[verdict]
        if self.usecase.model != "full-length":
            return Inspection(verdict, score, reason, {"flaws": []})

        along = heat.max(axis=0)
        lowest = 1 if verdict == Verdict.OK else min(0.5, along.max())
        lowest = lowest if min_confidence is None else min_confidence
        ends = np.flatnonzero(np.diff(along >= lowest, prepend=False, append=False)).reshape(-1, 2)
        cell = max(picture.size) / len(along)
        flaws = [
            {
                "from": round(first * cell),
                "to": round(last * cell),
                "confidence": round(float(along[first:last].max()), 4),
            }
            for first, last in ends.tolist()
        ]
        if reason and flaws:
            reason += " at " + ", ".join(f"{flaw['from']}-{flaw['to']}" for flaw in flaws[:5]) + " px"
        return Inspection(
            verdict, score, reason, {"flaws": flaws}, [heat.T if scans.is_upright(picture) else heat]
        )

    def draw(self, picture: Picture, inspection: Inspection) -> Pixels:
        pixels = picture.pixels.copy()
        for heat in inspection.heatmaps:
            pixels = with_heat(pixels, heat, (0, 0, *pixels.shape[1::-1]))
        return pixels

    def evaluate(self, dataset: Dataset) -> Evaluation:
        sides = (Judged.of(self.inspect_all(side)) for side in good_and_defective(dataset))
        return Evaluation(graded_figures(*sides), {})


INSPECTOR = SeamInspector
