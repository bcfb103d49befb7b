"""One HTML file that compares the policies of a replay."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fedinspect.client.sampling import Sampler, Why, escape_rate
from fedinspect.client.sampling.forest import Forest
from fedinspect.files import write_file
from fedinspect.pages import page_templates
from fedinspect.progress import tracked
from fedinspect.simulation.replay import Replay

_FOLDS = 3
_STAGES = 8
_DELIVERIES = 4 * _STAGES
_MOST_PARTS = 3000
"""After the warm-up, for the learning curves."""
_POINTS = 300

Points = list[tuple[float, float]]


def _average_precision(risks: NDArray[np.float64], defective: NDArray[np.bool_]) -> float:
    ordered, own = np.sort(risks), np.sort(risks[defective])
    found, flagged = (len(among) - np.searchsorted(among, own) for among in (own, ordered))
    return float((found / flagged).mean())


def learning_curves(played: Replay) -> dict[str, Points]:
    """Return each policy's labels and accuracy. Each third of the parts is kept back in turn, to score on."""
    after = np.arange(played.warm_up, min(len(played.seen), played.warm_up + _MOST_PARTS))
    defective = played.recording.defective
    after = after[[played.seen[at].features is not None for at in after.tolist()]]
    warm_up = [at for at in range(played.warm_up) if played.seen[at].features is not None][-Sampler.MEMORY :]
    if min(defective[after].sum(), (~defective[after]).sum()) < _FOLDS:
        return {}
    features = {at: played.seen[at].features for at in (*warm_up, *after)}
    folds = np.argsort(np.argsort(defective[after], kind="stable")) % _FOLDS
    curves: dict[str, list[Points]] = {name: [] for name in played.sent}
    for fold in tracked(range(_FOLDS), "Learning curves", _FOLDS, "fold"):
        made, kept = after[folds != fold], after[folds == fold]
        unseen = np.array([features[at] for at in kept])
        recording = played.recording.only(np.concatenate([np.arange(played.warm_up), made]))
        own = replace(played, recording=recording, deliveries=_DELIVERIES)
        for name, sent in own.sent.items():
            paid, points = made[np.array(sent, bool)], []
            for spent in np.linspace(0, len(paid), _STAGES).round().astype(int):
                known, risks = [*warm_up, *paid[:spent]], np.zeros(len(kept))
                if len(known) >= 4:
                    parts = np.array([features[at] for at in known])
                    forest = Forest.grow(parts, defective[known], np.random.default_rng(fold))[0]
                    risks = forest.rates(unseen)
                points.append((float(spent), _average_precision(risks, defective[kept])))
            curves[name].append(points)
    return {name: [(x, y) for x, y in np.mean(each, axis=0).tolist()] for name, each in curves.items()}


def _thinned(values: NDArray[np.int64]) -> Points:
    """Keep each stretch's peak."""
    starts = np.arange(0, len(values), -(-len(values) // _POINTS))
    ends = np.append(starts[1:], len(values))
    return [(0, 0), *zip(ends.tolist(), np.maximum.reduceat(values, starts).tolist(), strict=True)]


def _unnoticed(sent: Sequence[Why | None], defective: Sequence[bool], delay: int) -> NDArray[np.int64]:
    """Return, at each part, the defective parts made since the lab last reported one."""
    made = np.cumsum(defective)
    reports = np.flatnonzero(np.array(sent, bool) & defective) + delay
    at_report = np.zeros_like(made)
    at_report[reports[reports < len(made)]] = made[reports[reports < len(made)]]
    return np.asarray(made - np.append(0, np.maximum.accumulate(at_report)[:-1]))


def write_report(played: Replay, out: Path) -> Path:
    """Write `report.html` into the folder, and return it."""
    defective, sent = played.defective, {name: np.array(own, bool) for name, own in played.sent.items()}
    passed = [one.verdict == "ok" for one in played.seen[played.warm_up :]]
    each = list(zip(played.choices, defective, passed, strict=True))
    curves = learning_curves(played)
    page = (
        page_templates("fedinspect.simulation")
        .get_template("replay.html")
        .render(
            played=played,
            figures=played.figures(),
            curves=curves,
            most_labels=max((points[-1][0] for points in curves.values()), default=0),
            caught={name: _thinned(np.cumsum(own & defective)) for name, own in sent.items()},
            spent={name: _thinned(np.cumsum(own)) for name, own in sent.items()},
            scrap={
                name: _thinned(_unnoticed(own, defective, played.delay)) for name, own in played.sent.items()
            },
            reasons={why.text: [bad for choice, bad, _ in each if choice.why == why] for why in Why},
            estimate=escape_rate(
                (choice.chance, bad) for choice, bad, ok in each if ok and choice.why == Why.RANDOM
            ),
            true_rate=sum(bad and ok for _, bad, ok in each) / max(1, sum(passed)),
        )
    )
    write_file(out / "report.html", page.encode())
    return out / "report.html"
