"""`run.json` and `split.json`: all that it takes to repeat a simulation."""

import hashlib
import inspect
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Self

import safetensors.numpy
from pydantic import Field, ValidationError

from fedinspect.datasets.labelled import Dataset, LabelledImage, LabelledRow
from fedinspect.datasets.unlabelled import for_teacher
from fedinspect.errors import NewerFormatError, UserError
from fedinspect.federation.messages import full_copy
from fedinspect.files import write_file
from fedinspect.shared_models.strategies import OUTSIDE_STRATEGIES
from fedinspect.shared_models.task import SharedModel
from fedinspect.shared_models.tasks import OUTSIDE_TASKS
from fedinspect.simulation.setup import Setup
from fedinspect.usecase import Settings, UseCase, explain

RECORD, SPLIT = "run.json", "split.json"

Split = dict[str, dict[str, list[str]]]
"""Each plant's examples, by what they are used for."""


class Hashes(Settings):
    data: dict[str, str]
    """By plant."""
    test: str | None
    weights: str | None
    code: dict[str, str]
    """By file name, for a task or strategy from outside."""

    @classmethod
    def of(cls, usecase: UseCase, setup: Setup, plants: Mapping[str, Dataset], test: Dataset | None) -> Self:
        outside, files = OUTSIDE_TASKS.get(usecase.task), []
        classes = [outside.TASK if outside else None, OUTSIDE_STRATEGIES.get(usecase.training.strategy_name)]
        for own in filter(None, classes):
            with suppress(TypeError, OSError):  # typed into a notebook
                files.append(Path(inspect.getfile(own)))
        return cls(
            data={name: dataset.digest() for name, dataset in plants.items()},
            test=test.digest() if test else None,
            weights=_sha256(setup.weights.read_bytes()) if setup.weights else None,
            code={file.name: _sha256(file.read_bytes()) for file in files if file.is_file()},
        )


class Record(Settings):
    format: Literal[1] = 1
    usecase: dict[str, Any]
    """With every default."""
    setup: Setup
    hashes: Hashes
    engine: str
    threads: int = Field(ge=1)
    machine: dict[str, str]
    resumed_with: list[str] = Field(default_factory=list)
    """What had changed when an interrupted run went on."""
    settled: dict[str, Any] = Field(default_factory=dict)
    """What followed from the data. This and the rest are set at the end."""
    model_sha256: str | None = None
    federated: float | None = None

    @property
    def surroundings(self) -> dict[str, str]:
        return self.machine | {"the number of threads": str(self.threads)}

    def write(self, folder: Path) -> None:
        write_file(folder / RECORD, self.model_dump_json(indent=2).encode() + b"\n")

    @classmethod
    def read(cls, folder: Path) -> Self:
        if not (file := folder / RECORD).is_file():
            raise UserError(f"{folder} has no {RECORD}. Name the output folder of 'fedinspect simulate'.")
        try:
            return cls.model_validate_json(file.read_bytes())
        except ValidationError as error:
            if any(fault["loc"] == ("format",) for fault in error.errors()):
                raise NewerFormatError(file) from error
            raise explain(error, file) from error


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def model_hash(model: SharedModel) -> str:
    return _sha256(safetensors.numpy.save(full_copy(model)))


def split_of(plants: Mapping[str, Dataset], validation_share: float) -> Split:
    """An image goes by its path in the data, and a row by the hash of its values."""

    def listed(dataset: Dataset) -> dict[str, list[str]]:
        root = dataset.source.parent if dataset.source.is_file() else dataset.source

        def name(example: LabelledImage | LabelledRow) -> str:
            if isinstance(example, LabelledRow):
                return example.fingerprint[:16]
            return str(example.path).removeprefix(f"{root}{os.sep}").replace(os.sep, "/")

        training, validation = dataset.held_out(validation_share)
        parts = {"training": training.examples, "validation": validation.examples}
        if unlabelled := for_teacher(dataset):
            parts["unlabelled"] = unlabelled
        return {use: sorted(map(name, examples)) for use, examples in parts.items()}

    return {plant: listed(dataset) for plant, dataset in plants.items()}


class _SplitFile(Settings):
    format: Literal[1] = 1
    plants: Split


def write_split(folder: Path, split: Split) -> None:
    write_file(folder / SPLIT, json.dumps({"format": 1, "plants": split}, indent=1).encode() + b"\n")


def read_split(folder: Path) -> Split:
    """It only adds detail to a message, so a missing one will do."""
    try:
        return _SplitFile.model_validate(json.loads((folder / SPLIT).read_bytes())).plants
    except (OSError, ValueError, RecursionError):
        return {}
