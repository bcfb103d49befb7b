"""Who vouches for what: the coordinator signs documents, and a plant its requests and keys."""

import base64
import hashlib
import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Literal, Self, TypeVar

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

from fedinspect.errors import UserError
from fedinspect.files import write_file

Purpose = Literal["usecase", "manifest", "pointer", "audit", "authority", "offer", "survivors", "claim"]
"""Signed along with a document, so that one kind cannot be passed off as another."""

KEY_HEADER = "fedinspect-key"
TIME_HEADER = "fedinspect-time"
SESSION_HEADER = "fedinspect-session"
SIGNATURE_HEADER = "fedinspect-signature"
MAX_REQUEST_AGE = 300

Key = TypeVar("Key", ed25519.Ed25519PrivateKey, ec.EllipticCurvePrivateKey)
_ECDSA = ec.ECDSA(hashes.SHA256())


def to_text(content: bytes) -> str:
    return base64.urlsafe_b64encode(content).decode().rstrip("=")


def from_text(text: str) -> bytes:
    return base64.urlsafe_b64decode(text + "==")


def fingerprint(key: str) -> str:
    """Return a short form of a public key, for people to compare."""
    return hashlib.sha256(key.encode()).digest()[:10].hex(":", 2)


def parse_fingerprint(text: str) -> str:
    """Accept a fingerprint as people copy it."""
    digits = re.sub(r"[\s:-]", "", text).lower()
    if not re.fullmatch("[0-9a-f]{20}", digits):
        raise UserError(
            "A key's fingerprint has five groups of four digits, such as 1a2b:3c4d:5e6f:7a8b:9c0d. "
            "Ask the key's owner for it."
        )
    return bytes.fromhex(digits).hex(":", 2)


def private_pem(key: Key) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def read_key(file: Path, kind: type[Key]) -> Key:
    try:
        key = serialization.load_pem_private_key(file.read_bytes(), None)
    except (ValueError, FileNotFoundError):
        key = None
    if not isinstance(key, kind):
        raise UserError(f"The key {file} is missing or damaged. Restore a backup.")
    return key


def new_ec_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


class Signer:
    """The coordinator's Ed25519 key. Plants pin its public half from their invite."""

    def __init__(self, file: Path) -> None:
        self._key = read_key(file, ed25519.Ed25519PrivateKey)  # type: ignore[type-abstract]
        self.public = to_text(self._key.public_key().public_bytes_raw())

    @classmethod
    def create(cls, file: Path) -> Self:
        write_file(file, private_pem(ed25519.Ed25519PrivateKey.generate()), private=True)
        return cls(file)

    def sign(self, purpose: Purpose, content: bytes) -> str:
        return to_text(self._key.sign(_for_purpose(purpose, content)))


def _for_purpose(purpose: Purpose, content: bytes) -> bytes:
    return f"fedinspect {purpose} 1\n".encode() + content


def is_signed(public: str, purpose: Purpose, content: bytes, signature: str) -> bool:
    try:
        key = ed25519.Ed25519PublicKey.from_public_bytes(from_text(public))
        key.verify(from_text(signature), _for_purpose(purpose, content))
    except (InvalidSignature, ValueError):
        return False
    return True


class PlantKey:
    """A plant's identity, made at the plant. P-256, because Flower's nodes need a NIST curve."""

    def __init__(self, file: Path | None = None) -> None:
        """A simulated plant has no file, and gets a new key."""
        self.private = read_key(file, ec.EllipticCurvePrivateKey) if file else new_ec_key()  # type: ignore[type-abstract]
        point = serialization.Encoding.X962, serialization.PublicFormat.CompressedPoint
        self.public = to_text(self.private.public_key().public_bytes(*point))

    @classmethod
    def create(cls, file: Path) -> Self:
        write_file(file, private_pem(new_ec_key()), private=True)
        return cls(file)

    def sign(self, purpose: Purpose, content: bytes) -> str:
        return to_text(self.private.sign(_for_purpose(purpose, content), _ECDSA))

    def headers(self, method: str, path: str, body: bytes, *, now: float, session: str) -> dict[str, str]:
        headers = {KEY_HEADER: self.public, TIME_HEADER: f"{now:.3f}", SESSION_HEADER: session}
        signature = self.private.sign(_request_text(method, path, body, headers), _ECDSA)
        return headers | {SIGNATURE_HEADER: to_text(signature)}


@lru_cache(2048)
def plant_public_key(text: str) -> ec.EllipticCurvePublicKey:
    """Accept one spelling only, so that a revoked key cannot return under another."""
    point = from_text(text)
    if len(point) != 33 or to_text(point) != text:
        raise ValueError("not a compressed P-256 point")
    return ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), point)


def is_signed_by_plant(public: str, purpose: Purpose, content: bytes, signature: str) -> bool:
    try:
        plant_public_key(public).verify(from_text(signature), _for_purpose(purpose, content), _ECDSA)
    except (InvalidSignature, ValueError):
        return False
    return True


def _request_text(method: str, path: str, body: bytes, headers: Mapping[str, str]) -> bytes:
    parts = ("fedinspect request 1", method, path, headers[TIME_HEADER], headers[SESSION_HEADER])
    return "\n".join([*parts, hashlib.sha256(body).hexdigest()]).encode()


def is_authentic(method: str, path: str, body: bytes, headers: Mapping[str, str], *, now: float) -> bool:
    """Tell whether the holder of the key in the headers sent just this request, and lately."""
    try:
        text = _request_text(method, path, body, headers)
        plant_public_key(headers[KEY_HEADER]).verify(from_text(headers[SIGNATURE_HEADER]), text, _ECDSA)
        return abs(now - float(headers[TIME_HEADER])) <= MAX_REQUEST_AGE
    except (InvalidSignature, KeyError, ValueError):
        return False
