"""Judges parts with an anomaly release."""

from dataclasses import replace
from typing import ClassVar

import safetensors.numpy

from fedinspect.datasets.drawing import Mark, marked, with_heat
from fedinspect.datasets.images import Picture, Pixels
from fedinspect.datasets.labelled import Dataset, LabelledImage
from fedinspect.datasets.labels.graded import good_and_defective
from fedinspect.progress import tracked
from fedinspect.shared_models.anomaly.calibration import own_threshold
from fedinspect.shared_models.anomaly.regions import PARTS, Region, Regions, whole
from fedinspect.shared_models.anomaly.scoring import MIXTURES, Scorer, score_of, with_generated_defect
from fedinspect.shared_models.anomaly.settings import AnomalyUseCase
from fedinspect.shared_models.grading import Judged, graded_figures
from fedinspect.shared_models.inspection import Evaluation, Inspection, Inspector, Verdict
from fedinspect.shared_models.release import GRAPH, Release
from fedinspect.shared_models.runtime import ONE_BLAS_THREAD, Engine
from fedinspect.threads import ahead

MISSING_SCORE = 1000.0


class AnomalyInspector(Inspector):
    usecase: AnomalyUseCase
    no_findings: ClassVar = {"regions": []}

    def __init__(self, release: Release, *, bulk: bool = False) -> None:
        super().__init__(release, bulk=bulk)
        inference, own = release.manifest.inference, own_threshold(release)
        width, height = inference["image_size"]
        self._canvas = width, height
        self._scorer = Scorer(self.usecase, self._canvas, safetensors.numpy.load(release.part(MIXTURES)))
        self.threshold: float = inference["threshold"] if own is None else own
        self._engine, self._regions = Engine(release.part(GRAPH), bulk=bulk), None
        if pin := self.usecase.detector:
            self._regions = Regions(
                {name: release.part(name) for name in PARTS}, pin, self.usecase.regions, bulk=bulk
            )
        else:
            self.enough = (2 * max(self._canvas),) * 2

    def _find(self, picture: Picture) -> tuple[list[Region], str]:
        return self._regions.find(picture) if self._regions else (whole(picture), "")

    def _judge(self, picture: Picture, min_confidence: float | None) -> Inspection:
        return self._judge_regions(*self._find(picture))

    def _judge_regions(self, regions: list[Region], missing: str) -> Inspection:
        outputs = (self._engine(region.at(self._canvas)[None]) for region in regions)
        with ONE_BLAS_THREAD:
            heats = [self._scorer.heat(cells[0], errors[0]) for cells, errors in outputs]
        found = [
            {"box": list(region.box), "score": round(score_of(heat), 4)}
            for region, heat in zip(regions, heats, strict=True)
        ]
        score = MISSING_SCORE if missing else round(max(map(score_of, heats)), 4)
        rejected = bool(missing) or score > self.threshold
        findings = {"threshold": round(self.threshold, 4), "regions": found, "missing": bool(missing)}
        return Inspection(
            Verdict.NOK if rejected else Verdict.OK,
            score,
            missing or "unlike good parts" * rejected,
            findings,
            heats,
        )

    def draw(self, picture: Picture, inspection: Inspection) -> Pixels:
        pixels, scale = picture.pixels, picture.pixels.shape[1] / picture.size[0]
        regions = inspection.findings["regions"]
        for region, heat in zip(regions, inspection.heatmaps, strict=True):
            pixels = with_heat(
                pixels, heat / max(0.2, 2 * self.threshold), [corner * scale for corner in region["box"]]
            )
        marks = [Mark(region["box"], f"{region['score']:.1f}", 0) for region in regions if self._regions]
        return marked(Picture(pixels, picture.size), marks)

    def evaluate(self, dataset: Dataset) -> Evaluation:
        """With no defective parts to score on, defects are generated, and the figures say so."""
        good, defective = good_and_defective(dataset)
        passed = Judged.of(self.inspect_all(good))
        if defective or not good:
            return Evaluation(graded_figures(passed, Judged.of(self.inspect_all(defective))), {})
        flawed = tracked(ahead(self._with_generated_defect, good), "Generating defects", len(good))
        figures = graded_figures(passed, Judged.of(list(flawed)))
        generated = {"AUROC": "AUROC on generated defects", "escapes": "escapes of generated defects"}
        return Evaluation({generated.get(name, name): value for name, value in figures.items()}, {})

    def _with_generated_defect(self, image: LabelledImage) -> Inspection:
        regions, missing = self._find(self.picture(image))
        random = image.own_random()
        flawed = [
            replace(region, pixels=with_generated_defect(region.at(self._canvas), random))
            for region in regions
        ]
        return self._judge_regions(flawed, missing)


INSPECTOR = AnomalyInspector
