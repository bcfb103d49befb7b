"""A plant's stations, and the upkeep that runs beside them. Opens no port."""

import json
import sqlite3
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from fedinspect.client.home import PlantHome
from fedinspect.client.line.alarms import FAULTS, Alarms, Kind
from fedinspect.client.line.drift import drift_of
from fedinspect.client.line.failures import failures_at
from fedinspect.client.line.history import retention
from fedinspect.client.line.home import LineHome, NotFoundError, local_user
from fedinspect.client.line.settings import LineSettings, StationSettings
from fedinspect.client.line.station import Plumbing, Station
from fedinspect.client.line.status import line_status
from fedinspect.client.line.updates.shelf import Shelf
from fedinspect.client.line.updates.watch import Watch
from fedinspect.errors import UserError
from fedinspect.progress import log


class Line:
    def __init__(self, home: LineHome, settings: LineSettings) -> None:
        self.home, self.settings, self.alarms = home, settings, Alarms(home)
        self.plumbing = Plumbing(home, self.alarms)
        self.stations: dict[str, Station] = {}
        self.stopping = threading.Event()
        self._shelf, self._following = Shelf(home), threading.Lock()
        self._threads: list[threading.Thread] = []
        self._retention, self._plant = retention.Retention(home), None
        if not settings.stations or any(station.usecase for station in settings.stations.values()):
            if not PlantHome.exists(home.folder.parent):
                raise UserError(
                    f"A station with 'usecase' needs a federation, and {home.folder.parent} has joined none. "
                    "Run 'fedinspect client join', or give the station a 'release' folder."
                )
            self._plant = PlantHome.open(home.folder.parent)
        self._watch = Watch(home, self._shelf, self._plant, automatic=settings.updates == "automatic")

        stated = settings.model_dump(mode="json", exclude={"stations", "format"})
        with home.database.transaction():
            home.record_changes(
                local_user(), "", json.loads(home.database.setting("settings") or "{}"), stated
            )
            home.database.set(settings=json.dumps(stated))
            home.database.run("UPDATE stations SET active = 0, serving = NULL")
        self._add_stations()
        self.follow()

    def station(self, name: str | None) -> Station:
        """With one station, it need not be named."""
        stations = self.stations
        if name is None and len(stations) == 1:
            return next(iter(stations.values()))
        if name not in stations:
            raise NotFoundError(f"Name one of the stations: {', '.join(stations) or 'there is none yet'}.")
        return stations[name]

    def status(self) -> dict[str, Any]:
        return line_status(self.home) | {"alarms": self.alarms.standing()}

    def health(self) -> dict[str, Any]:
        """Says no more than anyone on the network may know."""
        kinds = {alarm["kind"] for alarm in self.alarms.standing()}
        return {"healthy": kinds.isdisjoint(FAULTS) and not self.stopping.is_set(), "alarms": sorted(kinds)}

    def _add_stations(self) -> None:
        wanted = self.settings.stations
        if not wanted and self._plant:
            released = [row["usecase"] for row in self._plant.database.rows("SELECT usecase FROM releases")]
            wanted = {name: StationSettings(usecase=name) for name in (*self._plant.agreements(), *released)}
        for name, settings in wanted.items():
            if name in self.stations:
                continue
            with self.home.database.transaction():
                self.home.database.run(
                    "INSERT INTO stations (name) VALUES (?) ON CONFLICT DO UPDATE SET active = 1", name
                )
                before, stated = json.loads(self.home.station(name)["settings"]), settings.public()
                self.home.record_changes(local_user(), name, before, stated)
                self.home.change_station(name, settings=json.dumps(stated))
            station = Station(name, settings, self.plumbing)
            self._watch.start(station, local_user())
            self.stations = self.stations | {name: station}

    def follow(self) -> None:
        """Take up the approvals and labels that have been stored, by this process or another."""
        with self._following:
            for name, station in self.stations.items():
                row, trouble = self.home.station(name), None
                if not row["current"]:
                    trouble = "The station has no release yet. When one has come, 'client approve' starts it."
                elif row["current"] != station.key:
                    try:
                        station.take_up(row["current"], self._shelf.inspector(row["current"]))
                    except UserError as error:
                        trouble = str(error)
                if row["serving"] != station.key:
                    self.home.change_station(name, serving=station.key)
                self.alarms.set(name, "release", trouble)
                if station.lab:
                    station.lab.learn()

    def _look_for_updates(self) -> None:
        self._add_stations()
        for name, station in self.stations.items():
            self.alarms.set(name, "update", self._watch.look(station))

    def check_verdicts(self) -> None:
        """Raise or end the alarms that recent verdicts call for."""
        standing = {(alarm["station"], alarm["kind"]) for alarm in self.alarms.standing()}
        for name in self.stations:
            self.alarms.set(name, "drift", drift_of(self.home, name, alarmed=(name, "drift") in standing))
            if (name, "release") not in standing:
                failures = failures_at(self.home, name, alarmed=(name, "errors") in standing)
                self.alarms.set(name, "errors", failures)

    def _make_room(self) -> None:
        self.alarms.set("", "storage", self._retention.enforce(self.settings.keep))

    def start(self) -> None:
        self._shelf.tidy()
        self.repeat(self.follow, 0.25)
        self.repeat(self._look_for_updates, 1)
        self.repeat(self.check_verdicts, 2)
        self.repeat(self._make_room, 10)
        self.repeat(partial(retention.remove_strays, self.home), 3600)

    def repeat(
        self, job: Callable[[], object], seconds: float, alarm: tuple[str, Kind] = ("", "upkeep")
    ) -> None:
        """Run a job in its own thread until the line stops. While it fails, that is an alarm."""

        def repeating() -> None:
            failed = False
            while not self.stopping.is_set():
                try:
                    job()
                except Exception as error:
                    if not failed and not isinstance(error, UserError | OSError | sqlite3.OperationalError):
                        log.exception("A job of the line failed.")
                    self.alarms.set(*alarm, str(error) or repr(error))
                    failed = True
                else:
                    if failed:
                        self.alarms.set(*alarm, None)
                    failed = False
                self.stopping.wait(max(seconds, failed))

        self._threads.append(threading.Thread(target=repeating, daemon=True))
        self._threads[-1].start()

    def close(self) -> None:
        self.stopping.set()
        deadline = time.monotonic() + 3
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
