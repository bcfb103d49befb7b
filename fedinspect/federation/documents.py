"""What coordinator and plant say to each other apart from training."""

import hashlib
import re
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from fedinspect.errors import UserError
from fedinspect.federation.ring import MAX_PLANTS
from fedinspect.federation.signing import Purpose, from_text, is_signed, to_text
from fedinspect.shared_models.release import Sha256
from fedinspect.usecase import NAME_PATTERN, Name, as_name

MAX_DOCUMENT_BYTES = 1 << 20
_INVITE_PREFIX = "fedinspect1."

Refusal = Literal[
    "unknown", "revoked", "unconfirmed", "signature", "invite", "superseded", "reconnect", "too-late",
    "too-large", "too-fast", "not-found", "malformed", "unavailable",
]  # fmt: skip


class RefusedError(UserError):
    """The coordinator's answer to a request that it will not serve."""

    def __init__(self, refusal: Refusal, message: str) -> None:
        super().__init__(message)
        self.refusal = refusal


def require_name(text: str, what: str) -> None:
    if not re.fullmatch(NAME_PATTERN, text):
        raise UserError(f"{what} has only a-z, 0-9, '-' and '_', such as '{as_name(text)}'.")


class Document(BaseModel):
    """Unknown fields are passed over, so that a side can be upgraded before the other."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Invite(Document):
    url: Annotated[str, StringConstraints(pattern=r"^https://[A-Za-z0-9.:\[\]_-]+$")]
    authority: str | None
    """The coordinator's CA certificate, unless a public one vouches for it."""
    signer: str
    plant: Name
    token: str

    def to_text(self) -> str:
        return _INVITE_PREFIX + to_text(self.model_dump_json().encode())

    @classmethod
    def from_text(cls, text: str) -> Self:
        try:
            # Mail programs break long lines.
            return cls.model_validate_json(from_text("".join(text.split()).removeprefix(_INVITE_PREFIX)))
        except ValueError as error:
            raise UserError(
                f"That is not a whole invite. Copy all of it; it starts with '{_INVITE_PREFIX}'."
            ) from error


class Hello(Document):
    protocol: int
    software: Annotated[str, StringConstraints(max_length=40)]
    time: float


class Enrolment(Document):
    token: Annotated[str, StringConstraints(max_length=100)]


class Signed(Document):
    text: str
    signature: str

    @property
    def hash(self) -> str:
        return hashlib.sha256(self.text.encode()).hexdigest()

    def verified(self, signer: str, purpose: Purpose) -> str:
        if not is_signed(signer, purpose, self.text.encode(), self.signature):
            raise UserError(f"Refused a {purpose} that is not signed with the key from the invite.")
        return self.text


class Pointer(Document):
    """Says which release is current. Plants accept only rising sequence numbers."""

    format: Literal[1] = 1
    usecase: Name
    sequence: int = Field(ge=1, lt=2**62)
    version: int = Field(ge=1, lt=2**62)
    manifest: Sha256


class CheckIn(Document):
    software: Annotated[str, StringConstraints(pattern=r"^[\w.+-]{1,40}$")]
    running: bool
    """False when a command checks in, and not the agent."""
    contributions: dict[Name, Sha256] = Field(max_length=200)
    minimums: dict[Name, Annotated[int, Field(ge=1, le=MAX_PLANTS)]] = Field({}, max_length=200)
    """The fewest plants in a sum, by use case, where that is not the usual number."""
    hours: Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{1,168}$")]


class Standing(Document):
    """The answer to a check-in."""

    time: float
    interval: float = Field(ge=0.1, le=600)
    usecases: dict[Name, Sha256]
    pointers: dict[Name, Signed]
