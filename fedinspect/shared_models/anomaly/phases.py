"""An anomaly model's phases: census, autoencoder, mixture, the two maps' scales, and scoring."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fedinspect.datasets.flaws import with_flaw
from fedinspect.datasets.images import Pixels
from fedinspect.errors import UserError
from fedinspect.shared_models import grading
from fedinspect.shared_models.anomaly import canvas, mixture
from fedinspect.shared_models.anomaly.mixture import Mixture, Moments
from fedinspect.shared_models.anomaly.network import Autoencoder
from fedinspect.shared_models.anomaly.scoring import heat_of, score_of
from fedinspect.shared_models.anomaly.settings import AnomalyUseCase
from fedinspect.shared_models.anomaly.views import Views
from fedinspect.shared_models.flat_network import FlatNetwork
from fedinspect.shared_models.hardware import fast_precision
from fedinspect.shared_models.release import Metrics
from fedinspect.shared_models.schedule import SIZE_CENSUS, count_examples, settle_schedule
from fedinspect.shared_models.task import Arrays, Ask, Contribution, Local, Outcome, Phase, SharedModel, Step
from fedinspect.shared_models.training import TrainingPhase

FLAWS_AN_IMAGE = 2
PENALTY_SHARE = 0.5
"""In full, the penalty of a wide or rare component makes a sound edge as hot as a faint defect."""
_POWER_UNITS = np.array([0.01, 10])
"""Bring surprise and error near 1, where fixed point holds their squares."""

Network = Callable[[], FlatNetwork[Autoencoder]]


class Maps(nn.Module):
    """Gives each cell's surprise under the mixture, and its reconstruction error."""

    def __init__(self, autoencoder: Autoencoder, facts: Arrays, device: torch.device) -> None:
        super().__init__()
        self.autoencoder, self._mixture = autoencoder, Mixture.of(facts, device)
        autoencoder.adopt(facts, device)

    def of_seen(self, seen: Tensor) -> Tensor:
        descriptions, errors = self.autoencoder(seen)
        surprise = self._mixture.surprise(self._mixture.project(descriptions), PENALTY_SHARE).amin(1)
        return torch.cat([surprise.view_as(errors), errors], 1)

    def forward(self, images: Tensor) -> tuple[Tensor]:
        return (self.of_seen(self.autoencoder.perceive(images)),)


@dataclass(frozen=True)
class _Counting(Phase):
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
        return filter(len, (self.views.seen(image, model) for image in local.training.images))

    def _maps(self, model: SharedModel) -> Maps:
        return Maps(self.network().module, model.facts, self.network().device)


class Census(_Counting):
    def ask(self, step: Step, facts: Arrays) -> Ask:
        return Ask(SIZE_CENSUS | canvas.SHAPES)

    def _count(self, model: SharedModel, local: Local) -> Arrays:
        images = local.training.images
        sizes = [image.size for image in images]
        if self.usecase.detector:
            boxes = (region.box for image in images for region in self.views.regions(image, model))
            sizes = [(x2 - x1, y2 - y1) for x1, y1, x2, y2 in boxes]
        return count_examples(len(images)) | canvas.count_sizes(sizes)

    def absorb(self, step: Step, facts: Arrays, sums: Arrays) -> Outcome:
        schedule = settle_schedule(
            self.usecase.training, sums, usual_batch=4 if self.usecase.model == "features" else 8
        )
        if not sums["regions"][0]:
            raise UserError("The detector finds no region in any plant's images.")
        size = self.usecase.image_size or canvas.choose_canvas(sums, self.usecase.model)
        return Outcome(schedule | {"canvas": np.array(size)})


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
            each = (self._views.seen(local.training.images[index], model) for index in batch)
            chosen = [seen[int(random.integers(len(seen)))] for seen in each if len(seen)]
            if not chosen:
                yield torch.zeros((), device=network.device, requires_grad=True)
                continue
            with fast_precision(network.device):
                errors = network.module(torch.stack(chosen).contiguous(memory_format=torch.channels_last))[1]
            yield errors.mean()


class Basis(_Counting):
    def ask(self, step: Step, facts: Arrays) -> Ask:
        return Ask(mixture.moment_shapes(1, self.network().module.channels))

    def _count(self, model: SharedModel, local: Local) -> Arrays:
        module = self.network().module
        moments = Moments(1, module.channels)
        for seen in self._seen(model, local):
            cells = module.describe(seen).permute(0, 2, 3, 1).flatten(0, 2)
            moments.add(cells, torch.zeros(len(cells), dtype=torch.long))
        return moments.statistics()

    def absorb(self, step: Step, facts: Arrays, sums: Arrays) -> Outcome:
        return Outcome(mixture.basis_from(sums) | {"fits": np.zeros(1)})


class Fit(_Counting):
    def ask(self, step: Step, facts: Arrays) -> Ask:
        return Ask(mixture.moment_shapes(*facts["means"].shape))

    def _count(self, model: SharedModel, local: Local) -> Arrays:
        fitted, moments = Mixture.of(model.facts, self.network().device), Moments(*model.facts["means"].shape)
        for seen in self._seen(model, local):
            cells = fitted.project(self.network().module.describe(seen))
            moments.add(
                cells, torch.cat([fitted.surprise(rows).argmin(1) for rows in torch.split(cells, 256)])
            )
        return moments.statistics()

    def absorb(self, step: Step, facts: Arrays, sums: Arrays) -> Outcome:
        fits = facts["fits"] + 1
        growing = fits[0] < mixture.fitting_steps(self.usecase.components) - mixture.SETTLING_STEPS
        return Outcome(mixture.refit(sums, grow_to=self.usecase.components * growing) | {"fits": fits})


class Scale(_Counting):
    """On training images, so that the held-out ones stay fit to set a threshold."""

    def ask(self, step: Step, facts: Arrays) -> Ask:
        return Ask({"powers": (3, 2)})

    def _count(self, model: SharedModel, local: Local) -> Arrays:
        maps, powers = self._maps(model), np.zeros((3, 2))
        for seen in self._seen(model, local):
            values = maps.of_seen(seen).double().cpu().numpy() * _POWER_UNITS[:, None, None]
            powers += [(values**power).mean(axis=(0, 2, 3)) for power in range(3)]
        return {"powers": powers}

    def absorb(self, step: Step, facts: Arrays, sums: Arrays) -> Outcome:
        mean, square = sums["powers"][1:] / sums["powers"][0]
        return Outcome({"scales": np.stack([mean, np.sqrt((square - mean**2).clip(1e-9))]) / _POWER_UNITS})


class Score(_Counting):
    """There are no real defects to score on, so each held-out image also gets generated ones."""

    def ask(self, step: Step, facts: Arrays) -> Ask:
        return Ask({"good": grading.BINS, "flawed": grading.BINS})

    def _count(self, model: SharedModel, local: Local) -> Arrays:
        maps, good, flawed = self._maps(model), [], []

        def scores(crops: list[Pixels]) -> list[float]:
            each = maps.of_seen(self.views.perceive(crops)).cpu().numpy()
            return [score_of(heat_of(own, model.facts["scales"])) for own in each]

        for image in local.validation.images:
            if crops := self.views.crops(image, model):
                random = image.own_random()
                good.append(max(scores(crops)))
                flawed += scores([with_flaw(crops[0], random) for _ in range(FLAWS_AN_IMAGE)])
        return {"good": grading.histogram(good), "flawed": grading.histogram(flawed)}

    def absorb(self, step: Step, facts: Arrays, sums: Arrays) -> Outcome:
        good, flawed = sums["good"], sums["flawed"]
        if not good.any():
            raise UserError("No plant holds out a good image, so no threshold can be set. Add images.")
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
