"""Adds the plants' updates. An aggregator owns a step's exchange, so another can take its place."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fedinspect.federation import fixed_point
from fedinspect.federation.ring import Integers
from fedinspect.federation.uplink import Scale
from fedinspect.server.exchange import Exchange
from fedinspect.shared_models.task import WEIGHT, Arrays, Ask, Vector


@dataclass(frozen=True)
class Aggregate:
    receipts: dict[str, str | None]
    """By plant, for each one that was counted."""
    sums: Arrays
    change: Vector | None


Aggregator = Callable[[Exchange, Ask, Scale | None], Aggregate]


def weighted_mean(exchange: Exchange, ask: Ask, scale: Scale | None) -> Aggregate:
    """FedAvg. The sums are integers, so the order of arrival cannot change the result."""
    statistics = np.zeros(fixed_point.length(ask.statistics), np.int64)
    deltas = np.zeros(scale.count, scale.ring.dtype) if scale else None
    receipts = {}
    for plant, reply, arrays in exchange.updates():
        try:
            own = _checked_statistics(arrays, ask, len(exchange.plants))
            if scale and deltas is not None:
                deltas += _checked_delta(arrays, scale)
        except ValueError as error:
            exchange.failures[plant] = f"its update was refused: {error}"
        else:
            statistics += own
            receipts[plant] = reply.receipt
    sums = fixed_point.from_fixed(statistics, ask.statistics)
    if scale is None or deltas is None:
        return Aggregate(receipts, sums, None)
    if sums[WEIGHT][0] == 0:
        exchange.failures |= dict.fromkeys(receipts, "it has no images to train on")
        return Aggregate({}, sums, None)
    return Aggregate(receipts, sums, scale.mean(deltas, sums[WEIGHT][0]))


def _checked_statistics(arrays: Arrays, ask: Ask, plants: int) -> Integers:
    integers = arrays.get("statistics")
    if (
        integers is None
        or integers.dtype != np.int64
        or integers.shape != (fixed_point.length(ask.statistics),)
    ):
        raise ValueError("the statistics have the wrong shape")
    if max(int(integers.max()), -int(integers.min())) > fixed_point.limit(plants):
        raise ValueError("a statistic is out of range")
    if ask.reach and not 0 <= fixed_point.from_fixed(integers, ask.statistics)[WEIGHT][0] <= 1:
        raise ValueError("its weight is out of range")
    return integers


def _checked_delta(arrays: Arrays, scale: Scale) -> Integers:
    packed = arrays.get("delta")
    if packed is None or packed.dtype != np.uint8 or packed.shape != (scale.ring.packed_size(scale.count),):
        raise ValueError("the change of the weights has the wrong shape")
    integers = scale.ring.unpack(packed, scale.count)
    if max(int(integers.max()), -int(integers.min())) > scale.ring.levels:
        raise ValueError("the change of the weights is out of range")
    return integers
