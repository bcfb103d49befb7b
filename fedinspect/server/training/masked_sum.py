"""The coordinator's side of secure aggregation (Bonawitz et al. 2017).

A step is four exchanges: keys, shares, masked updates, unmasking. While the plants stay the same,
the first two ride on the last two of the step before. If a plant drops out, the others sign the
list of survivors before they unmask. If too few plants add to the sum to hide one of them, nothing is
unmasked, and the step starts again with that plant adding zeros.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fedinspect.federation import masks
from fedinspect.federation.masks import SEALED_BYTES, SECRET_BYTES, AgreementKey, Mask
from fedinspect.federation.messages import (
    Failure,
    KeyRequest,
    Parcel,
    Reply,
    ShareRequest,
    SurvivorList,
    UnmaskRequest,
)
from fedinspect.federation.ring import Packed
from fedinspect.federation.roster import Claim, KeyOffer, Roster, survivors_statement
from fedinspect.federation.signing import is_signed_by_plant
from fedinspect.server.training.aggregation import NOTHING, Aggregate, Question, Total
from fedinspect.server.training.exchange import EXPOSED, MALFORMED, Exchange
from fedinspect.shared_models.task import Arrays

MOST_UNSIGNED = 32
"""More plants than this always sign. They may then send their self mask's secret as it is, which
saves more time in combining shares than the exchange takes."""


@dataclass(frozen=True)
class _Prepared:
    roster: Roster
    sealed: Mapping[str, Packed]
    """By sender, a row for each recipient."""

    @property
    def is_whole(self) -> bool:
        return len(self.sealed) == len(self.roster.names)

    def sealed_for(self, plant: str) -> Packed:
        return np.stack([self.sealed[sender][self.roster.places[plant]] for sender in self.roster.names])


def _is_bytes(array: Packed | None, *shape: int) -> bool:
    return array is not None and array.dtype == np.uint8 and array.shape == shape


def _own_offer(exchange: Exchange, plant: str, reply: Reply) -> KeyOffer:
    """Every other plant would refuse a bad one, and none could say whose it was."""
    offer = reply.offer
    if not offer or offer.plant != plant or not offer.is_signed(exchange.errand["usecase_hash"]):
        raise ValueError("its keys do not bear its signature")
    return offer


def _own_claim(roster: Roster, sum_id: str, plant: str, reply: Reply) -> Claim:
    if not reply.claim or not reply.claim.is_signed(roster.offers[plant].identity, sum_id):
        raise ValueError("it has not signed whether it adds anything")
    return reply.claim


def _proof(roster: Roster, claims: Mapping[str, Claim]) -> dict[str, Claim]:
    """As a rule a few claims meet every minimum. Plants then check, and learn, no more than those."""
    highest = max(roster.offers[plant].minimum for plant in claims)
    adding = [plant for plant, claim in claims.items() if claim.adds][:highest]
    return {plant: claims[plant] for plant in (adding if len(adding) == highest else claims)}


class MaskedSum:
    """An aggregator that learns only the sum. It serves one run."""

    def __init__(self) -> None:
        self._next: _Prepared | None = None

    def __call__(self, exchange: Exchange, question: Question) -> Aggregate:
        """Start again without the plants that failed, for as long as enough are left."""
        while len(present := exchange.present) >= exchange.oversight.quorum and not exchange.summed_with:
            held_back, prepared, self._next = len(exchange.held_back), self._next, None
            if not (prepared and prepared.is_whole and prepared.roster.names == present):
                prepared = _prepare(exchange)
            if prepared and (aggregate := self._sum(exchange, question, prepared)):
                return aggregate
            unchanged = (exchange.present, len(exchange.held_back)) == (present, held_back)
            if unchanged or EXPOSED in exchange.failures.values():
                break
        return NOTHING

    def _sum(self, exchange: Exchange, question: Question, prepared: _Prepared) -> Aggregate | None:
        roster = prepared.roster
        instruction = question.instruction(exchange, roster.digest)
        instruction = instruction.model_copy(update={"held_back": sorted(exchange.held_back)})
        sum_id = instruction.sum_id(question.broadcast.model)
        total, offers, claims = Total(question, len(roster.names), masked=True), [], {}
        for plant, reply, arrays in exchange.show(instruction, question.broadcast):
            with exchange.refusing(plant):
                offer, claim = _own_offer(exchange, plant, reply), _own_claim(roster, sum_id, plant, reply)
                if claim.adds and plant in exchange.held_back:  # or the step would start again for ever
                    raise ValueError("it adds to a sum that it is held back from")
                total.add(plant, reply, arrays)
                offers.append(offer)
                claims[plant] = claim
        survivors = exchange.present
        if exchange.summed_with or len(survivors) < max(
            exchange.oversight.quorum, roster.needed_for(survivors)
        ):
            return None
        adds = {plant: claim.adds for plant, claim in claims.items()}
        if roster.exposed(survivors, adds):
            return _hold_back(exchange, question, roster, adds)

        signatures = {}
        if len(survivors) < len(roster.names) or len(survivors) > MOST_UNSIGNED:
            signatures = _signatures(exchange, roster, sum_id, survivors)
            if len(signatures) < roster.threshold:
                return None
        request = UnmaskRequest(
            **exchange.errand,
            sum_id=sum_id,
            survivors=survivors,
            signatures=dict(list(signatures.items())[: roster.threshold]),
            claims=_proof(roster, claims),
            offers=offers,
        )
        revealed, sealed = {}, {}
        parcels = {
            plant: Parcel.of(request, {"sealed": prepared.sealed_for(plant)}) for plant in exchange.present
        }
        for plant, _, arrays in exchange.ask(parcels):
            if not _is_bytes(arrays.get("shares"), len(roster.names), SECRET_BYTES):
                exchange.failures[plant] = MALFORMED
                continue
            revealed[plant] = arrays
            if _is_bytes(arrays.get("sealed"), len(offers), SEALED_BYTES):
                sealed[plant] = arrays["sealed"]
        if len(revealed) < roster.threshold:
            return None
        self._next = _Prepared(Roster(offers), sealed)
        total.unmask(_left_on(roster, sum_id, survivors, revealed))
        return total.aggregate(exchange)


def _hold_back(
    exchange: Exchange, question: Question, roster: Roster, adds: Mapping[str, bool]
) -> Aggregate | None:
    """Holding one plant back may expose others. If none is left, a run can do without scores only."""
    left, held = dict(adds), dict[str, str]()
    while exposed := roster.exposed(left, left):
        left |= dict.fromkeys(exposed, False)
        held |= dict.fromkeys(exposed, EXPOSED)
    if not (any(left.values()) or question.scores):
        exchange.failures |= held
        return None
    exchange.held_back |= held
    if any(left.values()):
        return None
    zeros = {name: np.zeros(shape) for name, shape in question.ask.statistics.items()}
    return Aggregate(dict.fromkeys(adds), zeros, None)


def _prepare(exchange: Exchange) -> _Prepared | None:
    """Return None if a plant failed to share its secrets, since no other may then mask with it."""
    offers = {}
    for plant, reply, _ in exchange.ask_all(KeyRequest(**exchange.errand)):
        with exchange.refusing(plant):
            offers[plant] = _own_offer(exchange, plant, reply)
    if unwilling := [plant for plant, offer in offers.items() if offer.minimum > len(offers)]:
        exchange.failures |= dict.fromkeys(unwilling, Failure.TOO_FEW)
        return None
    if len(offers) < exchange.oversight.quorum:
        return None
    sealed = {}
    for plant, _, arrays in exchange.ask_all(ShareRequest(**exchange.errand, offers=list(offers.values()))):
        if _is_bytes(arrays.get("sealed"), len(offers), SEALED_BYTES):
            sealed[plant] = arrays["sealed"]
        else:
            exchange.failures[plant] = MALFORMED
    return _Prepared(Roster(offers.values()), sealed) if len(sealed) == len(offers) else None


def _signatures(exchange: Exchange, roster: Roster, sum_id: str, survivors: list[str]) -> dict[str, str]:
    statement, signatures = survivors_statement(sum_id, survivors), {}
    for plant, reply, _ in exchange.ask_all(
        SurvivorList(**exchange.errand, sum_id=sum_id, survivors=survivors)
    ):
        if is_signed_by_plant(roster.offers[plant].identity, "survivors", statement, reply.signature):
            signatures[plant] = reply.signature
        else:
            exchange.failures[plant] = MALFORMED
    return signatures


def _left_on(roster: Roster, sum_id: str, survivors: list[str], revealed: Mapping[str, Arrays]) -> list[Mask]:
    """Return the masks in the survivors' sum: their own, and those that they share with the others."""
    helpers, mask_keys = list(revealed)[: roster.threshold], roster.mask_keys(survivors)

    def combined(plant: str) -> bytes:
        place = roster.places[plant]
        return masks.combine(
            {roster.places[one]: revealed[one]["shares"][place].tobytes() for one in helpers}
        )

    left = []
    for plant, offer in roster.offers.items():
        if plant in mask_keys:
            secret = revealed.get(plant, {}).get("secret", np.empty(0)).tobytes()
            sent = masks.commitment_to(secret) == offer.commitment
            left.append(masks.self_mask(secret if sent else combined(plant), sum_id))
        else:
            own = masks.pairwise_masks(plant, AgreementKey(combined(plant)), mask_keys, sum_id)
            left += [-mask for mask in own]
    return left
