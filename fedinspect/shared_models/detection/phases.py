"""The detector's three phases: a census of the data, training, and scoring."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import repeat

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from fedinspect.datasets.image_cache import IMAGES
from fedinspect.datasets.images import pad
from fedinspect.datasets.labelled import Dataset, LabelledImage
from fedinspect.datasets.unlabelled import for_teacher
from fedinspect.shared_models.detection import counts, teacher
from fedinspect.shared_models.detection import yolo_library as yolo
from fedinspect.shared_models.detection.augment import View, random_view, window_of
from fedinspect.shared_models.detection.boxes import Detections, decode_boxes
from fedinspect.shared_models.detection.canvas import canvas_shapes, choose_canvas, count_sizes
from fedinspect.shared_models.detection.network import Detector
from fedinspect.shared_models.detection.settings import DetectionUseCase
from fedinspect.shared_models.flat_network import FlatNetwork
from fedinspect.shared_models.hardware import fast_precision, prepared
from fedinspect.shared_models.network_task import canvas_of
from fedinspect.shared_models.schedule import (
    SIZE_CENSUS,
    Schedule,
    count_examples,
    example_order,
    settle_schedule,
)
from fedinspect.shared_models.task import Arrays, Ask, Contribution, Local, Outcome, Phase, SharedModel, Step
from fedinspect.shared_models.training import Lesson, TrainingPhase, norms_are_live

SCARCE = 0.1
"""A plant hardly has a class that is below this share of its mean count of boxes a class."""
SCARCE_WEIGHT = 0.1
"""Such a plant would mostly teach the model that the class does not exist."""
SCORING_PIXELS = 16 * 224 * 224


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
        return Ask({**SIZE_CENSUS, **canvas_shapes(classes), "has_plenty": (classes,)})

    def contribute(self, step: Step, model: SharedModel, local: Local) -> Contribution:
        images = local.training.examples
        sizes = count_sizes(images, len(self._usecase.classes))
        return Contribution(count_examples(len(images)) | sizes | {"has_plenty": _has_plenty(local.training)})

    def absorb(self, step: Step, facts: Arrays, sums: Arrays) -> Outcome:
        canvas = self._usecase.image_size or choose_canvas(sums)
        batch = 16 if np.prod(window_of(canvas)) <= 320 * 320 else 8
        settled = {"canvas": np.array(canvas), "well_known": sums["has_plenty"] > 0}
        return Outcome(settled | settle_schedule(self._usecase.training, sums, batch))


class Train(TrainingPhase[Detector]):
    def __init__(self, usecase: DetectionUseCase, network: Callable[[], FlatNetwork[Detector]]) -> None:
        super().__init__(usecase.training, network)
        self._usecase, self._flips = usecase, usecase.flips()

    def lesson(self, step: Step, model: SharedModel, local: Local) -> Lesson:
        """The teacher begins once the model has settled statistics, and has learnt enough to teach."""
        labelled, unlabelled = super().lesson(step, model, local), for_teacher(local.training)
        schedule = Schedule.of(self._training, model.facts)
        if not unlabelled or norms_are_live(schedule, step, model.facts):
            return labelled
        memory = {teacher.MEMORY: teacher.next_teacher(local.memory, model, schedule.rounds)}
        batches = example_order(len(unlabelled), schedule, step.round, (*local.seed, 2))
        due = {at: unlabelled[at] for at in batches.ravel()}
        found = detect(self._network(), replace(model, weights=memory[teacher.MEMORY]), list(due.values()))
        taught = {
            at: teacher.pseudo_labelled(image, boxes, self._usecase.pseudo_threshold)
            for (at, image), boxes in zip(due.items(), found, strict=True)
        }
        if not any((image.classes >= 0).any() for image in taught.values()):
            return replace(labelled, memory=memory)
        random = np.random.default_rng([*local.seed, 3, step.round])
        pseudo = self._losses(
            [[taught[at] for at in batch] for batch in batches], teacher.student_view, model, 1, random
        )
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
        images = [[local.training.examples[index] for index in batch] for batch in batches]
        return self._losses(images, random_view, model, np.where(left_to_others, SCARCE_WEIGHT, 1), random)

    def _losses(
        self,
        batches: Sequence[Sequence[LabelledImage]],
        view_of: Callable[..., View],
        model: SharedModel,
        class_weights: ArrayLike,
        random: np.random.Generator,
    ) -> Iterator[Tensor]:
        network, canvas = self._network(), canvas_of(model.facts)
        detector, window = network.module, window_of(canvas)
        criterion = yolo.v8DetectionLoss(detector.yolo)
        usual = torch.tensor(class_weights, device=network.device).float()

        def views(job: tuple[Sequence[LabelledImage], np.random.Generator]) -> list[View]:
            pairs = zip(job[0], IMAGES.fitted(job[0], canvas), strict=True)
            return [view_of(*pair, window, self._flips, job[1]) for pair in pairs]

        jobs = list(zip(batches, random.spawn(len(batches)), strict=True))
        for shown in prepared(views, jobs, network.device):
            criterion.class_weights = usual
            if any((view.classes < 0).any() for view in shown):
                doubts = teacher.class_weights(shown, window, len(self._usecase.classes))
                criterion.class_weights = doubts.to(network.device)
            batch = _as_batch([teacher.without_doubts(view) for view in shown])
            with fast_precision(network.device):
                raw = detector.raw(batch["img"].to(network.device))
            raw |= {"boxes": raw["boxes"].float(), "scores": raw["scores"].float()}
            raw["feats"] = [
                torch.empty(0, 0, *level.shape[2:], device=network.device) for level in raw["feats"]
            ]
            yield criterion(raw, batch)[0].sum()


def _as_batch(views: Sequence[View]) -> dict[str, Tensor]:
    """Return views in the form that Ultralytics' loss takes."""
    pixels = np.stack([view.pixels for view in views])
    boxes = np.concatenate([view.boxes for view in views]) / np.tile(pixels.shape[2:0:-1], 2)
    labels = {
        "batch_idx": np.repeat(np.arange(len(views)), [len(view.classes) for view in views]),
        "cls": np.concatenate([view.classes for view in views]),
        "bboxes": np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]]),
    }
    return {"img": torch.from_numpy(pixels)} | {name: torch.tensor(a).float() for name, a in labels.items()}


class Score(Phase):
    def __init__(self, usecase: DetectionUseCase, network: Callable[[], FlatNetwork[Detector]]) -> None:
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
        return detect(self._network(), model, images)


def detect(
    network: FlatNetwork[Detector], model: SharedModel, images: Sequence[LabelledImage]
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
                found.append(decode_boxes(distances[index], logits[index], canvas, image.size))
    return found
