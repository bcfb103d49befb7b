"""The conformity stations of a running line."""

import threading
from collections.abc import Mapping
from functools import partial
from time import monotonic

from fedinspect.client.line.conformity import checks
from fedinspect.client.line.conformity.barcodes import identify, read_codes
from fedinspect.client.line.conformity.checker import Checker
from fedinspect.client.line.history.verdicts import Record
from fedinspect.client.line.home import NotFoundError
from fedinspect.client.line.station import Station, UnavailableError
from fedinspect.client.line.stations import Line
from fedinspect.datasets.images import decode


class Desk:
    def __init__(self, line: Line) -> None:
        self._line, self._home = line, line.home
        self._checkers: dict[str, Checker] = {}
        self._loading = threading.Lock()
        self.names = [name for name, station in line.stations.items() if station.settings.conformity]

    def start(self) -> None:
        """Load the galleries before the first unit comes; one that cannot be read is an alarm."""
        for name in self.names:
            self._line.repeat(partial(self._prepare, name), 10, (name, "source"))
        self._line.repeat(partial(checks.remove_old_checks, self._home, self._line.settings.keep.days), 3600)

    def _prepare(self, name: str) -> None:
        if self._line.stations[name].inspector:
            self.checker(name).refresh()

    def station(self, name: str | None) -> Station:
        """With one conformity station, it need not be named."""
        if not name and len(self.names) == 1:
            name = self.names[0]
        if name not in self.names:
            raise NotFoundError(
                f"Name a station that checks conformity: {', '.join(self.names) or 'there is none'}."
            )
        return self._line.stations[name]

    def checker(self, name: str) -> Checker:
        """Return the one for the release that is now in charge."""
        station = self.station(name)
        inspector, settings = station.inspector, station.settings.conformity
        if inspector is None or settings is None:
            raise UnavailableError(f"The station '{name}' has no approved release.")
        with self._loading:
            if name not in self._checkers or self._checkers[name].inspector is not inspector:
                self._checkers[name] = Checker(
                    inspector, settings, partial(checks.learnt_examples, self._home, name)
                )
            return self._checkers[name]

    def check(self, name: str | None, pictures: Mapping[str, bytes], unit: str = "") -> Record:
        """Return the stored check."""
        station, plumbing, arrived = self.station(name), self._line.plumbing, monotonic()
        with station.admitted():
            checker = self.checker(station.name)
            check = checker.check(pictures, unit)
            with plumbing.writing:
                record = checks.store_check(self._home, station.name, checker.inspector, check, pictures)
        plumbing.meters.count(record | {"via": "check", "lab": None}, monotonic() - arrived, 0)
        for listener in plumbing.listeners:
            listener()
        return record

    def scan(self, name: str | None, unit: str, photo: bytes | None) -> Record:
        """Return a unit's latest check. One that the cameras have not seen, or whose parts list has
        changed since, gets a check in which every part is for the inspector to look at.
        """
        name = self.station(name).name
        codes = read_codes(decode(photo).pixels) if photo and not unit.strip() else [unit]
        wanted = identify(self.checker(name).lists, codes)
        latest = checks.recent_checks(self._home, station=name, unit=wanted.unit, limit=1)
        if latest and checks.parts_list_of(latest[0]).is_like(wanted):
            return latest[0]
        return self.check(name, {}, wanted.unit)
