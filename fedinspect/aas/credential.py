"""A Gaia-X service offering (25.11) as a self-issued verifiable credential, signed as a JWT."""

import hashlib
import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature

from fedinspect.aas.dataspace import PERMISSION, participant_id
from fedinspect.aas.names import API_PATH, Json, asset_id, page_path
from fedinspect.aas.offers import Offer
from fedinspect.errors import UserError
from fedinspect.federation.signing import to_text

VALID_FOR = timedelta(days=90)

_PREFIXES = {
    "gx": "https://w3id.org/gaia-x/2511#",
    "schema": "https://schema.org/",
    "dcterms": "http://purl.org/dc/terms/",
    "xsd": "http://www.w3.org/2001/XMLSchema#",
}


@dataclass(frozen=True)
class Provider:
    """The legal person behind an offer, and its terms."""

    name: str
    country: str
    """Two letters, as in ISO 3166-1."""
    vat_id: str
    terms_url: str
    terms: bytes
    """The document at that address; the credential holds its hash."""

    def __post_init__(self) -> None:
        if not re.fullmatch("[A-Za-z]{2}", self.country):
            raise UserError(f"--country takes two letters, such as DE, not '{self.country}'.")
        if not re.fullmatch(r"https?://\S+", self.terms_url):
            raise UserError("--terms-url takes the address at which customers read the terms.")
        if not (self.name.strip() and self.vat_id.strip() and self.terms):
            raise UserError("The provider's name, its VAT id and the terms may not be empty.")


def _uri(text: str) -> Json:
    return {"@value": text, "@type": "xsd:anyURI"}


def service_offering(offer: Offer, url: str, provider: Provider) -> Json:
    issuer, now, country = participant_id(url), datetime.now(UTC), provider.country.upper()
    place = {"@type": "gx:Address", "gx:countryCode": country}
    offering = {
        "@id": asset_id(offer.release),
        "@type": "gx:ServiceOffering",
        "schema:name": offer.release,
        "schema:description": offer.description,
        "gx:keyword": [offer.task, *offer.classes],
        "gx:serviceScope": "A model for quality inspection that the customer runs on its own machines.",
        "gx:providedBy": {
            "@id": issuer,
            "@type": "gx:LegalPerson",
            "schema:name": provider.name,
            "gx:legalAddress": place,
            "gx:headquartersAddress": place,
            "gx:registrationNumber": {
                "@type": ["gx:VatID", "gx:RegistrationNumber"],
                "gx:vatID": provider.vat_id,
                "gx:countryCode": country,
            },
        },
        "gx:serviceOfferingTermsAndConditions": {
            "@type": "gx:TermsAndConditions",
            "gx:url": _uri(provider.terms_url),
            "gx:hash": hashlib.sha256(provider.terms).hexdigest(),
        },
        "gx:servicePolicy": {
            "@type": "gx:AccessUsagePolicy",
            "gx:policyLanguage": "ODRL",
            "gx:policyDocument": json.dumps(
                {"@context": "http://www.w3.org/ns/odrl.jsonld", "@type": "Set", "permission": PERMISSION}
            ),
        },
        "gx:endpoint": {
            "@type": "gx:Endpoint",
            "gx:endpointURL": _uri(url + API_PATH),
            "gx:standardConformity": {
                "@type": "gx:StandardConformity",
                "dcterms:title": "Asset Administration Shell API 3.0",
                "gx:standardReference": _uri("https://admin-shell.io/aas/API/3/0"),
            },
        },
    }
    return {
        "@context": ["https://www.w3.org/ns/credentials/v2", _PREFIXES],
        "id": f"{url}{page_path(offer.release)}#credential",
        "type": ["VerifiableCredential"],
        "issuer": issuer,
        "validFrom": now.isoformat(timespec="seconds"),
        "validUntil": (now + VALID_FOR).isoformat(timespec="seconds"),
        "credentialSubject": offering,
    }


def _key_id(issuer: str) -> str:
    return f"{issuer}#credentials"


def signed(credential: Json, key: ec.EllipticCurvePrivateKey) -> str:
    """Return a compact JWS whose payload is the credential, as W3C's VC-JOSE has it."""
    issuer = credential["issuer"]
    header = {"alg": "ES256", "typ": "vc+jwt", "cty": "vc", "iss": issuer, "kid": _key_id(issuer)}
    text = ".".join(to_text(json.dumps(part).encode()) for part in (header, credential))
    halves = decode_dss_signature(key.sign(text.encode(), ec.ECDSA(hashes.SHA256())))
    return f"{text}.{to_text(b''.join(half.to_bytes(32) for half in halves))}"


def did_document(url: str, key: ec.EllipticCurvePublicKey) -> Json:
    """Return what `did:web` resolves the issuer to."""
    issuer, point = participant_id(url), key.public_numbers()
    jwk = {
        "kty": "EC",
        "crv": "P-256",
        "x": to_text(point.x.to_bytes(32)),
        "y": to_text(point.y.to_bytes(32)),
    }
    method = {"id": _key_id(issuer), "type": "JsonWebKey2020", "controller": issuer, "publicKeyJwk": jwk}
    return {
        "@context": ["https://www.w3.org/ns/did/v1", "https://w3id.org/security/suites/jws-2020/v1"],
        "id": issuer,
        "verificationMethod": [method],
        "assertionMethod": [method["id"]],
    }
