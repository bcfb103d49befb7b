"""The one round loop. It knows no task and no transport."""

import secrets
import time
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from fedinspect.federation.downlink import apply_change, encode_change, weights_hash
from fedinspect.federation.messages import MAX_SEED
from fedinspect.server.training.aggregation import Aggregate, Aggregator, Question, plain_sum
from fedinspect.server.training.checkpoint import Checkpoint
from fedinspect.server.training.exchange import Broadcast, Exchange, Oversight
from fedinspect.server.training.masked_sum import MaskedSum
from fedinspect.shared_models.strategies import PlantwiseStrategy, next_change, strategy_of
from fedinspect.shared_models.task import Step, Task


def aggregator_for(*, masked: bool) -> Aggregator:
    return MaskedSum() if masked else plain_sum


@dataclass
class RoundLoop:
    task: Task
    usecase_hash: str
    state: Checkpoint
    file: Path
    oversight: Oversight
    aggregator: Aggregator
    run: int = 0
    _only: Sequence[str] = field(default=(), init=False)
    """The one set of plants that may repeat the step in hand."""

    def __post_init__(self) -> None:
        self._strategy = strategy_of(self.task.usecase)

    def server_app(self) -> ServerApp:
        """Return the app that takes the run from its checkpoint to its end."""
        app = ServerApp()

        @app.main()
        def _(grid: Grid, _context: Context) -> None:
            plan, broadcast = self.task.plan(), Broadcast.of(self.state.model)
            while not self.state.progress.finished:
                broadcast = self._take(grid, plan, broadcast)

        return app

    def exchange(self, grid: Grid, step: Step, plants: Mapping[str, int]) -> Exchange:
        errand = {"usecase": self.task.usecase.id, "usecase_hash": self.usecase_hash, "run": self.run}
        return Exchange(grid, self.oversight, step, plants, errand, self.state.progress)

    def _take(self, grid: Grid, plan: Sequence[Step], broadcast: Broadcast) -> Broadcast:
        position = self.state.progress.position
        step, last = plan[position], position + 1 == len(plan)
        exchange = self.exchange(grid, step, self.oversight.plants(self._only))
        started = time.monotonic()
        ask = self.task.phases[step.phase].ask(step, broadcast.model.facts)
        question = Question(
            self.state.progress,
            broadcast,
            ask,
            self.task.usecase.training.quantise,
            scores=step.phase == plan[-1].phase and not ask.reach,
            plantwise=isinstance(self._strategy, PlantwiseStrategy),
        )
        aggregate = self.aggregator(exchange, question)
        if len(aggregate.receipts) >= self.oversight.quorum:
            broadcast = self._absorb(step, broadcast, aggregate, started, last=last)
            left_out = exchange.held_back | {
                plant: why for plant, why in exchange.failures.items() if plant not in aggregate.receipts
            }
            self.oversight.step_done(step, self.state.progress, list(aggregate.receipts), left_out)
            return broadcast

        self.oversight.step_failed(step, exchange.failures)
        if exchange.summed_with and (ask.reach or (question.scores and not last)):
            self._move_past(step)
        elif exchange.summed_with:
            self._only = exchange.summed_with
        return broadcast

    def _move_past(self, step: Step) -> None:
        """Give up a sum that was unmasked and then lost, and that other plants would have to repeat.

        After a restore, later rounds may have been summed too. A new seed gives them other batches.
        """
        changes = {
            "position": self.state.progress.position + 1,
            "seed": secrets.randbelow(MAX_SEED),
            "token": secrets.token_hex(8),
        }
        self._commit(replace(self.state, progress=self.state.progress.model_copy(update=changes)))
        self.oversight.step_skipped(step, self.state.progress)

    def _commit(self, state: Checkpoint) -> None:
        state.save(self.file)
        self.state, self._only = state, ()

    def _absorb(
        self, step: Step, broadcast: Broadcast, aggregate: Aggregate, started: float, *, last: bool
    ) -> Broadcast:
        model, carry, memory = self.state.model, self.state.carry, deepcopy(self.state.memory)
        outcome = self.task.phases[step.phase].absorb(step, model.facts, aggregate.sums)
        facts, progress = model.facts | outcome.facts, self.state.progress.model_copy()
        if aggregate.change is None:
            broadcast = Broadcast(replace(model, facts=facts), broadcast.hash)
        else:
            wanted = next_change(self._strategy, aggregate.change, aggregate.each, memory)
            change, carry = encode_change(wanted, carry, quantise=self.task.usecase.training.quantise)
            weights = apply_change(model.weights, change)
            broadcast = Broadcast(
                replace(model, weights=weights, facts=facts), weights_hash(weights), broadcast.hash, change
            )
            progress.rounds += 1
            receipts = {plant: receipt for plant, receipt in aggregate.receipts.items() if receipt}
            progress.counted = progress.counted | receipts

        progress.position += 1
        progress.finished = last or outcome.finished
        progress.seconds += time.monotonic() - started
        if outcome.loss is not None:
            progress.losses = [*progress.losses, (progress.rounds, outcome.loss)]
        if outcome.metrics:
            progress.metrics = outcome.metrics
            if outcome.metrics.score is not None:
                progress.scores = [
                    *progress.scores,
                    (progress.rounds, progress.seconds, outcome.metrics.score),
                ]
        self._commit(Checkpoint(progress, broadcast.model, carry, memory))
        return broadcast
