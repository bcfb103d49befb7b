"""Offers in the catalog format of the Dataspace Protocol 2025-1."""

from collections.abc import Mapping
from urllib.parse import quote, urlsplit

from fedinspect.aas.names import API_PATH, Json, asset_id, in_url, package_path, page_path, shell_id
from fedinspect.aas.offers import Offer

VERSION = "2025-1"
PATH = f"/dsp/{VERSION}"
CONTEXT = "https://w3id.org/dspace/2025/1/context.jsonld"
PERMISSION = [{"action": "use"}]
TRANSFER = "HttpData-PULL"


def participant_id(url: str) -> str:
    """Return the `did:web` of the coordinator at this address."""
    return f"did:web:{quote(urlsplit(url).netloc.removesuffix(':443'), safe='')}"


def versions() -> Json:
    return {"protocolVersions": [{"version": VERSION, "path": PATH, "binding": "HTTPS"}]}


def description(offer: Offer, url: str) -> Json:
    """Return what every data space is told about an offer, in DCAT's terms."""
    return {
        "dct:title": offer.release,
        "dct:description": offer.description,
        "dct:issued": offer.created.isoformat(),
        "dct:license": offer.licence,
        "dcat:version": str(offer.version),
        "dcat:keyword": [offer.task, *offer.classes],
        "dcat:landingPage": {"@id": url + page_path(offer.release)},
        "dct:relation": {"@id": f"{url}{API_PATH}/shells/{in_url(shell_id(offer.release))}"},
    }


def _service(url: str) -> Json:
    return {"@id": f"{participant_id(url)}#catalog", "@type": "DataService", "endpointURL": url + PATH}


def _dataset(offer: Offer, url: str, *, is_open: bool) -> Json:
    return {
        "@id": asset_id(offer.release),
        "@type": "Dataset",
        **description(offer, url),
        "dct:accessRights": "open" if is_open else "with a token from the operator",
        "hasPolicy": [
            {"@id": f"urn:fedinspect:offer:{offer.release}", "@type": "Offer", "permission": PERMISSION}
        ],
        "distribution": [
            {
                "@type": "Distribution",
                "format": TRANSFER,
                "accessService": _service(url),
                "dcat:downloadURL": {"@id": url + package_path(offer.release)},
            }
        ],
    }


def dataset(offer: Offer, url: str, *, is_open: bool) -> Json:
    return {"@context": [CONTEXT], **_dataset(offer, url, is_open=is_open)}


def catalog(offers: Mapping[Offer, bool], url: str) -> Json:
    """`offers` says of each whether it is open. The protocol forbids an empty list of datasets."""
    datasets = [_dataset(offer, url, is_open=is_open) for offer, is_open in offers.items()]
    return {
        "@context": [CONTEXT],
        "@id": f"{url}/catalog",
        "@type": "Catalog",
        "participantId": participant_id(url),
        "service": [_service(url)],
        **({"dataset": datasets} if datasets else {}),
    }


def error(code: int, reason: str) -> Json:
    return {"@context": [CONTEXT], "@type": "CatalogError", "code": str(code), "reason": [reason]}
