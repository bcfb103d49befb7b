"""Registers an offer with an Eclipse Dataspace Connector, through version 4 of its management API."""

import re
from pathlib import Path

import httpx

from fedinspect.aas import dataspace
from fedinspect.aas.names import PACKAGE_TYPE, Json, package_path
from fedinspect.aas.offers import Offer
from fedinspect.errors import UserError
from fedinspect.web.outbound import address, client, reaching, trusting

VAULT_SECRET = "fedinspect-catalog-token"  # noqa: S105 - the name under which the connector keeps it

_CONTEXT = ["https://w3id.org/edc/connector/management/v2"]


def documents(offer: Offer, url: str, *, is_open: bool, policy: str | None = None) -> dict[str, Json]:
    """Return what the connector must hold, by collection. `policy` is the id of one that it has already.

    No token is in them: the connector reads it from its own vault.
    """
    name = f"fedinspect-{offer.release}"
    source = {"type": "HttpData", "baseUrl": url + package_path(offer.release)}
    if not is_open:
        source |= {"authKey": "Authorization", "secretName": VAULT_SECRET}
    asset = {
        "@type": "Asset",
        "properties": {
            "name": offer.release,
            "contenttype": PACKAGE_TYPE,
            **dataspace.description(offer, url),
        },
        "dataAddress": {"@type": "DataAddress", **source},
        "dataplaneMetadata": {"@type": "DataplaneMetadata", "properties": source},
    }
    anyone = {"@type": "PolicyDefinition", "policy": {"@type": "Set", "permission": dataspace.PERMISSION}}
    selector = {
        "@type": "Criterion",
        "operandLeft": "https://w3id.org/edc/v0.0.1/ns/id",
        "operator": "=",
        "operandRight": name,
    }
    contract = {
        "@type": "ContractDefinition",
        "accessPolicyId": policy or name,
        "contractPolicyId": policy or name,
        "assetsSelector": [selector],
    }
    needed: dict[str, Json] = {
        "assets": asset,
        **({} if policy else {"policydefinitions": anyone}),
        "contractdefinitions": contract,
    }
    return {collection: {"@context": _CONTEXT, "@id": name, **body} for collection, body in needed.items()}


def register(
    management: str, needed: dict[str, Json], *, api_key: str | None = None, ca: Path | None = None
) -> dict[str, str]:
    """Create each document, or replace it if it is there. Return which of the two, by collection."""
    base, done = address(management), {}
    base += "" if re.search(r"/v\d\w*$", base) else "/v4"
    if api_key and not re.fullmatch(r"[!-~][ -~]*", api_key):
        raise UserError("--api-key holds characters that a header cannot. Copy it again.")
    headers = {"x-api-key": api_key} if api_key else {}
    with client(base, trusting(ca)) as http, reaching(base):
        for collection, document in needed.items():
            place = f"{base}/{collection}"
            answer, done[collection] = http.post(place, json=document, headers=headers), "created"
            if answer.status_code == httpx.codes.CONFLICT:
                place += f"/{document['@id']}" if collection == "policydefinitions" else ""
                answer, done[collection] = http.put(place, json=document, headers=headers), "updated"
            if not answer.is_success:
                raise UserError(f"{place} answered {answer.status_code}. {_remedy(answer)}")
    return done


def _remedy(answer: httpx.Response) -> str:
    if answer.status_code in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):
        return "Give the connector's key with --api-key."
    if answer.status_code == httpx.codes.NOT_FOUND:
        return "Give the address of the management API, such as http://localhost:8181/management."
    return answer.text[:500]
