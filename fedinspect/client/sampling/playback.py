"""Runs parts whose results are known past a policy, which sees only the results that it pays for."""

from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from fedinspect.client.sampling.budget import Policy
from fedinspect.client.sampling.sampler import Choice, LabResult, Sampler, Why
from fedinspect.shared_models.inspection import Inspection

MOST_DELIVERIES = 400
"""Over a long run the lab answers in batches, so that playing it back takes seconds."""


def smart(
    inspections: Sequence[Inspection],
    defective: Sequence[bool],
    policy: Policy,
    *,
    warm_up: int,
    delay: int,
    proven: bool = False,
    seed: int = 0,
    deliveries: int = MOST_DELIVERIES,
) -> Iterator[Choice]:
    """Yield a choice for each part after the warm-up. A result is known once `delay` more parts are made."""
    sampler = Sampler(policy, proven=proven, seed=seed)
    first = range(max(0, warm_up - Sampler.MEMORY), warm_up)
    sampler.learn(LabResult(at, inspections[at], defective[at]) for at in first)
    batch = max(1, round((len(inspections) - warm_up) * policy.budget / deliveries))
    waiting = deque[int]()
    for now in range(warm_up, len(inspections)):
        if len(waiting) >= batch and waiting[batch - 1] + delay < now:
            back = [waiting.popleft() for _ in range(batch)]
            sampler.learn(LabResult(at, inspections[at], defective[at]) for at in back)
        choice = sampler.decide(inspections[now])
        if choice.why:
            waiting.append(now)
        yield choice


def periodic(parts: int, budget: float) -> list[Why | None]:
    earned = np.floor(np.arange(parts + 1) * budget + 1e-9)
    return [Why.PERIODIC if due else None for due in np.diff(earned)]


def at_random(parts: int, budget: float, seed: int) -> list[Why | None]:
    """One part at a random place in each period, once its test is earned."""
    starts = np.flatnonzero(np.array(periodic(parts, budget), bool))
    places = (
        np.random.default_rng([seed, 1]).integers(starts, np.append(starts[1:], parts))
        if len(starts)
        else starts
    )
    drawn = set(places.tolist())
    return [Why.RANDOM if at in drawn else None for at in range(parts)]


def scrap_before_detection(sent: Sequence[Why | None], defective: Sequence[bool], delay: int) -> int:
    """Count the other defective parts made until the lab reports the first; all, if it never does."""
    first = next((at for at, (why, bad) in enumerate(zip(sent, defective, strict=True)) if why and bad), None)
    return sum(defective) if first is None else sum(defective[: first + delay + 1]) - 1
