"""Adds the plants' updates. An aggregator owns a step's exchanges, so another can take its place."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fedinspect.federation import fixed_point
from fedinspect.federation.masks import Mask, apply_masks
from fedinspect.federation.messages import Instruction, Reply
from fedinspect.federation.ring import Integers
from fedinspect.federation.uplink import Scale
from fedinspect.server.training.checkpoint import Progress
from fedinspect.server.training.exchange import Broadcast, Exchange
from fedinspect.shared_models.strategies import Updates
from fedinspect.shared_models.task import WEIGHT, Arrays, Ask, Vector


@dataclass(frozen=True)
class Question:
    """What a step asks of whichever plants take part."""

    progress: Progress
    broadcast: Broadcast
    ask: Ask
    quantise: bool
    scores: bool = False
    """Whether the step only scores the model, so that an empty sum will do."""
    plantwise: bool = False
    """The strategy wants each plant's change beside their mean."""

    def instruction(self, exchange: Exchange, roster: str | None = None) -> Instruction:
        return Instruction(
            **exchange.errand,
            token=self.progress.token,
            seed=self.progress.seed,
            position=self.progress.position,
            plants=len(exchange.present),
            model=self.broadcast.hash,
            base=self.broadcast.base,
            counted=sorted(self.progress.counted.values()),
            roster=roster,
        )


@dataclass(frozen=True)
class Aggregate:
    receipts: dict[str, str | None]
    """By plant, for each one that was counted."""
    sums: Arrays
    change: Vector | None
    each: Updates | None = None


NOTHING = Aggregate({}, {}, None)

Aggregator = Callable[[Exchange, Question], Aggregate]


class Total:
    """The running sum. It is in integers, so neither masks nor the order of arrival can change it."""

    def __init__(self, question: Question, plants: int, *, masked: bool = False) -> None:
        self._ask, self._plants, self._masked = question.ask, plants, masked
        reach = question.ask.reach
        self._scale = Scale.public(reach, plants, quantise=question.quantise) if reach else None
        self._statistics = np.zeros(fixed_point.length(question.ask.statistics) + masked, np.int64)
        self._deltas: Integers = (
            np.zeros(self._scale.count, self._scale.ring.dtype) if self._scale else np.zeros(0, np.int8)
        )
        self._receipts: dict[str, str | None] = {}
        self._each: dict[str, tuple[Integers, float]] | None = {} if question.plantwise else None

    def add(self, plant: str, reply: Reply, arrays: Arrays) -> None:
        statistics, deltas = arrays.get("statistics"), self._deltas[:0]
        if statistics is None or statistics.dtype != np.int64 or statistics.shape != self._statistics.shape:
            raise ValueError("the statistics have the wrong shape")
        if scale := self._scale:
            packed = arrays.get("delta")
            if (
                packed is None
                or packed.dtype != np.uint8
                or packed.shape != (scale.ring.packed_size(scale.count),)
            ):
                raise ValueError("the change of the weights has the wrong shape")
            deltas = scale.ring.unpack(packed, scale.count)
        if not self._masked:
            self._require_in_range(statistics, deltas, 1)
        self._statistics += statistics
        self._deltas += deltas
        self._receipts[plant] = reply.receipt
        if self._each is not None and scale and (weight := self._weight_in(statistics)):
            self._each[plant] = deltas, weight

    def _weight_in(self, statistics: Integers) -> float:
        return float(fixed_point.from_fixed(statistics, self._ask.statistics)[WEIGHT][0])

    def _updates(self, scale: Scale) -> Updates | None:
        """In the order of the plants' names, so that the order of arrival changes nothing."""
        if not self._each:
            return None
        plants = sorted(self._each)
        changes, weights = np.empty((len(plants), scale.count), np.float32), np.empty(len(plants))
        for row, plant in enumerate(plants):
            deltas, weights[row] = self._each.pop(plant)
            changes[row] = scale.mean(deltas, weights[row])
        return Updates(plants, changes, weights / weights.sum())

    def unmask(self, masks: Sequence[Mask]) -> None:
        apply_masks([self._statistics, self._deltas], [-mask for mask in masks])
        if scale := self._scale:  # a ring of 4 bits is added up in 8
            self._deltas = scale.ring.unpack(scale.ring.pack(self._deltas), scale.count)

    def _require_in_range(self, statistics: Integers, deltas: Integers, count: int) -> None:
        if _largest(statistics) > count * fixed_point.limit(self._plants):
            raise ValueError("a statistic is out of range")
        if self._scale and not 0 <= self._weight_in(statistics) <= count:
            raise ValueError("its weight is out of range")
        if self._scale and _largest(deltas) > count * self._scale.ring.levels:
            raise ValueError("the change of the weights is out of range")

    def aggregate(self, exchange: Exchange) -> Aggregate:
        """Return the sums and the weighted mean of the changes, unless they cannot be right."""
        statistics, count = self._statistics, len(self._receipts)
        if self._masked:
            statistics, ones = statistics[:-1], statistics[-1]
            try:
                if ones != count:
                    raise ValueError("the masks do not cancel")
                self._require_in_range(statistics, self._deltas, count)
            except ValueError as error:
                exchange.failures |= dict.fromkeys(
                    self._receipts, f"the sum that holds it was refused: {error}"
                )
                return NOTHING
        sums = fixed_point.from_fixed(statistics, self._ask.statistics)
        if self._scale is None:
            return Aggregate(self._receipts, sums, None)
        if sums[WEIGHT][0] == 0:
            exchange.failures |= dict.fromkeys(self._receipts, "it has nothing to train on")
            return NOTHING
        mean = self._scale.mean(self._deltas, sums[WEIGHT][0])
        return Aggregate(self._receipts, sums, mean, self._updates(self._scale))


def _largest(integers: Integers) -> int:
    return max(int(integers.max(initial=0)), -int(integers.min(initial=0)))


def plain_sum(exchange: Exchange, question: Question) -> Aggregate:
    """For a use case that switches masking off: the coordinator sees each plant's update."""
    total = Total(question, len(exchange.present))
    for plant, reply, arrays in exchange.show(question.instruction(exchange), question.broadcast):
        with exchange.refusing(plant):
            total.add(plant, reply, arrays)
    return total.aggregate(exchange)
