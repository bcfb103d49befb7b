"""A plant's side of a step, the same in simulation and on the network."""

import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from fedinspect.allocator import keep_freed_memory
from fedinspect.client.masker import Masker
from fedinspect.client.memory import RoundMemory
from fedinspect.client.records import DeclinedError, Records
from fedinspect.client.voting import Scorings, score_in_parts, weigh
from fedinspect.datasets.labelled import Dataset
from fedinspect.federation import fixed_point
from fedinspect.federation.downlink import apply_change, weights_hash
from fedinspect.federation.messages import (
    Ballot,
    Failure,
    Instruction,
    Parcel,
    Reply,
    Showing,
    facts_in,
    model_in,
)
from fedinspect.federation.uplink import Scale
from fedinspect.progress import log
from fedinspect.shared_models.task import WEIGHT, Arrays, Local, SharedModel, Task

_CARRY = "carried_error"


class Participant:
    """With a masker, nothing that it has worked out from its data leaves unmasked, except a vote."""

    def __init__(
        self,
        name: str,
        task: Task,
        dataset: Dataset,
        memory_folder: Path,
        masker: Masker | None,
        records: Records,
    ) -> None:
        keep_freed_memory()
        self._name, self._task, self._masker, self._records = name, task, masker, records
        self.plan = task.plan()
        self.training, self.validation = dataset.held_out(task.usecase.training.validation_share)
        self._memory = RoundMemory(memory_folder)
        self._model = SharedModel(np.empty(0, np.float32), {})
        self._hash = ""
        self._candidate: dict[str, Scorings] = {}

    def answer(self, parcel: Parcel) -> Parcel:
        request, arrays = parcel.request(), parcel.arrays()
        try:
            if not isinstance(request, Instruction | Ballot):
                if not self._masker:
                    raise DeclinedError(Failure.REFUSED, "this use case is not masked")
                return self._masker.answer(request, arrays)
            if not self._catch_up(request, arrays):
                return Parcel.of(Reply(status="behind"))
            model = replace(self._model, facts=facts_in(arrays))
            return self._vote(request, model) if isinstance(request, Ballot) else self._step(request, model)
        except FloatingPointError as error:
            declined = DeclinedError(Failure.DIVERGED, str(error))
        except DeclinedError as error:
            declined = error
        log.warning("Plant %s takes no part in a step of '%s': %s.", self._name, request.usecase, declined)
        return Parcel.of(Reply(status="failed", failure=declined.failure, summed_with=declined.summed_with))

    def _catch_up(self, shown: Showing, arrays: Arrays) -> bool:
        """Take over the shared weights, and tell whether they now have the announced hash."""
        if self._hash != shown.model:
            if "weights" in arrays:
                model = model_in(arrays)
            elif self._hash == shown.base:
                model = replace(self._model, weights=apply_change(self._model.weights, arrays))
            else:
                return False
            if not np.isfinite(model.weights).all():
                raise DeclinedError(Failure.MODEL, "the shared model's weights are not finite")
            self._model, self._hash = model, weights_hash(model.weights)
        return self._hash == shown.model

    def _local(self, seed: int, memory: Arrays) -> Local:
        return Local(self.training, self.validation, (seed, zlib.crc32(self._name.encode())), memory)

    def _step(self, instruction: Instruction, model: SharedModel) -> Parcel:
        step = self.plan[instruction.position]
        phase = self._task.phases[step.phase]
        ask = phase.ask(step, model.facts)
        if self._masker:
            rounds = [f"run {instruction.token}, step {instruction.position}"]
            # The seed and the round decide the batches, so another run could ask for the same update.
            rounds += [f"seed {instruction.seed}, round {step.round}"] if ask.reach else []
            self._masker.admit(instruction, model, rounds)
        self._memory.settle(set(instruction.counted))
        memory = self._memory.recall() if ask.reach else {}
        carry = memory.pop(_CARRY, None)
        contribution = phase.contribute(step, model, self._local(instruction.seed, memory))

        update = {
            "statistics": fixed_point.to_fixed(contribution.statistics, ask.statistics, instruction.plants)
        }
        scale, receipt = None, None
        if ask.reach and contribution.delta is not None:
            scale = Scale.public(ask.reach, instruction.plants, quantise=self._task.usecase.training.quantise)
            update["delta"], carry = scale.quantise(
                contribution.delta, contribution.statistics[WEIGHT][0], carry
            )
            receipt = self._memory.propose(contribution.memory | {_CARRY: carry})
        offer, claim = None, None
        if self._masker:
            update, claim = self._masker.mask(update)
            offer = self._masker.offer(instruction.usecase_hash)
        packed = {"delta": scale.ring.pack(update["delta"])} if scale else {}
        return Parcel.of(Reply(status="done", receipt=receipt, offer=offer, claim=claim), update | packed)

    def _vote(self, ballot: Ballot, model: SharedModel) -> Parcel:
        if ballot.candidate and ballot.candidate not in self._candidate:
            raise DeclinedError(Failure.OUT_OF_TURN, "it has not scored the candidate")
        scored = score_in_parts(self._task, model, self._local(0, {}))
        if not ballot.candidate:
            self._candidate = {ballot.model: scored}
            return Parcel.of(Reply(status="done"))
        vote, findings = weigh(self._task, self._candidate.pop(ballot.candidate), scored, ballot.published)
        self._records.voted(ballot.run, vote, findings)
        return Parcel.of(Reply(status="done", vote=vote))
