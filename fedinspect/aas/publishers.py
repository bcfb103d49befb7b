"""A publisher is known by the fingerprint of its signing key, which a customer pins."""

from fedinspect.federation.documents import Document, Signed

PUBLISHER_PATH = "/catalog/publisher"


class Publisher(Document):
    """How a catalog introduces itself."""

    key: str
    authority: Signed | None
    """The CA of its TLS certificate, signed with the key; so one fingerprint pins both."""
