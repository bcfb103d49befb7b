"""The detector's three phases: a census of the data, training, and scoring."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import repeat

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fedinspect.datasets.image_cache import IMAGES
from fedinspect.datasets.images import pad
from fedinspect.datasets.labelled import Dataset, LabelledImage
from fedinspect.datasets.unlabelled import for_teacher
from fedinspect.shared_models.bit_depth import DEPTH_CENSUS, count_depths, settle_depths
from fedinspect.shared_models.detection import counts, teacher
from fedinspect.shared_models.detection.augment import ZOOM, View, random_view, window_of
from fedinspect.shared_models.detection.boxes import LOWEST_CONFIDENCE, Detections, decode_boxes
from fedinspect.shared_models.detection.canvas import canvas_shapes, choose_canvas, count_sizes
from fedinspect.shared_models.detection.loss import Loss, TaughtLoss
from fedinspect.shared_models.detection.network import Detector
from fedinspect.shared_models.detection.settings import DetectionUseCase
from fedinspect.shared_models.flat_network import FlatNetwork
from fedinspect.shared_models.hardware import fast_precision, prepared
from fedinspect.shared_models.network_task import canvas_of
from fedinspect.shared_models.schedule import SIZE_CENSUS, count_examples, example_order, settle_schedule
from fedinspect.shared_models.task import Arrays, Ask, Contribution, Local, Outcome, Phase, SharedModel, Step
from fedinspect.shared_models.training import Lesson, TrainingPhase

SCARCE = 0.1
"""A plant hardly has a class that is below this share of its mean count of boxes a class."""
SCARCE_WEIGHT = 0.1
"""Such a plant would mostly teach the model that the class does not exist."""
SCORING_PIXELS = 16 * 224 * 224

Network = Callable[[], FlatNetwork[Detector]]


def _has_plenty(dataset: Dataset) -> NDArray[np.bool_]:
    boxes = dataset.class_counts()
    plenty: NDArray[np.bool_] = boxes > SCARCE * boxes.mean()
    return plenty


class Census(Phase):
    """Settles the defaults that follow the data. Plants learn no counts from it."""

    def __init__(self, usecase: DetectionUseCase) -> None:
        self._usecase = usecase

    def ask(self, step: Step, facts: Arrays) -> Ask:
        classes = len(self._usecase.classes)
        return Ask({**SIZE_CENSUS, **DEPTH_CENSUS, **canvas_shapes(classes), "has_plenty": (classes,)})

    def contribute(self, step: Step, model: SharedModel, local: Local) -> Contribution:
        images = local.training.examples
        sizes = count_sizes(images, len(self._usecase.classes)) | count_depths(images)
        return Contribution(count_examples(len(images)) | sizes | {"has_plenty": _has_plenty(local.training)})

    def absorb(self, step: Step, facts: Arrays, sums: Arrays) -> Outcome:
        canvas = self._usecase.image_size or choose_canvas(sums)
        batch = 16 if np.prod(window_of(canvas)) <= 320 * 320 else 8
        settled = {"canvas": np.array(canvas), "well_known": sums["has_plenty"] > 0}
        return Outcome(settled | settle_depths(sums) | settle_schedule(self._usecase.training, sums, batch))


class Train(TrainingPhase[Detector]):
    def __init__(self, usecase: DetectionUseCase, network: Network, teacher_network: Network) -> None:
        super().__init__(usecase.training, network)
        self._usecase, self._flips, self._teacher_network = usecase, usecase.flips(), teacher_network

    def lesson(self, step: Step, model: SharedModel, local: Local) -> Lesson:
        labelled, unlabelled = super().lesson(step, model, local), for_teacher(local.training)
        schedule = self.schedule(model.facts)
        if not unlabelled or (
            "released" not in model.facts and step.round < teacher.BEGINS * schedule.rounds
        ):
            return labelled
        memory = {teacher.MEMORY: teacher.next_teacher(local.memory, model, schedule.rounds)}
        average = replace(model, weights=memory[teacher.MEMORY])
        batches = example_order(len(unlabelled), schedule, step.round, (*local.seed, 2))
        due, threshold = {at: unlabelled[at] for at in batches.ravel()}, self._usecase.pseudo_threshold
        found = _detect(self._teacher_network(), average, list(due.values()), threshold)
        taught = {
            at: teacher.pseudo_labelled(image, boxes, threshold)
            for (at, image), boxes in zip(due.items(), found, strict=True)
        }
        if not any(len(image.classes) for image in taught.values()):
            return replace(labelled, memory=memory)
        random = np.random.default_rng([*local.seed, 3, step.round])
        pseudo = self._taught_losses([[taught[at] for at in batch] for batch in batches], average, random)
        examples = max(labelled.examples, len(unlabelled))
        # A handful of labels does not count for more because many unlabelled images lie beside it.
        share = schedule.weight(labelled.examples) / schedule.weight(examples)
        pairs = zip(labelled.losses if share else repeat(torch.zeros(())), pseudo, strict=False)
        return Lesson(
            examples, (share * known + self._usecase.pseudo_weight * told for known, told in pairs), memory
        )

    def losses(
        self, batches: NDArray[np.int64], model: SharedModel, local: Local, random: np.random.Generator
    ) -> Iterator[Tensor]:
        left_to_others = model.facts["well_known"] & ~_has_plenty(local.training)
        weights = 1 if self._training.textbook else np.where(left_to_others, SCARCE_WEIGHT, 1)
        images = [[local.training.examples[index] for index in batch] for batch in batches]
        yield from map(Loss(self._network(), weights), self._views(images, model, ZOOM, random))

    def _taught_losses(
        self, batches: Sequence[Sequence[LabelledImage]], average: SharedModel, random: np.random.Generator
    ) -> Iterator[Tensor]:
        loss, network = TaughtLoss(self._network()), self._teacher_network()
        network.load(average)
        for views in self._views(batches, average, teacher.ZOOM, random):
            distorted = [teacher.for_student(view, random) for view in views]
            yield loss.given(distorted, teacher.beliefs(network, views) ** teacher.SHARPENING)

    def _views(
        self,
        batches: Sequence[Sequence[LabelledImage]],
        model: SharedModel,
        zooms: tuple[float, float],
        random: np.random.Generator,
    ) -> Iterator[list[View]]:
        canvas = canvas_of(model.facts)

        def views(job: tuple[Sequence[LabelledImage], np.random.Generator]) -> list[View]:
            pairs = zip(job[0], IMAGES.fitted(job[0], canvas), strict=True)
            return [random_view(*pair, window_of(canvas), self._flips, job[1], zooms) for pair in pairs]

        jobs = list(zip(batches, random.spawn(len(batches)), strict=True))
        return prepared(views, jobs, self._network().device)


class Score(Phase):
    def __init__(self, usecase: DetectionUseCase, network: Network) -> None:
        self._usecase = usecase
        self._network = network

    def ask(self, step: Step, facts: Arrays) -> Ask:
        return Ask(counts.count_shapes(len(self._usecase.classes)))

    def contribute(self, step: Step, model: SharedModel, local: Local) -> Contribution:
        images = local.validation.examples
        results = zip(images, self.detect(model, images), strict=True)
        return Contribution(counts.count(results, len(self._usecase.classes)))

    def absorb(self, step: Step, facts: Arrays, sums: Arrays) -> Outcome:
        metrics = counts.metrics(sums, list(self._usecase.classes))
        reached = self._usecase.training.is_reached(metrics.score)
        return Outcome({"thresholds": counts.thresholds(sums)}, metrics=metrics, finished=reached)

    def detect(self, model: SharedModel, images: Sequence[LabelledImage]) -> list[Detections]:
        return _detect(self._network(), model, images, LOWEST_CONFIDENCE)


def _detect(
    network: FlatNetwork[Detector], model: SharedModel, images: Sequence[LabelledImage], lowest: float
) -> list[Detections]:
    canvas = canvas_of(model.facts)
    network.load(model)
    size = max(1, SCORING_PIXELS // (canvas[0] * canvas[1]))
    found = []
    with torch.no_grad(), network.frozen_norms_folded(), fast_precision(network.device):
        for start in range(0, len(images), size):
            group = images[start : start + size]
            pixels = np.stack([pad(fitted, canvas) for fitted in IMAGES.fitted(group, canvas)])
            outputs = network.module(torch.from_numpy(pixels).to(network.device))
            distances, logits = (output.float().cpu().numpy() for output in outputs)
            for index, image in enumerate(group):
                found.append(decode_boxes(distances[index], logits[index], canvas, image.size, lowest))
    return found
