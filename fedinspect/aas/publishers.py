"""A publisher is known by the fingerprint of its signing key, which a customer pins."""

import re

from fedinspect.errors import UserError
from fedinspect.federation.documents import Document, Signed

PUBLISHER_PATH = "/catalog/publisher"


class Publisher(Document):
    """How a catalog introduces itself."""

    key: str
    authority: Signed | None
    """The CA of its TLS certificate, signed with the key; so one fingerprint pins both."""


def parse_fingerprint(text: str) -> str:
    """Accept a fingerprint as people copy it."""
    digits = re.sub(r"[\s:-]", "", text).lower()
    if not re.fullmatch(r"[0-9a-f]{20}", digits):
        raise UserError(
            "--publisher takes the fingerprint of the publisher's signing key, such as "
            "1a2b:3c4d:5e6f:7a8b:9c0d. Ask the catalog's operator for it."
        )
    return bytes.fromhex(digits).hex(":", 2)
