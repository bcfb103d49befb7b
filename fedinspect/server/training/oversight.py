"""A real run's decisions: whom to train with, whom to wait for, and when to stop."""

import json
import sqlite3
import threading
import time
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress

from fedinspect.errors import UserError
from fedinspect.federation.flower.link_grid import LinkGrid
from fedinspect.federation.flower.superlink import LinkDownError
from fedinspect.federation.flower.switchboard import Switchboard
from fedinspect.federation.hours import Hours
from fedinspect.federation.messages import Failure, Vote
from fedinspect.progress import log
from fedinspect.server import runs
from fedinspect.server.home import CoordinatorHome
from fedinspect.server.presence import Member, Presence, members, some_of, willing
from fedinspect.server.training.checkpoint import Progress
from fedinspect.server.training.exchange import EXPOSED, Oversight
from fedinspect.shared_models.task import Step

MOST_FAILED_TRIES = 3
"""Of one step. Plants that are merely away do not count: the run waits for them."""
AWAY = "it was away, or outside its hours"
_TICK = 0.1
_LONGEST_LOOK_AHEAD = 600
"""A round is not started if it would end outside the hours, but the shortest window must stay usable."""
_SLOW = 1.0
"""Seconds after which the status names the plants that are still working."""


class RunInterruptedError(Exception):
    """The run was cancelled, or the coordinator is stopping."""


class FleetOversight(Oversight):
    def __init__(
        self,
        home: CoordinatorHome,
        run: runs.Run,
        usecase_hash: str,
        presence: Presence,
        board: Switchboard,
        stopping: threading.Event,
    ) -> None:
        self._home, self._run, self._usecase_hash = home, run, usecase_hash
        self._presence, self._board, self._stopping = presence, board, stopping
        self.grid = LinkGrid(board)
        self.quorum = run.quorum
        self._chosen: dict[str, Member] = {}
        self._absent: dict[str, str] = {}
        self._stuck: tuple[dict[str, int], list[str]] = ({}, [])
        """The plants, with their minimums, that could make no sum; and those of them that were exposed."""
        self.unscored: list[str] = []
        """The plants whose data the last step had to leave out."""
        self._round_seconds = self._next_look = 0.0
        self._failed_tries = 0
        self._shown: object = None

    def _carry_on(self) -> None:
        if self._stopping.is_set() or not runs.is_active(self._home, self._run.id):
            raise RunInterruptedError
        if not self._board.link.is_alive:
            raise LinkDownError("SuperLink has stopped")

    def _members(self) -> list[Member]:
        agreed = members(self._home, self._run.usecase, self._usecase_hash)
        return [member for member in agreed if member.name not in self._run.without]

    def plants(self, only: Collection[str] = ()) -> Mapping[str, int]:
        """Wait for the common hours, for plants that are reconnecting, and for the quorum."""
        waiting_since = time.monotonic()
        while True:
            self._carry_on()
            everyone, now = self._members(), time.time()
            if gone := sorted({*only} - {member.name for member in everyone}):
                raise UserError(
                    f"A step was unmasked and then lost. Repeating it without {', '.join(gone)} would give "
                    "away what they sent, and the run cannot do without it. Start a new run, with --without "
                    "or --seed."
                )
            present = [m for m in everyone if m.confirmed and not self._presence.is_away(m.key)]
            # A model drifts toward those who take part, so all train together if their hours overlap.
            common = Hours.common(member.hours for member in present)
            moments = (now, now + min(self._round_seconds, _LONGEST_LOOK_AHEAD))
            closed = [member.name for member in present if not all(map(member.hours.is_open, moments))]
            alive = [member for member in present if member.name not in closed]
            lines = {
                member.name: line
                for member in alive
                if (line := self._board.lines.get(member.key)) and line.session
            }
            free = [m for m in alive if m.name in lines and not lines[m.name].overdue]
            chosen = {m.name: m for m in willing(m for m in free if not only or m.name in only)}
            ready = {member.name for member in free}
            others = [member.name for member in everyone if member.name not in ready]
            connecting = [member.name for member in alive if member.name not in lines]
            if closed and common.slots:
                waiting_since = time.monotonic()
                self._show("Paused outside training hours.", closed)
            elif missing := sorted({*only} - ready):
                self._show("A step was unmasked and then lost; only the same plants may repeat it.", missing)
            elif len(chosen) < self.quorum:
                self._show(
                    self._too_few(free, len(everyone)) + " Their hours never overlap." * (not common.slots),
                    others,
                )
            elif {name: member.minimum for name, member in chosen.items()} == self._stuck[0]:
                self._show(_too_few_add(chosen[name] for name in self._stuck[1]), others)
            elif connecting and time.monotonic() - waiting_since < self._presence.patience:
                self._show("Waiting for plants to connect.", connecting)
            else:
                self._chosen = chosen
                reasons = (
                    {member.name: AWAY for member in everyone}
                    | dict.fromkeys(lines, "it is still busy with an earlier round")
                    | {m.name: "it was not in the lost sum" if only else Failure.TOO_FEW for m in free}
                )
                self._absent = {name: reason for name, reason in reasons.items() if name not in chosen}
                return {name: lines[name].node for name in sorted(chosen)}
            time.sleep(_TICK)

    def _too_few(self, ready: Collection[Member], contributing: int) -> str:
        if len(ready) < self.quorum:
            return (
                f"Waiting for a quorum: {len(ready)} of {self.quorum} plants are ready; "
                f"{contributing} contribute."
            )
        met = {member.name for member in willing(ready)}
        wishes = _wishes(member for member in ready if member.name not in met)
        return (
            f"Waiting for more plants: {len(ready)} are ready, and {wishes}. A plant sets that with "
            "'client contribute --min-plants'."
        )

    def given_up(self, step: Step, silent: Collection[str], seconds: float) -> Mapping[str, str]:
        """Called for each reply, so it looks at all the plants only now and then."""
        if not silent or time.monotonic() < self._next_look:
            return {}
        self._next_look = time.monotonic() + 2 * _TICK
        self._carry_on()
        if seconds > _SLOW:
            self._show("Plants are working.", sorted(silent))
        still = {member.key: member for member in self._members()}
        nodes = {name: self._board.lines[self._chosen[name].key].node for name in silent}
        reasons, waits = {}, self.grid.waits()
        for name, node in nodes.items():
            member = still.get(self._chosen[name].key)
            if (
                member is None
                or self._presence.is_away(member.key)
                or (not member.hours.is_open(time.time()) and not waits[node].is_taken)
            ):
                reasons[name] = AWAY
            elif waits[node].seconds > self._run.deadline:
                reasons[name] = f"it did not answer within the deadline of {self._run.deadline:g} s"
        self.grid.withdraw({nodes[name] for name in reasons})
        return reasons

    def step_failed(self, step: Step, failures: Mapping[str, str]) -> None:
        reasons = "; ".join(_by_reason(failures))
        log.warning("Run %d: too few plants finished round %d. %s", self._run.id, step.round + 1, reasons)
        if exposed := sorted(plant for plant, reason in failures.items() if reason == EXPOSED):
            answered = (m for m in self._chosen.values() if failures.get(m.name, EXPOSED) == EXPOSED)
            self._stuck = {member.name: member.minimum for member in answered}, exposed
        if set(failures.values()) - {AWAY, EXPOSED}:
            self._failed_tries += 1
            if self._failed_tries >= MOST_FAILED_TRIES:
                raise UserError(
                    f"Round {step.round + 1} missed the quorum of {self.quorum} {MOST_FAILED_TRIES} times. "
                    f"{reasons}."
                )
            self._stopping.wait(self._presence.patience / 6)

    def step_done(
        self, step: Step, progress: Progress, counted: Collection[str], failures: Mapping[str, str]
    ) -> None:
        self._failed_tries, self._shown, self._stuck = 0, None, ({}, [])
        self.unscored = sorted(plant for plant, reason in failures.items() if reason == EXPOSED)
        self._round_seconds = progress.seconds / max(1, progress.rounds)
        if failures:
            log.warning("Run %d, round %d. %s", self._run.id, progress.rounds, _without(failures))
        failures = self._absent | dict(failures)
        note = _without(failures)
        with self._home.database.transaction():
            self._home.database.run(
                """UPDATE runs SET progress = ?, note = ?, waiting_for = '[]'
                   WHERE id = ? AND state = 'running'""",
                progress.model_dump_json(), note, self._run.id,
            )  # fmt: skip
            self._home.audit.record(
                "round",
                run=self._run.id,
                phase=step.phase,
                round=progress.rounds,
                plants=sorted(counted),
                left_out=dict(failures),
            )

    def step_skipped(self, step: Step, progress: Progress) -> None:
        log.warning(
            "Run %d moves past round %d, with the seed %d.", self._run.id, step.round + 1, progress.seed
        )
        self._home.audit.record(
            "skipped", run=self._run.id, phase=step.phase, round=step.round + 1, seed=progress.seed
        )

    def _show(self, note: str, waiting_for: list[str]) -> None:
        if self._shown != (note, waiting_for):
            self._shown = (note, waiting_for)
            show(self._home, self._run.id, note, waiting_for)

    def record_gate(self, votes: Mapping[str, Vote], failures: Mapping[str, str]) -> None:
        with self._home.database.transaction():
            self._home.database.run("UPDATE runs SET votes = ? WHERE id = ?", json.dumps(votes), self._run.id)
            self._home.audit.record(
                "gate", run=self._run.id, votes=votes, left_out=self._absent | dict(failures)
            )


def _wishes(plants: Iterable[Member]) -> str:
    return some_of([f"{member.name} asks for {member.minimum}" for member in plants])


def _too_few_add(exposed: Iterable[Member]) -> str:
    wishes = _wishes(exposed)
    return (
        f"Waiting for more plants with labels, since one that adds nothing hides nobody: {wishes}. "
        "A plant sets that with 'client contribute --min-plants'."
    )


def _without(failures: Mapping[str, str]) -> str:
    return " ".join(f"Without {reason}." for reason in _by_reason(failures))


def _by_reason(failures: Mapping[str, str]) -> list[str]:
    plants: dict[str, list[str]] = {}
    for plant, reason in sorted(failures.items()):
        plants.setdefault(reason, []).append(plant)
    return [f"{some_of(names)}: {reason}" for reason, names in plants.items()]


def show(home: CoordinatorHome, run: int, note: str, waiting_for: Collection[str] = ()) -> None:
    """Put what a run is doing where `server status` finds it, if the disk allows."""
    with suppress(sqlite3.OperationalError):
        query = "UPDATE runs SET note = ?, waiting_for = ? WHERE id = ? AND state = 'running'"
        home.database.run(query, note, json.dumps(list(waiting_for)), run)
