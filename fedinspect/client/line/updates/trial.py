"""Runs a candidate on a station's recent parts, and lists the verdicts that it would change."""

import time
from collections.abc import Mapping
from typing import Any

from fedinspect.client.line.history.pictures import input_of
from fedinspect.client.line.home import LineHome
from fedinspect.client.line.station import Station, judged
from fedinspect.shared_models.inspection import Inspector, Verdict

TRIAL_PARTS = 200


def change_to(row: Mapping[str, Any], was: str, would_be: str, reason: str) -> dict[str, Any]:
    """Return an entry of a trial's `changes`, for a stored verdict."""
    return {name: row[name] for name in ("id", "part_id", "label")} | {
        "was": was,
        "would_be": would_be,
        "reason": reason,
    }


def try_out(home: LineHome, station: Station, candidate: Inspector) -> dict[str, Any]:
    rows = home.database.rows(
        "SELECT * FROM (SELECT id, part_id, verdict, label, file, parameters FROM verdicts WHERE station = ? "
        "ORDER BY id DESC LIMIT ?) WHERE verdict != 'error' AND coalesce(file, parameters) IS NOT NULL "
        "LIMIT ?",
        *(station.name, 10 * TRIAL_PARTS, TRIAL_PARTS),
    )
    parts, changes = 0, []
    for row in rows:
        if (content := input_of(home, row)) is None:
            continue
        started = time.monotonic()
        answer = judged(candidate, content, station.settings.threshold)
        parts += 1
        if answer.verdict != row["verdict"]:
            changes.append(change_to(row, row["verdict"], answer.verdict, answer.reason))
        if station.is_busy:  # leave the line most of the processor
            time.sleep(2 * (time.monotonic() - started))
    return {"parts": parts, "changes": changes, "failure": None}


def objection(trial: dict[str, Any]) -> str | None:
    """Return why a release should wait for a person, even where updates are automatic."""
    if trial["failure"]:
        return "it cannot run"
    if any(change["would_be"] == Verdict.ERROR for change in trial["changes"]):
        return "it fails on parts that were judged before"
    return None
