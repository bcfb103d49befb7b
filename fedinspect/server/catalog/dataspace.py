"""The Dataspace Protocol's catalog requests. Contracts are negotiated at a connector, not here."""

import json

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from fedinspect.aas import dataspace
from fedinspect.aas.names import asset_id
from fedinspect.server.catalog import downloads, offering, shelf
from fedinspect.server.home import CoordinatorHome


def catalog(home: CoordinatorHome, request: Request) -> Response:
    try:
        message = json.loads(request.state.body)
        if message["@type"] != "CatalogRequestMessage" or dataspace.CONTEXT not in message["@context"]:
            raise ValueError("another message")
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise HTTPException(400, f"Send a CatalogRequestMessage of version {dataspace.VERSION}.") from error
    if message.get("filter"):
        raise HTTPException(400, "This catalog takes no filter.")
    return JSONResponse(dataspace.catalog(shelf.offers(home), shelf.address(home)))


def dataset(home: CoordinatorHome, request: Request) -> Response:
    wanted = request.path_params["dataset"]
    for offer, is_open in shelf.offers(home, wanted.removeprefix(asset_id(""))).items():
        if asset_id(offer.release) == wanted:
            return JSONResponse(dataspace.dataset(offer, shelf.address(home), is_open=is_open))
    raise downloads.not_published()


def did_document(home: CoordinatorHome, _request: Request) -> Response:
    if not (document := offering.did_document(home)):
        raise downloads.not_published()
    return JSONResponse(document)
