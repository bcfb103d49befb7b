"""A seam classifier's three phases: a census of the data, training, and scoring."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fedinspect.datasets.flaws import with_flaw
from fedinspect.datasets.image_cache import IMAGES
from fedinspect.datasets.images import Pixels
from fedinspect.datasets.labelled import LabelledImage
from fedinspect.datasets.labels.graded import good_and_defective, is_defective
from fedinspect.shared_models import grading
from fedinspect.shared_models.flat_network import FlatNetwork
from fedinspect.shared_models.hardware import fast_precision
from fedinspect.shared_models.network_task import canvas_of
from fedinspect.shared_models.schedule import SIZE_CENSUS, count_examples, settle_schedule
from fedinspect.shared_models.seam import scans
from fedinspect.shared_models.seam.network import SeamNetwork
from fedinspect.shared_models.seam.settings import CELL, SeamUseCase
from fedinspect.shared_models.task import Arrays, Ask, Contribution, Local, Outcome, Phase, SharedModel, Step
from fedinspect.shared_models.training import TrainingPhase

WINDOW = 192
SMALLEST_FLAW = 1.5
FEWEST_OF_EACH = 10
"""With fewer held-out good or defective scans, the threshold stays at even odds."""
LARGEST_SHIFT = 3.0

Network = Callable[[], FlatNetwork[SeamNetwork]]
Scan = NDArray[np.uint8]


def _prepared(images: Sequence[LabelledImage], usecase: SeamUseCase, facts: Arrays) -> list[Scan]:
    form = (usecase.model, canvas_of(facts))
    return IMAGES.many(images, form, lambda image: scans.prepare(image.picture(), *form))


def _logits(network: FlatNetwork[SeamNetwork], batch: Pixels) -> Tensor:
    with fast_precision(network.device):
        logits: Tensor = network.module(torch.from_numpy(batch).to(network.device))[0]
    return logits


@torch.no_grad()
def _logit_map(network: FlatNetwork[SeamNetwork], scan: Scan) -> NDArray[np.float64]:
    return scans.logit_map(scan, lambda batch: _logits(network, batch).cpu().numpy())


@dataclass(frozen=True)
class Census(Phase):
    usecase: SeamUseCase

    def ask(self, step: Step, facts: Arrays) -> Ask:
        return Ask(SIZE_CENSUS | {"log_heights": (1,)})

    def contribute(self, step: Step, model: SharedModel, local: Local) -> Contribution:
        images = local.training.examples
        return Contribution(count_examples(len(images)) | scans.count_heights(image.size for image in images))

    def absorb(self, step: Step, facts: Arrays, sums: Arrays) -> Outcome:
        schedule = settle_schedule(
            self.usecase.training, sums, 4 if self.usecase.model == "full-length" else 8
        )
        return Outcome(
            schedule | {"canvas": np.array(scans.choose_canvas(self.usecase, sums, sums["examples"][0]))}
        )


def _varied(scan: Scan, random: np.random.Generator) -> Scan:
    """Return one of the paper's four flips."""
    return scan[:: random.choice([1, -1]), :: random.choice([1, -1])]


def _window(scan: Scan, centre: float) -> Scan:
    if scan.shape[1] < WINDOW:
        return np.pad(scan, ((0, 0), (0, WINDOW - scan.shape[1])), "reflect")
    start = int(np.clip(centre - WINDOW / 2, 0, scan.shape[1] - WINDOW))
    return scan[:, start : start + WINDOW]


class Train(TrainingPhase[SeamNetwork]):
    """Defective scans are drawn as often as good ones, however rare they are.

    The full-length model learns from each scan's most suspicious window, so the cost of a gradient
    does not grow with the length. Generated flaws show it from the start where to look, and give a
    plant with no defective scan something to tell apart.
    """

    def __init__(self, usecase: SeamUseCase, network: Network) -> None:
        super().__init__(usecase.training, network)
        self._usecase = usecase

    def losses(
        self, batches: NDArray[np.int64], model: SharedModel, local: Local, random: np.random.Generator
    ) -> Iterator[Tensor]:
        network, facts = self._network(), model.facts
        good, defective = good_and_defective(local.training)
        lots = [[local.training.examples[at] for at in batch] for batch in batches]
        if 0 < len(defective) < len(good) and not self._usecase.training.textbook:
            swapped = random.random(batches.shape) < (len(good) - len(defective)) / (2 * len(good))
            stand_ins = random.choice(len(defective), batches.shape)
            for lot, at in np.argwhere(swapped):
                lots[lot][at] = defective[stand_ins[lot, at]]
        for images in lots:
            views = [_varied(scan, random) for scan in _prepared(images, self._usecase, facts)]
            labels = list(map(is_defective, images))
            if self._usecase.model == "full-length":
                views = [self._most_suspicious(view, random) for view in views]
                sound = [good[at] for at in random.choice(len(good), len(images))] if good else []
                for index, scan in enumerate(_prepared(sound, self._usecase, facts)):
                    window = _window(_varied(scan, random), random.uniform(0, scan.shape[1]))
                    if flawed := bool(index % 2):
                        window = with_flaw(scans.as_batch([window])[0], random, SMALLEST_FLAW)[..., 0]
                    views.append(window)
                    labels.append(flawed)
            cells = _logits(network, scans.as_batch(views)).flatten(1)
            logits = cells.topk(min(scans.STRONGEST_CELLS, cells.shape[1])).values.mean(1)
            yield torch.nn.functional.binary_cross_entropy_with_logits(
                logits, torch.tensor(labels, device=network.device).float()
            )

    def _most_suspicious(self, scan: Scan, random: np.random.Generator) -> Scan:
        column = _logit_map(self._network(), scan).max(axis=0).argmax()
        return _window(scan, (column + 0.5) * CELL + random.uniform(-0.2, 0.2) * WINDOW)


@dataclass(frozen=True)
class Score(Phase):
    usecase: SeamUseCase
    network: Network

    def ask(self, step: Step, facts: Arrays) -> Ask:
        return Ask({"good": grading.BINS, "defective": grading.BINS})

    def contribute(self, step: Step, model: SharedModel, local: Local) -> Contribution:
        network, logits = self.network(), (list[float](), list[float]())
        network.load(model)
        with network.frozen_norms_folded():
            for image in local.validation.examples:
                (scan,) = _prepared([image], self.usecase, model.facts)
                logits[is_defective(image)].append(scans.logit_of(_logit_map(network, scan)))
        return Contribution({"good": grading.histogram(logits[0]), "defective": grading.histogram(logits[1])})

    def absorb(self, step: Step, facts: Arrays, sums: Arrays) -> Outcome:
        good, defective = sums["good"], sums["defective"]
        threshold = 0.0
        if min(good.sum(), defective.sum()) >= FEWEST_OF_EACH:
            mistakes = defective.cumsum() / defective.sum() + 1 - good.cumsum() / good.sum()
            best = np.flatnonzero(mistakes <= mistakes.min() + 1e-9)
            threshold = float(np.clip(grading.EDGES[best[len(best) // 2]], -LARGEST_SHIFT, LARGEST_SHIFT))
        passed = 1 + int(grading.EDGES.searchsorted(threshold))
        metrics = grading.metrics_of(good, defective, passed, passed)
        finished = self.usecase.training.is_reached(metrics.score)
        return Outcome({"threshold": np.array([threshold])}, metrics=metrics, finished=finished)
