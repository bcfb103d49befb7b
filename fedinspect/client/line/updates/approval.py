"""Which release decides at a station. Any process may change that; the service follows within a moment."""

import json
from typing import Any

from fedinspect.client.line.drift import new_baseline
from fedinspect.client.line.home import SERVICE, LineHome
from fedinspect.client.line.updates.shelf import name_in
from fedinspect.errors import UserError


def put_in_charge(home: LineHome, station: str, key: str, who: str, what: str) -> None:
    with home.database.transaction():
        row = home.station(station)
        home.change_station(station, candidate=None, trial=None, held=None)
        if key != row["current"]:
            home.change_station(station, current=key, previous=row["current"])
            new_baseline(home, station)
            home.record(who, station, what, name_in(key) or "")


def offer(home: LineHome, station: str, key: str) -> None:
    """Make a release the station's candidate, in place of any other."""
    with home.database.transaction():
        candidate = None if key == home.station(station)["current"] else key
        home.change_station(station, offered=key, candidate=candidate, trial=None, held=None)
        if candidate:
            home.record(SERVICE, station, "was offered the release", name_in(key) or "")


def approve(home: LineHome, station: str, who: str, release: str | None = None) -> dict[str, Any]:
    """Let the candidate decide from now on, and return its trial.

    `release` names the one that was looked at, in case another has come since.
    """
    with home.database.transaction():
        row = home.station(station)
        if not row["candidate"]:
            raise UserError(f"No release awaits approval at '{station}'.")
        if release not in (None, name_in(row["candidate"])):
            raise UserError(
                f"The release that awaits approval is now {name_in(row['candidate'])}. Look again."
            )
        if not row["trial"]:
            raise UserError(
                f"{name_in(row['candidate'])} has not had its trial, which the running service does first."
            )
        trial: dict[str, Any] = json.loads(row["trial"])
        if trial["failure"]:
            raise UserError(f"{name_in(row['candidate'])} cannot run: {trial['failure']}")
        put_in_charge(home, station, row["candidate"], who, "approved the release")
        return trial


def roll_back(home: LineHome, station: str, who: str) -> str:
    """Go back to the release before, and return its name. The one left comes back only by approval."""
    with home.database.transaction():
        row = home.station(station)
        if not row["previous"]:
            raise UserError(f"'{station}' has no earlier release to go back to.")
        put_in_charge(home, station, row["previous"], who, "rolled back to the release")
        home.change_station(
            station, previous=None, candidate=row["candidate"] or row["current"], held="after a rollback"
        )
        return name_in(row["previous"]) or ""
