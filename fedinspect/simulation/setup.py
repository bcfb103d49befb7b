"""What a simulation is given besides its use case, and the plants' data that follows from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import Field, ValidationError

from fedinspect.datasets.labelled import Dataset
from fedinspect.datasets.unlabelled import for_teacher, with_for_teacher
from fedinspect.errors import UserError
from fedinspect.federation.messages import MAX_SEED
from fedinspect.federation.ring import MAX_PLANTS
from fedinspect.progress import log
from fedinspect.shared_models.tasks import read_sound_data
from fedinspect.simulation import splits
from fedinspect.simulation.conditions import IDEAL, Conditions
from fedinspect.usecase import Name, Settings, UseCase, as_name, explain


class Setup(Settings):
    """Paths are absolute, so that Ray's nodes and a later repeat find them."""

    data: list[Path]
    names: list[Name] | None = None
    """Of the plants, where `data` is one folder each. They are part of the seeds."""
    plants: int | None = None
    split: str | None = None
    test: Path | None = None
    renames: dict[str, str] = Field(default_factory=dict)
    weights: Path | None = None
    detector: Path | None = None
    seed: int = Field(0, ge=0, le=MAX_SEED)
    conditions: Conditions = IDEAL
    compare: bool = False

    @classmethod
    def of(cls, **given: Any) -> Self:
        """None stands for the default."""
        given = {key: value.absolute() if isinstance(value, Path) else value for key, value in given.items()}
        given["data"] = data = [source.absolute() for source in given["data"]]
        plants, split = given.get("plants"), given.get("split")
        if (plants is not None or split) and (len(data) != 1 or plants is None):
            raise UserError("To split data, name one folder and give --plants.")
        if not 1 <= (len(data) if plants is None else plants) <= MAX_PLANTS:
            raise UserError(f"A federation has 1 to {MAX_PLANTS} plants.")
        if plants:
            given["split"] = splits.normal_form(split or "iid")
        elif len(given.get("names") or ()) != len(data):
            given["names"] = _names(data)
        try:
            return cls(**{key: value for key, value in given.items() if value is not None})
        except ValidationError as error:
            raise explain(error, "The simulation") from error

    def changed(self, **changes: Any) -> Self:
        return self.of(**(vars(self) | changes))


def _names(sources: Sequence[Path]) -> list[str]:
    """Name plants after their folders, going up where those are called alike."""
    paths = [(path.with_suffix("") if path.is_file() else path).parts for path in sources]
    for depth in range(1, max(map(len, paths))):
        names = [as_name("-".join(parts[-depth:])) for parts in paths]
        if len(set(names)) == len(names):
            return names
    return [f"plant-{number}" for number in range(1, len(paths) + 1)]


@dataclass(frozen=True)
class Material:
    """A setup's data, read once for any number of splits and seeds."""

    datasets: Sequence[Dataset]
    test: Dataset | None

    @classmethod
    def read(cls, usecase: UseCase, setup: Setup) -> Self:
        datasets = [read_sound_data(usecase, source, setup.renames) for source in setup.data]
        if not setup.test:
            return cls(datasets, None)
        test = read_sound_data(usecase, setup.test, setup.renames, to_test=True)
        return cls([_without(dataset, test) for dataset in datasets], test)

    def dealt(self, setup: Setup) -> dict[str, Dataset]:
        """Unlabelled images have no class to go by, and are dealt evenly."""
        if not (setup.plants and setup.split):
            return dict(zip(setup.names or (), self.datasets, strict=True))
        (dataset,) = self.datasets
        hands = enumerate(splits.split(dataset, setup.plants, setup.split, setup.seed).items())
        unlabelled = for_teacher(dataset)
        return {name: with_for_teacher(hand, unlabelled[at :: setup.plants]) for at, (name, hand) in hands}


def _without(dataset: Dataset, test: Dataset) -> Dataset:
    """A test image that was trained on would flatter the model."""
    kept = dataset.without(test)
    if not kept.examples and not for_teacher(kept):
        raise UserError(f"Every {dataset.noun[:-1]} of {dataset.source} is also a test {dataset.noun[:-1]}.")
    if dropped := len(dataset.examples) - len(kept.examples):
        log.warning(
            "%s: %d %s are also in the test data, and are not trained on.",
            dataset.source,
            dropped,
            dataset.noun,
        )
    return kept
