"""The plants that mask one sum together, and the keys that each has signed for it."""

import hashlib
import json
from collections.abc import Collection, Iterable, Mapping
from typing import Annotated

from pydantic import Field, StringConstraints

from fedinspect.federation.ring import MAX_PLANTS
from fedinspect.federation.signing import is_signed_by_plant
from fedinspect.shared_models.release import Sha256
from fedinspect.usecase import Name, Settings

MIN_PLANTS = 3
"""Unless a plant consents to fewer. Of two, each can work out the other's update."""

Base64 = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{0,100}$")]


class KeyOffer(Settings):
    """A plant's public keys for one sum."""

    plant: Name
    identity: Base64
    minimum: int = Field(ge=1, le=MAX_PLANTS)
    """The fewest plants in a sum that holds this one. Its peers enforce that too."""
    channel: Base64
    """Peers encrypt their shares to it."""
    mask: Base64
    commitment: Sha256
    """To the secret of its self mask."""
    signature: Base64 = ""

    def statement(self, usecase_hash: str) -> bytes:
        return f"{usecase_hash}\n{self.model_dump_json(exclude={'signature'})}".encode()

    def is_signed(self, usecase_hash: str) -> bool:
        return is_signed_by_plant(self.identity, "offer", self.statement(usecase_hash), self.signature)


class Claim(Settings):
    """A plant's word on whether it has added anything to one sum. One that has not hides nobody."""

    adds: bool
    signature: Base64

    @staticmethod
    def statement(sum_id: str, adds: bool) -> bytes:
        return f"{sum_id}\n{adds:d}".encode()

    def is_signed(self, identity: str, sum_id: str) -> bool:
        return is_signed_by_plant(identity, "claim", self.statement(sum_id, self.adds), self.signature)


class Roster:
    def __init__(self, offers: Iterable[KeyOffer]) -> None:
        ordered = sorted(offers, key=lambda offer: offer.plant)
        self.offers = {offer.plant: offer for offer in ordered}
        if not len(ordered) == len(self.offers) == len({offer.identity for offer in ordered}):
            raise ValueError("a plant or a key stands twice in the roster")
        self.names = list(self.offers)
        self.places = {name: place for place, name in enumerate(self.names)}
        self.digest = hashlib.sha256("".join(map(KeyOffer.model_dump_json, ordered)).encode()).hexdigest()
        self.threshold = -(-2 * len(ordered) // 3)
        """Shares that give a secret back. Over half, so that two stories cannot both be believed."""

    def needed_for(self, plants: Collection[str]) -> int:
        """Return how many plants a sum over these must hold."""
        return max([self.threshold, *(self.offers[plant].minimum for plant in plants)])

    def exposed(self, plants: Iterable[str], adds: Mapping[str, bool]) -> list[str]:
        """Return the plants that add to a sum although fewer than their minimum do.

        A plant of which nothing is known hides nobody, and is taken to add.
        """
        adding = sum(adds.values())
        return [plant for plant in plants if adds.get(plant, True) and adding < self.offers[plant].minimum]

    def mask_keys(self, plants: Iterable[str]) -> dict[str, str]:
        return {plant: self.offers[plant].mask for plant in plants}


def survivors_statement(sum_id: str, survivors: Iterable[str]) -> bytes:
    return json.dumps([sum_id, sorted(survivors)]).encode()
