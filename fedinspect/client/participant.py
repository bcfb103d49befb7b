"""A plant's side of a step, the same in simulation and on the network."""

import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from fedinspect.allocator import keep_freed_memory
from fedinspect.client.memory import RoundMemory
from fedinspect.datasets.labelled import Dataset
from fedinspect.federation import fixed_point
from fedinspect.federation.downlink import apply_change, weights_hash
from fedinspect.federation.messages import Failure, Instruction, Parcel, Reply, facts_in, model_in
from fedinspect.federation.uplink import Scale
from fedinspect.shared_models.task import WEIGHT, Arrays, Local, SharedModel, Step, Task

_CARRY = "carried_error"


class Participant:
    def __init__(self, name: str, task: Task, dataset: Dataset, memory_folder: Path) -> None:
        keep_freed_memory()
        self._name_seed = zlib.crc32(name.encode())
        self._task = task
        self.training, self.validation = dataset.held_out(task.usecase.training.validation_share)
        self._memory = RoundMemory(memory_folder)
        self._model = SharedModel(np.empty(0, np.float32), {})
        self._hash = ""

    def answer(self, parcel: Parcel) -> Parcel:
        instruction, arrays = Instruction.model_validate_json(parcel.header), parcel.arrays()
        if not self._catch_up(instruction, arrays):
            return Parcel.of(Reply(status="behind"))
        self._memory.settle(set(instruction.counted))
        try:
            return self._contribute(instruction, replace(self._model, facts=facts_in(arrays)))
        except FloatingPointError:
            return Parcel.of(Reply(status="failed", failure=Failure.DIVERGED))

    def _catch_up(self, instruction: Instruction, arrays: Arrays) -> bool:
        """Take over the shared weights, and tell whether they now have the announced hash."""
        if self._hash != instruction.model:
            if "weights" in arrays:
                self._model = model_in(arrays)
            elif self._hash == instruction.base:
                self._model = replace(self._model, weights=apply_change(self._model.weights, arrays))
            else:
                return False
            self._hash = weights_hash(self._model.weights)
        return self._hash == instruction.model

    def _contribute(self, instruction: Instruction, model: SharedModel) -> Parcel:
        step, phase = (Step(instruction.phase, instruction.round), self._task.phases[instruction.phase])
        ask = phase.ask(step, model.facts)
        memory = self._memory.recall() if ask.reach else {}
        carry = memory.pop(_CARRY, None)
        local = Local(self.training, self.validation, (instruction.seed, self._name_seed), memory)
        contribution = phase.contribute(step, model, local)

        update: Arrays = {
            "statistics": fixed_point.to_fixed(contribution.statistics, ask.statistics, instruction.plants)
        }
        if ask.reach is None or contribution.delta is None:
            return Parcel.of(Reply(status="done"), update)
        scale = Scale.public(ask.reach, instruction.plants, quantise=self._task.usecase.training.quantise)
        integers, carry = scale.quantise(contribution.delta, contribution.statistics[WEIGHT][0], carry)
        receipt = self._memory.propose(contribution.memory | {_CARRY: carry})
        return Parcel.of(Reply(status="done", receipt=receipt), update | {"delta": scale.ring.pack(integers)})
