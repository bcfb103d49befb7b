"""An anomaly model's phases: census, autoencoder, the maps' usual levels, and scoring."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fedinspect.datasets.images import Pixels
from fedinspect.errors import UserError
from fedinspect.shared_models import grading
from fedinspect.shared_models.anomaly import canvas
from fedinspect.shared_models.anomaly.network import Autoencoder
from fedinspect.shared_models.anomaly.scoring import Scorer, levels_of, score_of, with_generated_defect
from fedinspect.shared_models.anomaly.settings import AnomalyUseCase
from fedinspect.shared_models.anomaly.views import Views
from fedinspect.shared_models.bit_depth import DEPTH_CENSUS, count_depths, settle_depths
from fedinspect.shared_models.flat_network import FlatNetwork
from fedinspect.shared_models.hardware import fast_precision
from fedinspect.shared_models.network_task import canvas_of
from fedinspect.shared_models.release import Metrics
from fedinspect.shared_models.schedule import SIZE_CENSUS, count_examples, settle_schedule
from fedinspect.shared_models.task import Arrays, Ask, Contribution, Local, Outcome, Phase, SharedModel, Step
from fedinspect.shared_models.training import TrainingPhase

FLAWS_AN_IMAGE = 2

Network = Callable[[], FlatNetwork[Autoencoder]]


@dataclass(frozen=True)
class Counting(Phase):
    """A phase that only looks at the images."""

    usecase: AnomalyUseCase
    network: Network
    views: Views

    def contribute(self, step: Step, model: SharedModel, local: Local) -> Contribution:
        self.network().load(model)
        with torch.no_grad(), self.network().frozen_norms_folded():
            return Contribution(self._count(model, local))

    @abstractmethod
    def _count(self, model: SharedModel, local: Local) -> Arrays: ...

    def _seen(self, model: SharedModel, local: Local) -> Iterator[Tensor]:
        return filter(len, (self.views.seen(image, model) for image in local.training.examples))

    def _outputs(self, seen: Tensor) -> Iterator[tuple[NDArray[np.float32], NDArray[np.float32]]]:
        """Yield each region's cells and reconstruction errors."""
        cells, errors = (output.cpu().numpy() for output in self.network().module(seen))
        return zip(cells, errors, strict=True)

    def _scorer(self, model: SharedModel) -> Scorer:
        self.network().module.adopt(model.facts, self.network().device)
        return Scorer(self.usecase, canvas_of(model.facts), model.facts)


@dataclass(frozen=True)
class Census(Phase):
    usecase: AnomalyUseCase
    views: Views

    def ask(self, step: Step, facts: Arrays) -> Ask:
        return Ask(SIZE_CENSUS | DEPTH_CENSUS | canvas.SHAPES)

    def contribute(self, step: Step, model: SharedModel, local: Local) -> Contribution:
        images = local.training.examples
        sizes = [image.size for image in images]
        if self.usecase.detector:
            boxes = (region.box for image in images for region in self.views.regions(image, model))
            sizes = [(x2 - x1, y2 - y1) for x1, y1, x2, y2 in boxes]
        return Contribution(count_examples(len(images)) | count_depths(images) | canvas.count_sizes(sizes))

    def absorb(self, step: Step, facts: Arrays, sums: Arrays) -> Outcome:
        schedule = settle_schedule(
            self.usecase.training, sums, usual_batch=4 if self.usecase.model == "features" else 8
        )
        if not sums["regions"][0]:
            raise UserError("The detector finds no region in any plant's images.")
        size = self.usecase.image_size or canvas.choose_canvas(sums, self.usecase.model)
        return Outcome(schedule | settle_depths(sums) | {"canvas": np.array(size)})


class Train(TrainingPhase[Autoencoder]):
    def __init__(self, usecase: AnomalyUseCase, network: Network, views: Views) -> None:
        super().__init__(usecase.training, network)
        self._views = views

    def losses(
        self, batches: NDArray[np.int64], model: SharedModel, local: Local, random: np.random.Generator
    ) -> Iterator[Tensor]:
        network = self._network()
        network.module.adopt(model.facts, network.device)
        for batch in batches:
            each = (self._views.seen(local.training.examples[index], model) for index in batch)
            chosen = [seen[int(random.integers(len(seen)))] for seen in each if len(seen)]
            if not chosen:
                yield torch.zeros((), device=network.device, requires_grad=True)
                continue
            with fast_precision(network.device):
                errors = network.module(torch.stack(chosen))[1]
            yield errors.mean()


class Scale(Counting):
    """On training images, so that the held-out ones stay fit to set a threshold."""

    def ask(self, step: Step, facts: Arrays) -> Ask:
        return Ask({"regions": (1,), "means": (1 + len(levels_of(self.usecase, canvas_of(facts))),)})

    def _count(self, model: SharedModel, local: Local) -> Arrays:
        scorer, sums = self._scorer(model), self.ask(Step("scale"), model.facts).statistics
        counts = {name: np.zeros(shape) for name, shape in sums.items()}
        for seen in self._seen(model, local):
            for outputs in self._outputs(seen):
                counts["regions"] += 1
                counts["means"] += [own.mean() for own in scorer.maps(*outputs)]
        return counts

    def absorb(self, step: Step, facts: Arrays, sums: Arrays) -> Outcome:
        return Outcome({"usual": (sums["means"] / sums["regions"]).clip(1e-6)})


class Score(Counting):
    """There are no real defects to score on, so each held-out image also gets generated ones."""

    def ask(self, step: Step, facts: Arrays) -> Ask:
        return Ask({"good": grading.BINS, "flawed": grading.BINS})

    def _count(self, model: SharedModel, local: Local) -> Arrays:
        scorer, good, flawed = self._scorer(model), [], []

        def scores(crops: list[Pixels]) -> list[float]:
            return [score_of(scorer.heat(*outputs)) for outputs in self._outputs(self.views.perceive(crops))]

        for image in local.validation.examples:
            if crops := self.views.crops(image, model):
                random = image.own_random()
                good.append(max(scores(crops)))
                flawed += scores([with_generated_defect(crops[0], random) for _ in range(FLAWS_AN_IMAGE)])
        return {"good": grading.histogram(good), "flawed": grading.histogram(flawed)}

    def absorb(self, step: Step, facts: Arrays, sums: Arrays) -> Outcome:
        good, flawed = sums["good"], sums["flawed"]
        if not good.any():
            raise UserError(
                "Too few plants hold out a good image for a threshold to be set. Add images or plants, "
                "or have those that hold some out lower their --min-plants."
            )
        scores = np.repeat(grading.EDGES, good.round().astype(int))
        threshold = grading.reject_threshold(scores, false_reject_rate=self.usecase.false_reject_rate)
        auroc = grading.auroc_of_counts(good, flawed) or 0
        figures = {
            "AUROC": round(auroc, 3),
            "caught": round(flawed[threshold.score < grading.EDGES].sum() / flawed.sum(), 2),
            "false rejects": round(threshold.false_reject_rate, 3),
        }
        metrics = Metrics(score=round(auroc, 4), by_class={"generated defects": figures})
        return Outcome({"threshold": np.array([threshold.score])}, metrics=metrics)
