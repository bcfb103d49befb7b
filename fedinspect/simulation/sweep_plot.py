"""A sweep's picture: for each split, the final scores and the learning curves, with their spread."""

import io
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fedinspect.simulation.results import Results

_TALLEST = 200
"""In inches. Matplotlib draws at most 65,535 pixels."""


def plot(runs: Mapping[tuple[str, str], Sequence[Results]], measure: str) -> bytes:
    """Return a PNG. The keys are a split and a strategy."""
    splits, strategies = (list(dict.fromkeys(names)) for names in zip(*runs, strict=True))
    height = min(_TALLEST, 0.5 + len(splits) * max(2.4, 0.8 + 0.35 * len(strategies)))
    figure = Figure(figsize=(10, height), dpi=110, layout="constrained")
    rows = figure.subplots(len(splits), 2, sharex="col", squeeze=False)
    for split, (final, learning) in zip(splits, rows, strict=True):
        for place, strategy in enumerate(strategies):
            _draw_scores(final, place, runs[split, strategy])
            _draw_curve(learning, place, runs[split, strategy])
        final.set_yticks(range(len(strategies)), strategies)
        for place, label in enumerate(final.get_yticklabels()):
            label.set_color(f"C{place}")
        final.set_ylim(len(strategies) - 0.5, -0.5)
        final.set_title(f"{split}: each seed, mean ± sd", loc="left")
        learning.set_title(f"{split}: held-out score, mean ± sd", loc="left")
        learning.xaxis.set_major_locator(MaxNLocator(integer=True))
        if learning is not rows[0][1]:
            learning.sharey(rows[0][1])
        for axes in (final, learning):
            axes.grid(color="#e1e6ec")
            axes.spines[["top", "right"]].set_visible(False)
    rows[0][1].autoscale()
    rows[-1][0].set_xlabel(measure, parse_math=False)
    rows[-1][1].set_xlabel("round")
    figure.savefig(picture := io.BytesIO(), format="png")
    return picture.getvalue()


def _spread(scores: Sequence[float]) -> float:
    return float(np.std(scores, ddof=1)) if len(scores) > 1 else 0


def _draw_scores(axes: Axes, place: int, runs: Sequence[Results]) -> None:
    if scores := [run.federated for run in runs if run.federated is not None]:
        axes.plot(scores, [place + 0.22] * len(scores), "o", color=f"C{place}", alpha=0.45, markersize=4)
        axes.errorbar(np.mean(scores), place, xerr=_spread(scores), fmt="s", color=f"C{place}", capsize=4)


def _draw_curve(axes: Axes, place: int, runs: Sequence[Results]) -> None:
    by_round = defaultdict(list)
    for run in runs:
        for round_, score in run.curve:
            by_round[round_].append(score)
    if rounds := sorted(by_round):
        mean, spread = (np.array([of(by_round[one]) for one in rounds]) for of in (np.mean, _spread))
        axes.plot(rounds, mean, ".-", color=f"C{place}")
        axes.fill_between(rounds, mean - spread, mean + spread, color=f"C{place}", alpha=0.15, linewidth=0)
