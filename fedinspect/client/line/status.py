"""How the line stands, from its stored state alone."""

import json
import time
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from fedinspect.client.line.home import LineHome
from fedinspect.client.line.lab import escapes_at
from fedinspect.client.line.updates.shelf import name_in
from fedinspect.errors import UserError

_LONGEST_SWAP = 120


def station_status(home: LineHome, name: str) -> dict[str, Any]:
    row, escapes = home.station(name), escapes_at(home, name)
    waiting = (
        "SELECT count(*) FROM verdicts INDEXED BY verdicts_at_lab "
        "WHERE lab IS NOT NULL AND label IS NULL AND station = ?"
    )
    return {
        "name": name,
        "release": name_in(row["serving"]),
        "swapping": row["serving"] != row["current"],
        "previous": name_in(row["previous"]),
        "candidate": name_in(row["candidate"]),
        "trial": json.loads(row["trial"] or "null"),
        "held": row["held"],
        "lab_queue": home.database.run(waiting, name).fetchone()[0],
        "escapes": escapes and asdict(escapes),
        "settings": json.loads(row["settings"]),
    }


def line_status(home: LineHome) -> dict[str, Any]:
    """Return the content of `line status --json`. Times are Unix seconds."""
    return {
        "url": home.database.setting("url"),
        "free_bytes": home.free_bytes(),
        "alarms": home.database.rows("SELECT * FROM alarms ORDER BY since"),
        "stations": [station_status(home, row["name"]) for row in home.stations()],
    }


def _await(home: LineHome, station: str, reached: Callable[[dict[str, Any]], object]) -> dict[str, Any]:
    """Wait for as long as a running service is getting there."""
    while not reached(now := station_status(home, station)) and home.is_running():
        time.sleep(0.1)
    return now


def await_trial(home: LineHome, station: str) -> dict[str, Any]:
    return _await(home, station, lambda now: now["trial"] or not now["candidate"])


def await_swap(home: LineHome, station: str) -> str | None:
    """Return the release that now decides, or None if the service is not running."""

    def swapped(now: dict[str, Any]) -> bool:
        if now["swapping"] and time.monotonic() > ends:
            raise UserError(
                f"The service has not swapped the release at '{station}'; 'line status' says why."
            )
        return not now["swapping"]

    ends = time.monotonic() + _LONGEST_SWAP
    now = _await(home, station, swapped)
    return None if now["swapping"] else str(now["release"])
