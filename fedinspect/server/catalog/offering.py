"""Bringing a published release to a data space."""

from pathlib import Path

from cryptography.hazmat.primitives.asymmetric import ec

from fedinspect.aas import credential
from fedinspect.aas.names import Json
from fedinspect.aas.offers import Offer
from fedinspect.federation.signing import new_ec_key, private_pem, read_key
from fedinspect.files import write_file
from fedinspect.server.catalog import shelf
from fedinspect.server.home import CoordinatorHome


def register_offer(
    home: CoordinatorHome,
    name: str,
    management: str,
    *,
    api_key: str | None = None,
    policy: str | None = None,
    ca: Path | None = None,
) -> tuple[Offer, dict[str, str]]:
    """Register a release, or a use case's newest, with a connector. Say what was created and what updated."""
    from fedinspect.aas import connector

    offer, is_open = next(iter(shelf.require_offers(home, name).items()))
    needed = connector.documents(offer, shelf.address(home), is_open=is_open, policy=policy)
    done = connector.register(management, needed, api_key=api_key, ca=ca)
    home.audit.record("offered", release=offer.release, connector=management)
    return offer, done


def _key_file(home: CoordinatorHome) -> Path:
    """Credentials have a key of their own, so that no signature of theirs can pass for a release's."""
    return home.folder / "keys" / "credentials.pem"


def _key(home: CoordinatorHome) -> ec.EllipticCurvePrivateKey:
    return read_key(_key_file(home), ec.EllipticCurvePrivateKey)  # type: ignore[type-abstract]


def issue_credential(home: CoordinatorHome, name: str, provider: credential.Provider) -> str:
    """Return the signed Gaia-X credential of a release, or of a use case's newest."""
    offer = next(iter(shelf.require_offers(home, name)))
    unsigned = credential.service_offering(offer, shelf.address(home), provider)
    with home.database.transaction():
        if not _key_file(home).exists():
            write_file(_key_file(home), private_pem(new_ec_key()), private=True)
        home.audit.record("credential issued", release=offer.release, provider=provider.name)
    return credential.signed(unsigned, _key(home))


def did_document(home: CoordinatorHome) -> Json | None:
    """There is one once a credential has been issued."""
    if not _key_file(home).exists():
        return None
    return credential.did_document(shelf.address(home), _key(home).public_key())
