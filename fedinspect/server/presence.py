"""What plants last said of themselves: what they contribute to, and when they may train."""

import sqlite3
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from fedinspect.federation.documents import CheckIn
from fedinspect.federation.hours import Hours
from fedinspect.federation.roster import MIN_PLANTS
from fedinspect.server.home import CoordinatorHome

MOST_NAMED = 8


@dataclass(frozen=True)
class Member:
    name: str
    key: str
    hours: Hours
    confirmed: bool
    last_seen: float
    minimum: int
    """The fewest plants in a sum that holds it."""


def members(home: CoordinatorHome, usecase: str, usecase_hash: str) -> list[Member]:
    """Return the plants that have agreed to just this version of the use case."""
    rows = home.database.rows(
        """SELECT name, key, state, last_seen,
           json_extract(check_in, '$.hours') AS hours, json_extract(check_in, ?) AS minimum FROM plants
           WHERE state != 'revoked' AND json_extract(check_in, ?) = ? ORDER BY name""",
        f'$.minimums."{usecase}"',
        f'$.contributions."{usecase}"',
        usecase_hash,
    )
    return [
        Member(
            row["name"],
            row["key"],
            Hours(int(row["hours"], 16)),
            row["state"] == "enrolled",
            row["last_seen"] or 0,
            row["minimum"] or MIN_PLANTS,
        )
        for row in rows
    ]


def some_of(plants: Sequence[str]) -> str:
    """Name plants within one line, however many there are."""
    more = len(plants) - MOST_NAMED
    return ", ".join(plants[:MOST_NAMED]) + f" and {more} more" * (more > 0)


def willing(plants: Iterable[Member]) -> list[Member]:
    """Return the most of these that can be in one sum, with each one's minimum met."""
    ordered = sorted(plants, key=lambda member: member.minimum)
    while ordered and ordered[-1].minimum > len(ordered):
        ordered.pop()
    return ordered


class Presence:
    """Who is alive. A plant checks in from a thread of its own, so a long round does not silence it."""

    def __init__(self, home: CoordinatorHome, patience: float) -> None:
        self._home = home
        self.patience = patience
        """Seconds of silence after which a plant counts as away."""
        self._started = time.monotonic()
        self._heard: dict[str, float] = {}

    def hear(self, key: str) -> None:
        self._heard[key] = time.monotonic()

    def check_in(self, key: str, said: CheckIn) -> None:
        if said.running:
            self.hear(key)
        with suppress(sqlite3.OperationalError):  # with the disk full, plants are still there
            self._home.database.run(
                "UPDATE plants SET check_in = ?, last_seen = coalesce(?, last_seen) WHERE key = ?",
                said.model_dump_json(),
                time.time() if said.running else None,
                key,
            )

    def is_away(self, key: str) -> bool:
        """After a restart of the coordinator, every plant first gets time to find it again."""
        return time.monotonic() - self._heard.get(key, self._started) > self.patience
