"""Notices when a station's scores are no longer like those that its release began with."""

import json

import numpy as np
from numpy.typing import NDArray

from fedinspect.client.line.history.verdicts import last_id
from fedinspect.client.line.home import LineHome

BASELINE_PARTS, RECENT_PARTS = 200, 100
_WIDEST_GAP = 0.33
"""Between the two distributions (Kolmogorov-Smirnov). Chance exceeds it about once in a million."""
_MOST_HIGH = 0.3
"""The share of recent scores above the baseline's 95th percentile."""

Scores = NDArray[np.float64]


def drift_between(baseline: Scores, recent: Scores, *, strictness: float = 1) -> str | None:
    baseline, recent, both = np.sort(baseline), np.sort(recent), np.concatenate([baseline, recent])
    shares = [np.searchsorted(side, both, side="right") / len(side) for side in (baseline, recent)]
    high = (recent > np.quantile(baseline, 0.95)).mean()
    if strictness * np.abs(shares[0] - shares[1]).max() <= _WIDEST_GAP and strictness * high <= _MOST_HIGH:
        return None
    return (
        f"Scores have drifted: the last {len(recent)} parts average {recent.mean():.3g}, against "
        f"{baseline.mean():.3g} at first. Check the light, the camera and the material."
    )


def drift_of(home: LineHome, station: str, *, alarmed: bool) -> str | None:
    """An alarm ends only well inside the limits, so that it does not flicker."""

    def scores(order: str, count: int) -> list[tuple[int, float]]:
        query = (
            "SELECT id, score FROM verdicts INDEXED BY verdicts_by_verdict WHERE station = ? "  # noqa: S608
            "AND verdict IN ('ok', 'nok', 'unsure') "
            f"AND id > ? AND score IS NOT NULL ORDER BY id {order} LIMIT ?"
        )
        return [tuple(found) for found in home.database.run(query, station, row["baseline_from"], count)]

    row = home.station(station)
    if not row["baseline"]:
        if len(first := scores("ASC", BASELINE_PARTS)) == BASELINE_PARTS:
            home.database.run(
                "UPDATE stations SET baseline = ?, baseline_from = ? WHERE name = ? AND baseline_from = ?",
                *(json.dumps([score for _, score in first]), first[-1][0], station, row["baseline_from"]),
            )
        return None
    if len(recent := scores("DESC", RECENT_PARTS)) < RECENT_PARTS:
        return None
    baseline = np.array(json.loads(row["baseline"]))
    return drift_between(baseline, np.array(recent)[:, 1], strictness=1.5 if alarmed else 1)


def new_baseline(home: LineHome, station: str) -> None:
    home.change_station(station, baseline=None, baseline_from=last_id(home))


def accept_drift(home: LineHome, station: str, who: str) -> None:
    """Take the parts that come next as the new normal."""
    with home.database.transaction():
        new_baseline(home, home.station(station)["name"])
        home.record(who, station, "accepted the drift")
