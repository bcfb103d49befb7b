"""Looks where each station's releases come from, and takes a new one through its trial."""

import json
import time
from contextlib import suppress
from typing import Any

from fedinspect.client.home import PlantHome
from fedinspect.client.line.home import SERVICE, LineHome
from fedinspect.client.line.station import Station
from fedinspect.client.line.updates import approval
from fedinspect.client.line.updates.shelf import Shelf, key_of, name_in, usecase_at
from fedinspect.client.line.updates.trial import objection, try_out
from fedinspect.client.releases import current_release
from fedinspect.errors import UserError
from fedinspect.progress import log
from fedinspect.shared_models.release import Release

_COPYING_SECONDS = 60
"""For so long, a release that cannot be read may just be on its way."""


def _summary(key: str, trial: dict[str, Any]) -> str:
    return f"{name_in(key)} would change {len(trial['changes'])} of {trial['parts']} recent verdicts"


class Watch:
    def __init__(self, home: LineHome, shelf: Shelf, plant: PlantHome | None, *, automatic: bool) -> None:
        self._home, self._shelf, self._plant, self._automatic = home, shelf, plant, automatic
        self._unreadable_since: dict[str, float] = {}
        self._told: dict[str, str] = {}

    def _newest(self, station: Station) -> Release | None:
        if folder := station.settings.release:
            return Release.open(folder.resolve())
        assert self._plant
        return current_release(self._plant, station.settings.usecase or "")

    def _fits(self, station: Station, release: Release) -> bool:
        ours, theirs = usecase_at(self._home, station.name), release.manifest.usecase
        return all(ours.get(name) == theirs.get(name) for name in ("id", "task"))

    def start(self, station: Station, who: str) -> None:
        """Naming a folder is approving what it holds. What turns up in it later is an update."""
        row, origin = (
            self._home.station(station.name),
            str(station.settings.release or station.settings.usecase),
        )
        if station.settings.usecase:
            if usecase_at(self._home, station.name).get("id") != origin:
                self._home.change_station(station.name, current=None, previous=None, serving=None)
            if origin != row["origin"]:
                self._home.change_station(station.name, origin=origin, offered=None, candidate=None)
            return
        try:
            release = self._newest(station)
        except (UserError, OSError):
            if origin == row["origin"]:  # its share may be away, and the line has a copy
                return
            raise
        if release and (origin != row["origin"] or not self._fits(station, release)):
            key = self._shelf.add(release)
            inspector = self._shelf.inspector(key)  # one that cannot run changes nothing
            with self._home.database.transaction():
                self._home.change_station(station.name, origin=origin, offered=key)
                approval.put_in_charge(self._home, station.name, key, who, "started the release")
            station.take_up(key, inspector)

    def look(self, station: Station) -> str | None:
        """Return any trouble."""
        try:
            self._look_for_a_release(station)
        except (UserError, OSError) as error:
            since = self._unreadable_since.setdefault(station.name, time.monotonic())
            if time.monotonic() - since > _COPYING_SECONDS:
                return f"No update can be read: {error}"
        else:
            self._unreadable_since.pop(station.name, None)
        row = self._home.station(station.name)
        if not row["candidate"]:
            return None
        trial = json.loads(row["trial"]) if row["trial"] else self._trial(station, row["candidate"])
        if not trial["failure"] and self._told.get(station.name) != row["candidate"]:
            self._told[station.name] = row["candidate"]
            waits = not self._automatic or row["held"] or objection(trial)
            ending = f" It waits for 'fedinspect line approve {station.name}'." * bool(waits)
            log.info("At %s, %s.%s", station.name, _summary(row["candidate"], trial), ending)
        if self._automatic and not row["held"] and not objection(trial):
            with suppress(UserError), self._home.database.transaction():
                if not self._home.station(station.name)["held"]:  # nobody rolled back meanwhile
                    approval.approve(self._home, station.name, "automatic updates", name_in(row["candidate"]))
        return trial["failure"] and f"{name_in(row['candidate'])} cannot run: {trial['failure']}"

    def _look_for_a_release(self, station: Station) -> None:
        release, row = self._newest(station), self._home.station(station.name)
        if release and key_of(release) != row["offered"]:
            if row["current"] and not self._fits(station, release):
                raise UserError(f"{release.folder} now holds another use case. Restart to change to it.")
            approval.offer(self._home, station.name, self._shelf.add(release))
            self._shelf.tidy()

    def _trial(self, station: Station, key: str) -> dict[str, Any]:
        try:
            trying = try_out
            if station.settings.conformity:
                from fedinspect.client.line.conformity.trial import try_on_units

                trying = try_on_units
            trial = trying(self._home, station, self._shelf.inspector(key))
        except Exception as error:  # whatever a release does, the one in charge goes on
            trial = {"parts": 0, "changes": [], "failure": str(error) or repr(error)}
        self._home.database.run(
            "UPDATE stations SET trial = ?, held = coalesce(held, ?) WHERE name = ? AND candidate = ?",
            *(json.dumps(trial), objection(trial), station.name, key),
        )
        self._home.record(
            SERVICE, station.name, "tried the release", trial["failure"] or _summary(key, trial)
        )
        return trial
