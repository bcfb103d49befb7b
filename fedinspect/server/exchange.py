"""One step's traffic: the instruction out to every plant, and their replies back."""

import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from flwr.app import RecordDict
from flwr.serverapp import Grid

from fedinspect.federation.flower.envelopes import address, enclose, parcel_in
from fedinspect.federation.messages import Failure, Instruction, Parcel, Reply, fact_arrays, full_copy
from fedinspect.server.checkpoint import Progress
from fedinspect.shared_models.task import Arrays, SharedModel, Step

_MOST_RESENDS = 3


class Oversight(ABC):
    """The decisions of a run that differ between a simulation and a real federation."""

    quorum: int

    @abstractmethod
    def plants(self) -> Mapping[str, int]:
        """Return the plants for the next step, with their node ids, once there are enough."""

    @abstractmethod
    def given_up(self, step: Step, silent: Collection[str], seconds: float) -> Mapping[str, str]:
        """Return those of the silent plants that are no longer waited for, and why."""

    @abstractmethod
    def step_failed(self, step: Step, failures: Mapping[str, str]) -> None:
        """Raise to stop the run, or return to have the step tried again."""

    @abstractmethod
    def step_done(
        self, step: Step, progress: Progress, counted: Collection[str], failures: Mapping[str, str]
    ) -> None: ...


@dataclass
class Exchange:
    grid: Grid
    oversight: Oversight
    plants: Mapping[str, int]
    instruction: Instruction
    model: SharedModel
    change: Arrays
    """From the instruction's base to the model; may be empty."""
    failures: dict[str, str] = field(default_factory=dict)
    upload_bytes: int = 0
    download_bytes: int = 0

    def updates(self) -> Iterator[tuple[str, Reply, Arrays]]:
        """Yield each plant's update as it arrives, and note why the others sent none."""
        started = time.monotonic()
        step = Step(self.instruction.phase, self.instruction.round)
        brief = Parcel.of(self.instruction, fact_arrays(self.model) | self.change)
        content = enclose(brief), len(brief)
        waiting = self._send(*content, self.plants)
        caught_up: set[str] = set()
        resends: Counter[str] = Counter()
        while waiting:
            for message in self.grid.pull_messages(list(waiting)):
                plant = waiting.pop(message.metadata.reply_to_message_id)
                if message.has_error():
                    resends[plant] += 1
                    if resends[plant] > _MOST_RESENDS:
                        self.failures[plant] = "its connection keeps breaking"
                    else:
                        caught_up.discard(plant)
                        waiting |= self._send(*content, [plant])
                    continue
                try:
                    parcel = parcel_in(message)
                    self.upload_bytes += len(parcel)
                    reply, arrays = Reply.model_validate_json(parcel.header), parcel.arrays()
                except ValueError:
                    self.failures[plant] = "its reply is malformed"
                    continue
                if reply.status == "done":
                    yield plant, reply, arrays
                elif reply.status == "behind" and plant not in caught_up:
                    caught_up.add(plant)
                    waiting |= self._send(*self._full_copy, [plant])
                else:
                    self.failures[plant] = reply.failure or Failure.OTHER
            seconds = time.monotonic() - started
            self.failures |= self.oversight.given_up(step, list(waiting.values()), seconds)
            waiting = {message: plant for message, plant in waiting.items() if plant not in self.failures}

    @cached_property
    def _full_copy(self) -> tuple[RecordDict, int]:
        parcel = Parcel.of(self.instruction, full_copy(self.model))
        return enclose(parcel), len(parcel)

    def _send(self, content: RecordDict, size: int, plants: Collection[str]) -> dict[str, str]:
        self.download_bytes += size * len(plants)
        sent = self.grid.push_messages([address(content, self.plants[plant], self.grid) for plant in plants])
        return dict(zip(sent, plants, strict=True))
