"""The arithmetic of secure aggregation (Bonawitz et al. 2017): masks, and shares of their secrets.

For one sum a plant draws two secrets. One gives its self mask. The other gives its mask key, from
which it shares a pairwise mask with each peer: one of the two adds it, and the other subtracts it.
"""

import hashlib
import secrets
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from Crypto.Protocol.SecretSharing import Shamir
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from fedinspect.federation.ring import Integers
from fedinspect.federation.signing import from_text, to_text

SECRET_BYTES = 16
SEALED_BYTES = 2 * SECRET_BYTES + 16
"""A share of each secret, and the cipher's tag."""

_ZEROS = memoryview(bytes(1 << 17))
"""As much of a vector as takes all its masks at a time, so that it stays in the cache."""
_NONCE = bytes(12)
"""Every key that is derived here encrypts one message."""


class Mask(NamedTuple):
    key: bytes
    adds: bool

    def __neg__(self) -> "Mask":
        return Mask(self.key, not self.adds)


def new_secret() -> bytes:
    return secrets.token_bytes(SECRET_BYTES)


def _derive(secret: bytes, *purpose: str) -> bytes:
    return HKDF(SHA256(), 32, None, "\n".join(["fedinspect masking 1", *purpose]).encode()).derive(secret)


def commitment_to(secret: bytes) -> str:
    """Return a public value by which a secret is recognised once it is put together again."""
    return hashlib.sha256(_derive(secret, "commitment")).hexdigest()


class AgreementKey:
    """An X25519 key that follows from a secret short enough to be shared."""

    def __init__(self, secret: bytes) -> None:
        self._key = X25519PrivateKey.from_private_bytes(_derive(secret, "agreement"))
        self.public = to_text(self._key.public_key().public_bytes_raw())

    def shared_with(self, public: str) -> bytes:
        return self._key.exchange(X25519PublicKey.from_public_bytes(from_text(public)))


def self_mask(secret: bytes, sum_id: str) -> Mask:
    return Mask(_derive(secret, "self mask", sum_id), adds=True)


def pairwise_masks(name: str, key: AgreementKey, peers: Mapping[str, str], sum_id: str) -> list[Mask]:
    """Return a plant's masks, given its peers' public mask keys. They cancel only under one `sum_id`."""
    return [
        Mask(_derive(key.shared_with(public), "pairwise mask", sum_id), adds=name < peer)
        for peer, public in peers.items()
    ]


def apply_masks(vectors: Iterable[Integers], masks: Sequence[Mask]) -> None:
    """Add or subtract each mask's AES-CTR stream in place, wrapping at the width of the integers."""
    streams = [Cipher(algorithms.AES(mask.key), modes.CTR(bytes(16))).encryptor() for mask in masks]
    buffer = bytearray(len(_ZEROS) + 16)
    for vector in vectors:
        stride = len(_ZEROS) // vector.itemsize
        for start in range(0, len(vector), stride):
            part = vector[start : start + stride]
            noise = np.frombuffer(buffer, part.dtype.newbyteorder("<"), len(part))
            for mask, stream in zip(masks, streams, strict=True):
                stream.update_into(_ZEROS[: part.nbytes], buffer)
                (np.add if mask.adds else np.subtract)(part, noise, out=part)


def split(secret: bytes, threshold: int, holders: int) -> list[bytes]:
    return [share for _, share in Shamir.split(threshold, holders, secret, False)]


def combine(shares: Mapping[int, bytes]) -> bytes:
    """Take just the threshold's number of shares, by their place in what `split` returned."""
    return Shamir.combine([(place + 1, share) for place, share in shares.items()], False)


def seal(shares: bytes, shared: bytes, *route: str) -> bytes:
    """Encrypt shares for one peer. `route` names the roster, the sender and the recipient."""
    return AESGCM(_derive(shared, "shares", *route)).encrypt(_NONCE, shares, None)


def unseal(sealed: bytes, shared: bytes, *route: str) -> bytes:
    try:
        return AESGCM(_derive(shared, "shares", *route)).decrypt(_NONCE, sealed, None)
    except InvalidTag as error:
        raise ValueError("the shares are not from that plant, or not for this sum") from error
