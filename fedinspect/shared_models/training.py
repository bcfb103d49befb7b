"""The one training loop: a round of AdamW at a plant, and FedAvg's bookkeeping around it."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Generic

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fedinspect.shared_models.flat_network import FlatNetwork, Module
from fedinspect.shared_models.schedule import Schedule, example_order
from fedinspect.shared_models.task import (
    WEIGHT,
    Arrays,
    Ask,
    Contribution,
    Local,
    Outcome,
    Phase,
    Reach,
    SharedModel,
    Step,
)
from fedinspect.usecase import Training

MAX_GRADIENT_NORM = 10.0
WEIGHT_DECAY = 0.01
BETAS = (0.9, 0.99)
LIVE_NORMS = 0.3
"""The share of rounds after which BatchNorm keeps the shared statistics. Plants that each
normalise by their own classes learn features that do not average."""


@dataclass(frozen=True)
class Lesson:
    """What a plant trains on in a round."""

    examples: int
    """Decides how much the plant counts. With none, it does not train."""
    losses: Iterable[Tensor] = ()
    memory: Arrays = field(default_factory=dict)


class TrainingPhase(Phase, Generic[Module]):
    """A task supplies the loss of each batch; the optimiser's state stays at the plant."""

    proximal = True

    def __init__(self, training: Training, network: Callable[[], FlatNetwork[Module]]) -> None:
        self._training = training
        self._network = network

    def schedule(self, facts: Arrays) -> Schedule:
        return Schedule.of(self._training, facts)

    @abstractmethod
    def losses(
        self, batches: NDArray[np.int64], model: SharedModel, local: Local, random: np.random.Generator
    ) -> Iterator[Tensor]:
        """Yield the loss of each row of indices into the training data, when asked for it."""

    def lesson(self, step: Step, model: SharedModel, local: Local) -> Lesson:
        """May use the network; the shared model is loaded into it afterwards."""
        if not (examples := len(local.training.examples)):
            return Lesson(0)
        batches = example_order(examples, self.schedule(model.facts), step.round, local.seed)
        return Lesson(
            examples, self.losses(batches, model, local, np.random.default_rng([*local.seed, 1, step.round]))
        )

    def ask(self, step: Step, facts: Arrays) -> Ask:
        network, schedule = self._network(), self.schedule(facts)
        statistics: dict[str, tuple[int, ...]] = {WEIGHT: (1,), "loss": (1,)}
        if norms_are_live(schedule, step, facts):
            statistics["norm_moments"] = (2, network.norm_channels)
        # Adam moves a weight by about the learning rate a step, whatever the gradient.
        distance = sum(schedule.rates(step.round))
        sizes = [span.stop - span.start for _, span in network.stretches]
        return Ask(statistics, Reach(sizes, [distance * pace for pace, _ in network.stretches]))

    def contribute(self, step: Step, model: SharedModel, local: Local) -> Contribution:
        network, schedule = self._network(), self.schedule(model.facts)
        lesson = self.lesson(step, model, local)
        network.load(model)
        live = norms_are_live(schedule, step, model.facts)
        optimiser = _Optimiser(network, local.memory, self._training.proximal_weight)
        mean_loss = 0.0
        if lesson.examples:
            losses = iter(lesson.losses)
            mean_loss = _descend(network, optimiser, losses, schedule.rates(step.round), live_norms=live)

        weight = schedule.weight(lesson.examples)
        statistics = {WEIGHT: np.array([weight]), "loss": np.array([weight * mean_loss])}
        if live:
            mean, variance = network.norm_facts()["norms"].astype(np.float64)
            statistics["norm_moments"] = weight * np.stack([mean, variance + mean**2])
        moving = len(network.gradient)
        delta = network.vector[:moving].cpu().numpy() - model.weights[:moving]
        return Contribution(statistics, delta, optimiser.memory() | lesson.memory)

    def absorb(self, step: Step, facts: Arrays, sums: Arrays) -> Outcome:
        weight = sums[WEIGHT][0]
        learned = {}
        if "norm_moments" in sums:
            mean, square = sums["norm_moments"] / weight
            learned["norms"] = np.stack([mean, (square - mean**2).clip(0)]).astype(np.float32)
        return Outcome(learned, loss=float(sums["loss"][0] / weight))


def norms_are_live(schedule: Schedule, step: Step, facts: Arrays) -> bool:
    """A model that comes from a release has settled statistics, and keeps them."""
    return schedule.textbook or ("released" not in facts and step.round < LIVE_NORMS * schedule.rounds)


class _Optimiser:
    """AdamW over stretches of the flat vector, with its state as plain arrays."""

    def __init__(self, network: FlatNetwork[Any], memory: Arrays, proximal_weight: float | None) -> None:
        self._weights, self._gradient = network.vector[: len(network.gradient)], network.gradient
        self._anchor = (self._weights.clone(), proximal_weight) if proximal_weight else None
        self._moments = (
            torch.tensor(memory["adam_moments"], device=network.device)
            if memory
            else torch.zeros(2, len(network.gradient), device=network.device)
        )
        self._steps = int(memory["adam_steps"][0]) if memory else 0
        stretches = [(pace, span, network.vector[span]) for pace, span in network.stretches]
        self._adam = torch.optim.AdamW(
            [{"params": [weights], "pace": pace} for pace, _, weights in stretches],
            betas=BETAS,
            weight_decay=WEIGHT_DECAY,
            fused=True,
        )
        for _, span, weights in stretches:
            weights.grad = network.gradient[span]
            self._adam.state[weights] = {
                "step": torch.tensor(float(self._steps), device=network.device),
                "exp_avg": self._moments[0, span],
                "exp_avg_sq": self._moments[1, span],
            }

    def step(self, rate: float) -> None:
        if self._anchor:
            shared, mu = self._anchor
            self._gradient.add_(self._weights - shared, alpha=mu)  # of mu / 2 * |weights - shared| ** 2
        self._gradient.mul_((MAX_GRADIENT_NORM / self._gradient.norm()).clamp(max=1))
        for group in self._adam.param_groups:
            group["lr"] = rate * group["pace"]
        self._adam.step()
        self._steps += 1

    def memory(self) -> Arrays:
        return {"adam_moments": self._moments.cpu().numpy(), "adam_steps": np.array([self._steps])}


def _descend(
    network: FlatNetwork[Any],
    optimiser: _Optimiser,
    losses: Iterator[Tensor],
    rates: list[float],
    *,
    live_norms: bool,
) -> float:
    """Take one step for each rate, and return the mean loss."""
    total = torch.zeros((), device=network.device)
    for norm in network.shared_norms:
        norm.train(live_norms)
    try:
        with network.frozen_norms_folded():
            for taken, rate in enumerate(rates):
                for norm in network.shared_norms:
                    norm.momentum = 1 / (taken + 1)  # the plain mean of this round's batches
                network.gradient.zero_()
                loss = next(losses)
                torch.autograd.backward(loss)
                optimiser.step(rate)
                total += loss.detach()
    finally:
        network.module.eval()
    return float(total) / len(rates)
