"""What travels in a step: a JSON header and named arrays, and nothing that could be run."""

import hashlib
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Annotated, Literal

import numpy as np
import safetensors.numpy
from pydantic import Field, StringConstraints, TypeAdapter

from fedinspect.federation.ring import MAX_PLANTS
from fedinspect.federation.roster import Base64, Claim, KeyOffer
from fedinspect.shared_models.release import Sha256
from fedinspect.shared_models.task import Arrays, SharedModel
from fedinspect.usecase import Name, Settings

PROTOCOL = 3
MAX_SEED = 2**32 - 1
_FACT, _ATTACHMENT = "fact.", "attachment."

Token = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{16}$")]
"""A random name."""
Names = Annotated[list[Name], Field(max_length=MAX_PLANTS)]
Offers = Annotated[list[KeyOffer], Field(max_length=MAX_PLANTS)]


class Errand(Settings):
    """What every message to a plant says."""

    usecase: Name
    usecase_hash: Sha256
    run: int


class Showing(Errand):
    """The same for every plant. Its arrays are a model's facts, and `weights` or a change to them."""

    model: Sha256
    base: Sha256 | None = None
    """The weights to which the enclosed change applies."""


class Instruction(Showing):
    """Asks for `statistics` and, in training, `delta`; if they are masked, also for the next offer."""

    kind: Literal["step"] = "step"
    token: Token
    """Names the run to the plants' records. A number may be given out again after a restore."""
    seed: int = Field(ge=0, le=MAX_SEED)
    position: int = Field(ge=0)
    """In the task's plan."""
    plants: int = Field(ge=1, le=MAX_PLANTS)
    counted: list[Token] = Field(max_length=MAX_PLANTS)
    """The receipt of the last update that was counted from each plant."""
    roster: Sha256 | None = None
    held_back: Names = Field(default_factory=list)
    """Plants that are to add zeros, since too few others would hide them."""

    def sum_id(self, model: SharedModel) -> str:
        """Masks depend on this, so plants that were shown different models add up to noise."""
        shown = self.model_dump_json().encode() + safetensors.numpy.save(fact_arrays(model))
        return hashlib.sha256(shown).hexdigest()


class KeyRequest(Errand):
    """Asks for an offer."""

    kind: Literal["keys"] = "keys"


class ShareRequest(Errand):
    """Asks for `sealed`: shares of the plant's secrets, a row for each plant of the roster."""

    kind: Literal["shares"] = "shares"
    offers: Offers


class SurvivorList(Errand):
    """Asks for a signature under the list of plants whose masked update arrived."""

    kind: Literal["survivors"] = "survivors"
    sum_id: Sha256
    survivors: Names


class UnmaskRequest(Errand):
    """Brings the rows `sealed` for this plant, and asks for one of the two `shares` in each.

    With signatures it also asks for the `secret` of the plant's self mask. It doubles as the next
    sum's `ShareRequest`.
    """

    kind: Literal["unmask"] = "unmask"
    sum_id: Sha256
    survivors: Names
    signatures: dict[Name, Base64] = Field(max_length=MAX_PLANTS)
    claims: dict[Name, Claim] = Field(max_length=MAX_PLANTS)
    """Enough to show that each survivor's minimum is met."""
    offers: Offers


class Ballot(Showing):
    """Shows the candidate, and then the current release, which the plant answers with its vote."""

    kind: Literal["ballot"] = "ballot"
    candidate: Sha256 | None = None
    """Set when this shows the current release."""
    published: float | None = None
    """The current release's score in its manifest."""


Request = Instruction | KeyRequest | ShareRequest | SurvivorList | UnmaskRequest | Ballot
_REQUEST: TypeAdapter[Request] = TypeAdapter(Annotated[Request, Field(discriminator="kind")])


class Failure(StrEnum):
    """All that a plant says of a failure. The details stay in its own log."""

    DIVERGED = "its training diverged"
    MODEL = "it found the shared model broken"
    DATA = "it could not use its data"
    DISK = "it could not write to its disk"
    CONSENT = "it has not agreed to this version of the use case"
    PEER = "it has yet to approve another plant's key, which 'client peers' shows there"
    TOO_FEW = "it takes part only in sums over more plants"
    SUMMED = "it has helped to unmask this step for another set of plants"
    OUT_OF_TURN = "it restarted or lost its connection during the step"
    REFUSED = "it refused a request that breaks the rules of masking"
    OTHER = "its agent met an error"


class Vote(StrEnum):
    """All that a plant says of a candidate."""

    FOR = "for"
    DOUBT = "doubt"
    """Worse than the current release, but by no more than chance could explain."""
    AGAINST = "against"
    MISFIT = "misfit"
    """No worse, but on data that the current release does not fit."""
    ABSTAIN = "abstain"
    """Its held-out data cannot tell."""


class Reply(Settings):
    status: Literal["done", "behind", "failed"]
    receipt: Token | None = None
    """The name that the plant gives its update."""
    failure: Failure | None = None
    summed_with: Names = Field(default_factory=list)
    """With `Failure.SUMMED`, the only set of plants for which it will repeat the step."""
    offer: KeyOffer | None = None
    claim: Claim | None = None
    signature: Base64 = ""
    vote: Vote | None = None


@dataclass(frozen=True)
class Parcel:
    header: str
    payload: bytes = field(repr=False)

    @classmethod
    def of(cls, header: Errand | Reply, arrays: Arrays | None = None) -> "Parcel":
        return cls(header.model_dump_json(), safetensors.numpy.save(arrays or {}))

    def request(self) -> Request:
        return _REQUEST.validate_json(self.header)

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
