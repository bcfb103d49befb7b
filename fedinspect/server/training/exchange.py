"""One step's traffic: messages out to the plants, and their replies back."""

import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from flwr.app import RecordDict
from flwr.serverapp import Grid

from fedinspect.federation.downlink import weights_hash
from fedinspect.federation.flower.envelopes import address, enclose, parcel_in
from fedinspect.federation.messages import Errand, Failure, Parcel, Reply, Showing, fact_arrays, full_copy
from fedinspect.server.training.checkpoint import Progress
from fedinspect.shared_models.task import Arrays, SharedModel, Step

MALFORMED = "its reply is malformed"
EXPOSED = "fewer plants than its minimum have anything to add"
_MOST_RESENDS = 3

Replies = Iterator[tuple[str, Reply, Arrays]]


class Oversight(ABC):
    """The decisions of a run that differ between a simulation and a real federation."""

    quorum: int

    @abstractmethod
    def plants(self, only: Collection[str] = ()) -> Mapping[str, int]:
        """Return the plants for the next step, with their node ids, once there are enough.

        `only` names the one set of plants that may repeat the step.
        """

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

    @abstractmethod
    def step_skipped(self, step: Step, progress: Progress) -> None: ...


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
class Exchange:
    """A plant that fails is asked nothing more in this step."""

    grid: Grid
    oversight: Oversight
    step: Step
    plants: Mapping[str, int]
    errand: Mapping[str, Any]
    """The fields that every message has."""
    traffic: Progress
    """Where the bytes are counted."""
    failures: dict[str, str] = field(default_factory=dict)
    held_back: dict[str, str] = field(default_factory=dict)
    """Plants that stay in the step but add zeros, and why."""
    summed_with: list[str] = field(default_factory=list)
    """The plants of an earlier sum of this step, if one was unmasked for others than these."""

    @property
    def present(self) -> list[str]:
        return sorted(plant for plant in self.plants if plant not in self.failures)

    @contextmanager
    def refusing(self, plant: str) -> Iterator[None]:
        """Leave the plant out if the block finds fault with its reply."""
        try:
            yield
        except ValueError as error:
            self.failures[plant] = f"its update was refused: {error}"

    def ask_all(self, request: Errand) -> Replies:
        return self.ask(dict.fromkeys(self.present, Parcel.of(request)))

    def show(self, request: Showing, broadcast: Broadcast) -> Replies:
        brief = Parcel.of(request, fact_arrays(broadcast.model) | broadcast.change)
        whole = cache(lambda: Parcel.of(request, full_copy(broadcast.model)))
        return self.ask(dict.fromkeys(self.present, brief), whole)

    def ask(self, parcels: Mapping[str, Parcel], whole: Callable[[], Parcel] | None = None) -> Replies:
        """Yield each plant's answer as it arrives, and note why the others gave none.

        `whole` gives the message for a plant that says that it is behind.
        """
        started = time.monotonic()
        waiting = self._send(parcels)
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
                        waiting |= self._send({plant: parcels[plant]})
                    continue
                try:
                    parcel = parcel_in(message)
                    self.traffic.upload_bytes += len(parcel)
                    reply, arrays = Reply.model_validate_json(parcel.header), parcel.arrays()
                except ValueError:
                    self.failures[plant] = MALFORMED
                    continue
                if reply.status == "done":
                    yield plant, reply, arrays
                elif reply.status == "behind" and whole and plant not in caught_up:
                    caught_up.add(plant)
                    waiting |= self._send({plant: whole()})
                else:
                    self.failures[plant] = reply.failure or Failure.OTHER
                    self.summed_with = reply.summed_with or self.summed_with
            seconds = time.monotonic() - started
            self.failures |= self.oversight.given_up(self.step, list(waiting.values()), seconds)
            waiting = {message: plant for message, plant in waiting.items() if plant not in self.failures}

    def _send(self, parcels: Mapping[str, Parcel]) -> dict[str, str]:
        """Plants that get the same parcel share one content, which the grid stores once."""
        self.traffic.download_bytes += sum(map(len, parcels.values()))
        contents: dict[int, RecordDict] = {id(parcel): enclose(parcel) for parcel in parcels.values()}
        messages = [
            address(contents[id(one)], self.plants[plant], self.grid) for plant, one in parcels.items()
        ]
        return dict(zip(self.grid.push_messages(messages) if messages else (), parcels, strict=True))
