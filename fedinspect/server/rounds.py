"""The one round loop. It knows no task and no transport."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from fedinspect.federation.downlink import apply_change, encode_change, weights_hash
from fedinspect.federation.messages import Instruction
from fedinspect.federation.uplink import Scale
from fedinspect.server.aggregation import Aggregate, Aggregator, weighted_mean
from fedinspect.server.checkpoint import Checkpoint
from fedinspect.server.exchange import Exchange, Oversight
from fedinspect.shared_models.task import Arrays, SharedModel, Step, Task


@dataclass(frozen=True)
class Broadcast:
    """A model, and the short way to it for a plant that holds the one before."""

    model: SharedModel
    hash: str
    base: str | None = None
    change: Arrays = field(default_factory=dict)

    @classmethod
    def of(cls, model: SharedModel) -> "Broadcast":
        return cls(model, weights_hash(model.weights))


@dataclass
class RoundLoop:
    task: Task
    usecase_hash: str
    state: Checkpoint
    file: Path
    oversight: Oversight
    run: int = 0
    aggregator: Aggregator = weighted_mean

    def server_app(self) -> ServerApp:
        """Return the app that takes the run from its checkpoint to its end."""
        app = ServerApp()

        @app.main()
        def _(grid: Grid, _context: Context) -> None:
            plan, broadcast = self.task.plan(), Broadcast.of(self.state.model)
            while not self.state.progress.finished:
                position = self.state.progress.position
                broadcast = self._take(grid, plan[position], broadcast, last=position + 1 == len(plan))

        return app

    def gather(
        self, grid: Grid, step: Step, broadcast: Broadcast, plants: Mapping[str, int]
    ) -> tuple[Aggregate, Mapping[str, str]]:
        """Return the sums of one step, and the reason of each plant that is not in them."""
        progress = self.state.progress
        instruction = Instruction(
            usecase=self.task.usecase.id,
            usecase_hash=self.usecase_hash,
            run=self.run,
            seed=progress.seed,
            phase=step.phase,
            round=step.round,
            plants=len(plants),
            model=broadcast.hash,
            base=broadcast.base,
            counted=sorted(progress.counted.values()),
        )
        ask = self.task.phases[step.phase].ask(step, broadcast.model.facts)
        quantise = self.task.usecase.training.quantise
        scale = Scale.public(ask.reach, len(plants), quantise=quantise) if ask.reach else None
        exchange = Exchange(grid, self.oversight, plants, instruction, broadcast.model, broadcast.change)
        aggregate = self.aggregator(exchange, ask, scale)
        progress.upload_bytes += exchange.upload_bytes
        progress.download_bytes += exchange.download_bytes
        return aggregate, exchange.failures

    def _take(self, grid: Grid, step: Step, broadcast: Broadcast, *, last: bool) -> Broadcast:
        plants = self.oversight.plants()
        started = time.monotonic()
        aggregate, failures = self.gather(grid, step, broadcast, plants)
        if len(aggregate.receipts) < self.oversight.quorum:
            self.oversight.step_failed(step, failures)
            return broadcast

        model, carry = self.state.model, self.state.carry
        outcome = self.task.phases[step.phase].absorb(step, model.facts, aggregate.sums)
        facts, progress = model.facts | outcome.facts, self.state.progress.model_copy(deep=True)
        if aggregate.change is None:
            broadcast = Broadcast(replace(model, facts=facts), broadcast.hash)
        else:
            change, carry = encode_change(
                aggregate.change, carry, quantise=self.task.usecase.training.quantise
            )
            weights = apply_change(model.weights, change)
            broadcast = Broadcast(
                replace(model, weights=weights, facts=facts), weights_hash(weights), broadcast.hash, change
            )
            progress.rounds += 1
            progress.counted |= {plant: receipt for plant, receipt in aggregate.receipts.items() if receipt}

        progress.position += 1
        progress.finished = last or outcome.finished
        progress.seconds += time.monotonic() - started
        if outcome.loss is not None:
            progress.losses.append((progress.rounds, outcome.loss))
        if outcome.metrics:
            progress.metrics = outcome.metrics
            if outcome.metrics.score is not None:
                progress.scores.append((progress.rounds, progress.seconds, outcome.metrics.score))
        state = Checkpoint(progress, broadcast.model, carry)
        state.save(self.file)
        self.state = state
        self.oversight.step_done(step, progress, list(aggregate.receipts), failures)
        return broadcast
