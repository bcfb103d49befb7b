"""Sees one run through: its rounds, the gate and the release, whatever breaks on the way."""

import sqlite3
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from fedinspect.errors import UserError
from fedinspect.federation.flower.envelopes import empty_context
from fedinspect.federation.flower.superlink import LinkDownError
from fedinspect.federation.flower.switchboard import Switchboard
from fedinspect.progress import log
from fedinspect.server import registry, runs, usecases
from fedinspect.server.home import CoordinatorHome
from fedinspect.server.presence import Presence, some_of
from fedinspect.server.training.checkpoint import Checkpoint
from fedinspect.server.training.gate import collect_votes, objection
from fedinspect.server.training.oversight import FleetOversight, RunInterruptedError, show
from fedinspect.server.training.rounds import RoundLoop, aggregator_for
from fedinspect.shared_models.publishing import History, assemble_release
from fedinspect.shared_models.release import Metrics
from fedinspect.shared_models.tasks import make_task


def _caveat(metrics: Metrics, held_back: list[str]) -> str:
    if not held_back:
        return metrics.caveat
    loss = "It has no score, and default thresholds" if metrics.score is None else "Its scores are incomplete"
    return (
        f"{loss}: too few plants hold out any data for the minimum of {some_of(held_back)}. "
        "Train again once the others have more labelled data, or these a lower --min-plants."
    )


@dataclass(frozen=True)
class Conductor:
    home: CoordinatorHome
    run: runs.Run
    presence: Presence
    board: Callable[[], Switchboard]
    stopping: threading.Event

    def conduct(self) -> None:
        """Return when the run has ended, or should be taken up again from its checkpoint."""
        try:
            try:
                self._train_and_release()
            except (UserError, FloatingPointError) as error:
                self._fail(str(error))
            except (RunInterruptedError, LinkDownError, OSError, sqlite3.OperationalError):
                raise
            except Exception as error:
                log.exception("Run %d met an error.", self.run.id)
                self._fail(f"The coordinator met an error ({type(error).__name__}); its log has the details.")
        except RunInterruptedError:
            pass
        except LinkDownError as error:
            show(self.home, self.run.id, f"{error}; the round will be repeated.")
        except (OSError, sqlite3.OperationalError) as error:
            note = f"The coordinator cannot write to its disk ({error}); the round will be repeated."
            log.error("Run %d: %s", self.run.id, note)
            show(self.home, self.run.id, note)
            self.stopping.wait(self.presence.patience / 2)

    def _fail(self, reason: str) -> None:
        log.error("Run %d failed. %s", self.run.id, reason)
        runs.end(self.home, self.run.id, "failed", reason)

    def _train_and_release(self) -> None:
        home, run = self.home, self.run
        usecase, usecase_hash = usecases.stored(home, run.usecase)
        file = home.checkpoint_file(run.id)
        if not file.exists():
            raise UserError("Its checkpoint is missing. Start a new run.")
        oversight = FleetOversight(home, run, usecase_hash, self.presence, self.board(), self.stopping)
        aggregator = aggregator_for(masked=usecase.masking)
        loop = RoundLoop(
            make_task(usecase), usecase_hash, Checkpoint.load(file), file, oversight, aggregator, run.id
        )
        try:
            loop.server_app()(oversight.grid, empty_context(oversight.grid.run.run_id, 0))
            while not self._release(loop, oversight):
                pass
        finally:
            with suppress(LinkDownError):
                oversight.grid.withdraw()

    def _release(self, loop: RoundLoop, oversight: FleetOversight) -> bool:
        """Return False if the operator rolled back meanwhile, so that the gate must judge again."""
        home, run, progress = self.home, self.run, loop.state.progress
        current = registry.current(home, run.usecase)
        held_because = None
        if current:
            released, published = loop.task.model_of(current), current.manifest.metrics.score
            votes, failures = collect_votes(loop, oversight.grid, released, published)
            oversight.record_gate(votes, failures)
            held_because = objection(votes)
        show(home, run.id, "Writing the release.")
        version = registry.next_version(home, run.usecase)
        history = History(
            progress.origin, progress.rounds, len(progress.counted), progress.metrics, version, run.parent
        )
        manifest, parts = assemble_release(loop.task, loop.state.model, history)
        release = registry.write_candidate(home, manifest, parts, signed=not held_because)
        note = f"{release.name} is held: {held_because}." if held_because else f"Released {release.name}."
        note = f"{note} {_caveat(progress.metrics, oversight.unscored)}".strip()
        with home.database.transaction():
            if registry.current(home, run.usecase) != current:
                return False
            if not runs.end(home, run.id, "held" if held_because else "released", note):
                raise RunInterruptedError
            registry.enter(home, release, run.id, held_because)
        log.info("Run %d: %s", run.id, note)
        home.drop_checkpoints(run.usecase)
        return True
