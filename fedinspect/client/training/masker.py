"""A plant's side of secure aggregation. It takes no word of the coordinator's on trust.

The secrets of a sum exist in memory only, mask one update, and answer one request to unmask. So no
restart or restore can make a plant use a mask twice, or give out both of a peer's shares.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from fedinspect.client.training.records import DeclinedError, Records
from fedinspect.federation import masks
from fedinspect.federation.masks import SEALED_BYTES, SECRET_BYTES, AgreementKey
from fedinspect.federation.messages import (
    Failure,
    Instruction,
    KeyRequest,
    Parcel,
    Reply,
    ShareRequest,
    SurvivorList,
    UnmaskRequest,
)
from fedinspect.federation.ring import Integers, Packed
from fedinspect.federation.roster import Claim, KeyOffer, Roster, survivors_statement
from fedinspect.federation.signing import PlantKey, is_signed_by_plant
from fedinspect.shared_models.task import Arrays, SharedModel


@dataclass(frozen=True, repr=False)
class _Secrets:
    channel: AgreementKey = field(default_factory=lambda: AgreementKey(masks.new_secret()))
    mask_key: bytes = field(default_factory=masks.new_secret)
    self_mask: bytes = field(default_factory=masks.new_secret)


@dataclass(repr=False)
class _Sum:
    secrets: _Secrets
    roster: Roster
    channels: dict[str, bytes]
    """What it shares with each plant of the roster, to encrypt by."""
    id: str = ""
    rounds: Sequence[str] = ()
    """Its names in the plant's records."""
    held_back: Collection[str] = ()
    survivors: list[str] | None = None
    """The one list that the plant has accepted."""

    def adding(self, plants: Iterable[str]) -> list[str]:
        """For the records, a plant that was held back is not in the sum."""
        return [plant for plant in plants if plant not in self.held_back]


class Masker:
    """A sum's secrets pass through four stages, each time leaving the one before."""

    def __init__(self, name: str, key: PlantKey, minimum: int, records: Records) -> None:
        self._name, self._key, self._minimum, self._records = name, key, minimum, records
        self._offered: tuple[_Secrets, KeyOffer] | None = None
        self._shared: _Sum | None = None
        self._admitted: _Sum | None = None
        self._masked: _Sum | None = None

    def answer(
        self, request: KeyRequest | ShareRequest | SurvivorList | UnmaskRequest, arrays: Arrays
    ) -> Parcel:
        try:
            if isinstance(request, KeyRequest):
                return Parcel.of(Reply(status="done", offer=self.offer(request.usecase_hash)))
            if isinstance(request, ShareRequest):
                return Parcel.of(Reply(status="done"), {"sealed": self._share(request)})
            if isinstance(request, SurvivorList):
                statement = survivors_statement(self._accept(request).id, request.survivors)
                return Parcel.of(Reply(status="done", signature=self._key.sign("survivors", statement)))
            revealed = self._reveal(request, arrays.get("sealed", np.empty(0, np.uint8)))
        except ValueError as error:
            raise DeclinedError(Failure.REFUSED, str(error)) from error
        with suppress(DeclinedError, ValueError):  # the next sum then starts with an exchange of its own
            revealed["sealed"] = self._share(request)
        return Parcel.of(Reply(status="done"), revealed)

    def offer(self, usecase_hash: str) -> KeyOffer:
        secrets = _Secrets()
        offer = KeyOffer(
            plant=self._name,
            identity=self._key.public,
            minimum=self._minimum,
            channel=secrets.channel.public,
            mask=AgreementKey(secrets.mask_key).public,
            commitment=masks.commitment_to(secrets.self_mask),
        )
        offer = offer.model_copy(update={"signature": self._key.sign("offer", offer.statement(usecase_hash))})
        self._offered = secrets, offer
        return offer

    def _share(self, request: ShareRequest | UnmaskRequest) -> Packed:
        offered, self._offered = self._offered, None
        roster = Roster(request.offers)
        if not offered or roster.offers.get(self._name) != offered[1]:
            raise DeclinedError(Failure.OUT_OF_TURN, "the roster does not hold its latest keys")
        for name, offer in roster.offers.items():
            if not offer.is_signed(request.usecase_hash):
                raise ValueError(f"the keys given for '{name}' do not bear its signature")
        _require_enough(roster, roster.names)
        self._records.check_peers(
            {name: offer.identity for name, offer in roster.offers.items() if name != self._name}
        )
        secrets = offered[0]
        channels = {name: secrets.channel.shared_with(offer.channel) for name, offer in roster.offers.items()}
        shares = (
            masks.split(one, roster.threshold, len(channels)) for one in (secrets.mask_key, secrets.self_mask)
        )
        sealed = [
            masks.seal(of_key + of_self, channels[name], roster.digest, self._name, name)
            for name, of_key, of_self in zip(roster.names, *shares, strict=True)
        ]
        self._shared = _Sum(secrets, roster, channels)
        return _rows(sealed)

    def admit(self, instruction: Instruction, model: SharedModel, rounds: Sequence[str]) -> None:
        """Give the prepared keys to this step, before any work is spent on it."""
        shared, self._shared = self._shared, None
        if not instruction.roster:
            raise DeclinedError(Failure.REFUSED, "it was asked for an update without masks")
        if not shared or shared.roster.digest != instruction.roster:
            raise DeclinedError(Failure.OUT_OF_TURN, "it holds no unused keys for this roster")
        if instruction.plants != len(shared.roster.names):
            raise DeclinedError(
                Failure.REFUSED, "the scale is for another number of plants than the roster's"
            )
        shared.id, shared.rounds, shared.held_back = (
            instruction.sum_id(model),
            rounds,
            {*instruction.held_back},
        )
        self._records.require_unsummed(rounds, shared.adding(shared.roster.names))
        self._admitted = shared

    def mask(self, update: Mapping[str, Integers]) -> tuple[dict[str, Integers], Claim]:
        """Return the admitted step's update with its masks; `delta` is changed in place.

        The statistics end in a 1, so that their sum shows whether every mask has gone.
        """
        own, self._admitted = self._admitted, None
        assert own
        adds = self._name not in own.held_back and bool(update["statistics"].any())
        if not adds:
            update = {name: np.zeros_like(vector) for name, vector in update.items()}
        peers = own.roster.mask_keys(name for name in own.roster.names if name != self._name)
        pairwise = masks.pairwise_masks(self._name, AgreementKey(own.secrets.mask_key), peers, own.id)
        masked = {**update, "statistics": np.append(update["statistics"], 1)}
        masks.apply_masks(masked.values(), [masks.self_mask(own.secrets.self_mask, own.id), *pairwise])
        self._masked = own
        return masked, Claim(adds=adds, signature=self._key.sign("claim", Claim.statement(own.id, adds)))

    def _accept(self, request: SurvivorList | UnmaskRequest) -> _Sum:
        own, survivors = self._masked, sorted(set(request.survivors))
        if not own or own.id != request.sum_id:
            raise DeclinedError(Failure.OUT_OF_TURN, "it has no masked update waiting in this sum")
        if survivors != request.survivors or not {self._name} <= {*survivors} <= own.roster.offers.keys():
            raise ValueError("the plants in the sum are not from the roster, or lack this one")
        if own.survivors not in (None, survivors):
            raise ValueError("it has accepted another set of plants for this sum")
        _require_enough(own.roster, survivors)
        self._records.require_unsummed(own.rounds, own.adding(survivors))
        own.survivors = survivors
        return own

    def _reveal(self, request: UnmaskRequest, sealed: Packed) -> Arrays:
        """Give a share of each survivor's self mask, and of each other plant's mask key.

        Shares of self masks alone leave the pairwise masks on. Anything more needs the signatures,
        which show that enough plants have bound themselves to this list for no other to be unmasked.
        """
        own = self._accept(request)
        self._masked = None
        roster, survivors = own.roster, set(request.survivors)
        if request.signatures or len(survivors) < len(roster.names):
            statement = survivors_statement(own.id, survivors)
            signers = [
                name
                for name, signature in request.signatures.items()
                if name in survivors
                and is_signed_by_plant(roster.offers[name].identity, "survivors", statement, signature)
            ]
            if len(signers) < roster.threshold:
                raise ValueError("too few plants have signed the set of plants in this sum")
        known = {
            name: claim.adds
            for name, claim in request.claims.items()
            if name in survivors and claim.is_signed(roster.offers[name].identity, own.id)
        }
        if exposed := roster.exposed(request.survivors, known):
            raise DeclinedError(
                Failure.TOO_FEW, f"too few plants add to the sum to hide {', '.join(exposed)}"
            )
        if sealed.shape != (len(roster.names), SEALED_BYTES):
            raise ValueError("the shares have the wrong shape")
        shares = []
        for name, row in zip(roster.names, sealed, strict=True):
            both = masks.unseal(row.tobytes(), own.channels[name], roster.digest, name, self._name)
            shares.append(both[SECRET_BYTES:] if name in survivors else both[:SECRET_BYTES])
        self._records.unmasking(own.rounds, own.adding(request.survivors))
        secret = {"secret": np.frombuffer(own.secrets.self_mask, np.uint8)} if request.signatures else {}
        return {"shares": _rows(shares)} | secret


def _require_enough(roster: Roster, plants: Sequence[str]) -> None:
    if len(plants) < (needed := roster.needed_for(plants)):
        raise DeclinedError(Failure.TOO_FEW, f"the sum is over {len(plants)} plants, and {needed} are needed")


def _rows(rows: Sequence[bytes]) -> Packed:
    return np.frombuffer(b"".join(rows), np.uint8).reshape(len(rows), -1)
