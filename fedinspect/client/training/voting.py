"""A plant's check of a candidate against the current release, on the data that it holds out."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fedinspect.federation.messages import Vote
from fedinspect.shared_models.task import Figure, Local, Scoring, SharedModel, Task

PARTS = 10
CLEARLY = 2.0
"""Standard errors by which a loss must pass the tolerance for one plant alone to hold a release."""
FITS = 0.65
"""A release fits a plant's data if it reaches this share of its published score there."""

Scorings = Sequence[Scoring]


@dataclass(frozen=True)
class Finding(Figure):
    error: float
    """The standard error of the difference between the two models."""

    def is_worse(self, errors: float = 0) -> bool:
        return not self.current - self.candidate <= self.tolerance + errors * self.error

    def __str__(self) -> str:
        return f"{self.name}: {self.candidate:.3f} against {self.current:.3f}, give or take {self.error:.3f}."


def score_in_parts(task: Task, model: SharedModel, local: Local) -> Scorings:
    """Copies of an image fall in one part, so that the parts are independent."""
    step, held_out = task.plan()[-1], local.validation
    groups = sorted(
        {example.group for example in held_out.examples}, key=lambda group: zlib.crc32(group.encode())
    )
    part_of = {group: place % PARTS for place, group in enumerate(groups)}
    parts = (
        held_out.with_examples(example for example in held_out.examples if part_of[example.group] == part)
        for part in range(min(PARTS, len(groups)))
    )
    return [
        Scoring(
            model.facts,
            task.phases[step.phase].contribute(step, model, replace(local, validation=part)).statistics,
        )
        for part in parts
    ]


def _joined(parts: Scorings) -> Scoring:
    return Scoring(
        parts[0].facts,
        {name: np.sum([part.counts[name] for part in parts], axis=0) for name in parts[0].counts},
    )


def _findings(task: Task, candidate: Scorings, current: Scorings) -> list[Finding]:
    """The error is a jackknife's: how the difference moves when each part in turn is left out."""
    count = len(candidate)
    differences: dict[str, list[float]] = {}
    for out in range(count if count > 1 else 0):
        for figure in task.compare(
            *(_joined([*parts[:out], *parts[out + 1 :]]) for parts in (candidate, current))
        ):
            differences.setdefault(figure.name, []).append(figure.current - figure.candidate)

    def error(figure: Figure) -> float:
        """A figure that rests on one part alone is as uncertain as it is large."""
        each = differences.get(figure.name, [])
        if len(each) < count:
            return abs(figure.current - figure.candidate)
        return float(np.std(each)) * math.sqrt(count - 1)

    figures = task.compare(_joined(candidate), _joined(current)) if count else []
    return [
        Finding(one.name, float(one.candidate), float(one.current), one.tolerance, error(one))
        for one in figures
    ]


def weigh(
    task: Task, candidate: Scorings, current: Scorings, published: float | None
) -> tuple[Vote, list[Finding]]:
    """Return the vote, which leaves the plant, and the findings behind it, which stay."""
    findings = _findings(task, candidate, current)
    if not findings:
        return Vote.ABSTAIN, findings
    if any(finding.is_worse(CLEARLY) for finding in findings):
        return Vote.AGAINST, findings
    if any(finding.is_worse() for finding in findings):
        return Vote.DOUBT, findings
    fits = all(one.current >= FITS * (published or 0) for one in findings if one.name == task.metric)
    return Vote.FOR if fits else Vote.MISFIT, findings
