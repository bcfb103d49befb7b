"""A plant's side of a step, the same in simulation and on the network."""

import zlib
from dataclasses import dataclass, field, replace

from fedinspect.allocator import keep_freed_memory
from fedinspect.client.training.masker import Masker
from fedinspect.client.training.memory import ModelCopy, RoundMemory
from fedinspect.client.training.records import DeclinedError, Records
from fedinspect.client.training.voting import Scorings, score_in_parts, weigh
from fedinspect.datasets.labelled import Dataset
from fedinspect.federation import fixed_point
from fedinspect.federation.messages import Ballot, Failure, Instruction, Parcel, Reply, facts_in
from fedinspect.federation.uplink import Scale
from fedinspect.progress import log
from fedinspect.shared_models.task import WEIGHT, Arrays, Local, SharedModel, Task

_CARRY = "carried_error"


@dataclass(frozen=True)
class Belongings:
    """All that a plant carries from one message to the next, in training."""

    memory: RoundMemory
    masker: Masker | None
    records: Records
    copy: ModelCopy = field(default_factory=ModelCopy)


class Participant:
    """With a masker, nothing that it has worked out from its data leaves unmasked, except a vote."""

    def __init__(self, name: str, task: Task, dataset: Dataset, belongings: Belongings) -> None:
        keep_freed_memory()
        self._name, self._task, self.belongings = name, task, belongings
        self.plan = task.plan()
        self.training, self.validation = dataset.held_out(task.usecase.training.validation_share)
        self._candidate: dict[str, Scorings] = {}

    def answer(self, parcel: Parcel) -> Parcel:
        request, arrays = parcel.request(), parcel.arrays()
        try:
            if not isinstance(request, Instruction | Ballot):
                if not (masker := self.belongings.masker):
                    raise DeclinedError(Failure.REFUSED, "this use case is not masked")
                return masker.answer(request, arrays)
            if not (shared := self.belongings.copy.catch_up(request, arrays)):
                return Parcel.of(Reply(status="behind"))
            model = replace(shared, facts=facts_in(arrays))
            return self._vote(request, model) if isinstance(request, Ballot) else self._step(request, model)
        except FloatingPointError as error:
            declined = DeclinedError(Failure.DIVERGED, str(error))
        except DeclinedError as error:
            declined = error
        log.warning("Plant %s takes no part in a step of '%s': %s.", self._name, request.usecase, declined)
        return Parcel.of(Reply(status="failed", failure=declined.failure, summed_with=declined.summed_with))

    def _local(self, seed: int, memory: Arrays) -> Local:
        return Local(self.training, self.validation, (seed, zlib.crc32(self._name.encode())), memory)

    def _step(self, instruction: Instruction, model: SharedModel) -> Parcel:
        step, masker, kept = self.plan[instruction.position], self.belongings.masker, self.belongings.memory
        phase = self._task.phases[step.phase]
        ask = phase.ask(step, model.facts)
        if masker:
            rounds = [f"run {instruction.token}, step {instruction.position}"]
            # The seed and the round decide the batches, so another run could ask for the same update.
            rounds += [f"seed {instruction.seed}, round {step.round}"] if ask.reach else []
            masker.admit(instruction, model, rounds)
        kept.settle(set(instruction.counted))
        memory = kept.recall() if ask.reach else {}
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
            receipt = kept.propose(contribution.memory | {_CARRY: carry})
        offer, claim = None, None
        if masker:
            update, claim = masker.mask(update)
            offer = masker.offer(instruction.usecase_hash)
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
        self.belongings.records.voted(ballot.run, vote, findings)
        return Parcel.of(Reply(status="done", vote=vote))
