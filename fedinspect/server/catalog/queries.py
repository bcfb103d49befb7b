"""Reading the AAS API's parameters, and answering in pages."""

import base64
import json
import re
from collections.abc import Callable, Iterable
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from fedinspect.aas.names import in_url

LARGEST_PAGE = 1000
_USUAL_PAGE = 100
_PAGE_BYTES = 16 << 20
_MOST_ASSET_IDS = 20

Rows = Callable[[int], Iterable[tuple[int, Iterable[str]]]]
"""From a row's number to the rows from there on, each with its items as JSON."""


def decoded(text: str) -> str:
    try:
        return base64.b64decode(
            text.rstrip("=") + "=" * (-len(text.rstrip("=")) % 4), "-_", validate=True
        ).decode()
    except ValueError as error:
        raise HTTPException(400, "Identifiers must be encoded as base64url.") from error


def choice(request: Request, name: str, *choices: str) -> str:
    """Return one of the choices; by default the first."""
    given = request.query_params.get(name, choices[0]).lower()
    for known in choices:
        if known.lower() == given:
            return known
    raise HTTPException(400, f"{name} must be one of: {', '.join(choices)}.")


def is_deep(request: Request) -> bool:
    choice(request, "extent", "withoutBlobValue", "withBlobValue")
    return choice(request, "level", "deep", "core") == "deep"


def identifiers(request: Request, name: str) -> list[str]:
    """They may be repeated, or separated by commas."""
    return [decoded(text) for given in request.query_params.getlist(name) for text in given.split(",")]


def _text(content: Any) -> str:
    if not isinstance(content, str):
        raise TypeError("not text")
    return content.encode().decode()


def asset_ids(request: Request) -> list[tuple[str, str]]:
    try:
        given = [json.loads(text) for text in identifiers(request, "assetIds")]
        pairs = [pair for each in given for pair in (each if isinstance(each, list) else [each])]
        if len(pairs) > _MOST_ASSET_IDS:
            raise HTTPException(400, f"Give at most {_MOST_ASSET_IDS} assetIds.")
        return [(_text(pair["name"]), _text(pair["value"])) for pair in pairs]
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise HTTPException(400, "Each of assetIds must be JSON with a name and a value.") from error


def semantic_id(request: Request) -> str | None:
    """Clients send either the id itself or a whole reference."""
    if "semanticId" not in request.query_params:
        return None
    text = decoded(request.query_params["semanticId"])
    try:
        return _text(json.loads(text)["keys"][0]["value"]) if text.startswith("{") else text
    except (ValueError, TypeError, LookupError, RecursionError) as error:
        raise HTTPException(400, "semanticId must be an id, or a reference as JSON.") from error


def page(request: Request, rows: Rows) -> Response:
    """A cursor names a row and an item of it, so it stays good while releases come and go."""
    limit = request.query_params.get("limit", str(_USUAL_PAGE))
    if not re.fullmatch("0*[1-9][0-9]{0,17}", limit):
        raise HTTPException(400, "limit must be a whole number from 1.")
    if not (
        cursor := re.fullmatch(
            "([0-9]{1,18}):([0-9]{1,18})", decoded(request.query_params.get("cursor", "")) or "0:0"
        )
    ):
        raise HTTPException(400, "cursor must be one that an earlier page gave.")
    start, most = (int(cursor[1]), int(cursor[2])), min(int(limit[-18:]), LARGEST_PAGE)
    items: list[str] = []
    size, paging = 0, {}
    for place, item in (((number, n), item) for number, row in rows(start[0]) for n, item in enumerate(row)):
        if place < start:
            continue
        if len(items) == most or size > _PAGE_BYTES:
            paging["cursor"] = in_url("{}:{}".format(*place))
            break
        items.append(item)
        size += len(item)
    body = f'{{"paging_metadata":{json.dumps(paging)},"result":[{",".join(items)}]}}'
    return Response(body, media_type="application/json")


def page_of(request: Request, items: Iterable[Any]) -> Response:
    return page(request, lambda _: [(0, map(json.dumps, items))])
