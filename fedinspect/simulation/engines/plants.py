"""Simulated plants: a real plant's code, without the copies that one owner has no need of."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fedinspect.client.training.masker import Masker
from fedinspect.client.training.memory import ModelCopy, RoundMemory
from fedinspect.client.training.records import Records
from fedinspect.datasets.labelled import Dataset
from fedinspect.federation.messages import Parcel, Showing
from fedinspect.federation.signing import PlantKey
from fedinspect.shared_models.task import Arrays, SharedModel, Task
from fedinspect.usecase import UseCase

Answer = Callable[[Parcel], Parcel]


def is_masked(usecase: UseCase, plants: int) -> bool:
    """One plant's sum is its update."""
    return usecase.masking and plants > 1


class NoRecords(Records):
    """A simulation never asks for a sum twice, so nothing grows with the rounds."""

    def unmasking(self, rounds: Sequence[str], plants: list[str]) -> None:
        pass


@dataclass
class BorrowedCopy(ModelCopy):
    """Reads the coordinator's weights, but is sent what a real plant would need, so that the bytes count."""

    shared: Callable[[], SharedModel]
    held: str = ""

    def catch_up(self, shown: Showing, arrays: Arrays) -> SharedModel | None:
        if "weights" not in arrays and self.held not in (shown.model, shown.base):
            return None
        self.held, model = shown.model, self.shared()
        weights = model.weights.view()
        weights.flags.writeable = False
        return SharedModel(weights, {}, model.attachments)


@dataclass
class Fleet:
    """The plants of one training, and where it stands."""

    task: Task
    data: Mapping[str, Dataset]
    folder: Path
    model: SharedModel
    trains: bool = False
    """Whether the step in hand is a round of training."""

    def masker(self, name: str) -> Masker | None:
        """Its minimum is 1, since whoever simulates the plants holds the data of all."""
        masked = is_masked(self.task.usecase, len(self.data))
        return Masker(name, PlantKey(), 1, NoRecords()) if masked else None

    def memories(self) -> dict[str, RoundMemory]:
        return {name: RoundMemory(self.folder / str(place)) for place, name in enumerate(self.data, start=2)}
