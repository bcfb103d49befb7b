"""What travels in a step: a JSON header and named arrays, and nothing that could be run."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Annotated, Literal

import numpy as np
import safetensors.numpy
from pydantic import Field, StringConstraints

from fedinspect.federation.ring import MAX_PLANTS
from fedinspect.shared_models.release import Sha256
from fedinspect.shared_models.task import Arrays, SharedModel
from fedinspect.usecase import Name, Settings

PROTOCOL = 1
MAX_SEED = 2**32 - 1
_FACT, _ATTACHMENT = "fact.", "attachment."

Receipt = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{16}$")]
"""A random name that a plant gives its update."""


class Instruction(Settings):
    """The same for every plant. Its arrays are the facts, and `weights` or a change to them."""

    usecase: Name
    usecase_hash: Sha256
    run: int
    seed: int = Field(ge=0, le=MAX_SEED)
    phase: Name
    round: int = Field(ge=0)
    plants: int = Field(ge=1, le=MAX_PLANTS)
    model: Sha256
    base: Sha256 | None = None
    """The weights to which the enclosed change applies."""
    counted: list[Receipt] = Field(max_length=MAX_PLANTS)
    """The last update that was counted from each plant."""


class Failure(StrEnum):
    """All that a plant says of a failure. The details stay in its own log."""

    DIVERGED = "its training diverged: the update was not finite"
    DATA = "it could not use its data"
    DISK = "it could not write to its disk"
    CONSENT = "it has not agreed to this version of the use case"
    OTHER = "its agent met an error"


class Reply(Settings):
    """With `done`, its arrays are `statistics` and, in training, `delta`."""

    status: Literal["done", "behind", "failed"]
    receipt: Receipt | None = None
    failure: Failure | None = None


@dataclass(frozen=True)
class Parcel:
    header: str
    payload: bytes = field(repr=False)

    @classmethod
    def of(cls, header: Instruction | Reply, arrays: Arrays | None = None) -> "Parcel":
        return cls(header.model_dump_json(), safetensors.numpy.save(arrays or {}))

    def arrays(self) -> Arrays:
        try:
            arrays: Arrays = safetensors.numpy.load(self.payload)
        except (safetensors.SafetensorError, KeyError, TypeError) as error:
            raise ValueError("the arrays cannot be read") from error
        return arrays

    def __len__(self) -> int:
        return len(self.header) + len(self.payload)


def fact_arrays(model: SharedModel) -> Arrays:
    """Return a model's facts, under names that set them apart from the weights."""
    return {_FACT + name: np.ascontiguousarray(fact) for name, fact in model.facts.items()}


def full_copy(model: SharedModel) -> Arrays:
    attachments = {_ATTACHMENT + name: array for name, array in model.attachments.items()}
    return fact_arrays(model) | attachments | {"weights": model.weights}


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def facts_in(arrays: Arrays) -> Arrays:
    return _under(_FACT, arrays)


def model_in(arrays: Arrays) -> SharedModel:
    return SharedModel(arrays["weights"], facts_in(arrays), _under(_ATTACHMENT, arrays))
