"""The catalog's routes on the coordinator's public port."""

import asyncio
from datetime import UTC, datetime
from functools import partial

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from fedinspect.aas import dataspace as protocol
from fedinspect.aas.names import API_PATH, PLOT, package_path, page_path
from fedinspect.aas.publishers import PUBLISHER_PATH, Publisher
from fedinspect.federation.documents import RefusedError, Signed
from fedinspect.server.catalog import dataspace, downloads
from fedinspect.server.catalog.descriptors import Descriptors
from fedinspect.server.catalog.pages import CatalogPages
from fedinspect.server.catalog.repository import Handler, Repository
from fedinspect.server.home import CoordinatorHome
from fedinspect.web.login import address_of
from fedinspect.web.rate_limits import RateLimit
from fedinspect.web.request_bodies import read_body

_AT_ONCE = 3
"""Anyone may ask, so the catalog gets few of the threads that a run needs too."""
_LARGEST_MESSAGE = 32 << 10


def _introduction(home: CoordinatorHome, _request: Request) -> Response:
    authority = home.database.setting("authority")
    vouched = authority and Signed(
        text=authority, signature=home.signer.sign("authority", authority.encode())
    )
    return JSONResponse(Publisher(key=home.signer.public, authority=vouched).model_dump())


def _unknown(_request: Request) -> Response:
    raise downloads.not_published()


def _refusal(request: Request, error: HTTPException) -> Response:
    """Each standard has its own form of an error."""
    code, path = error.status_code, request.url.path
    if path.startswith(protocol.PATH):
        return JSONResponse(protocol.error(code, error.detail), code, error.headers)
    if not path.startswith(API_PATH):
        return PlainTextResponse(error.detail, code, error.headers)
    now = datetime.now(UTC).isoformat(timespec="seconds")
    message = {"code": str(code), "messageType": "Error", "text": error.detail, "timestamp": now}
    return JSONResponse({"messages": [message]}, code, error.headers)


def catalog_routes(home: CoordinatorHome) -> list[Route]:
    limit, turns = RateLimit(burst=3000, a_second=100), asyncio.Semaphore(_AT_ONCE)

    def route(path: str, handler: Handler, method: str = "GET") -> Route:
        async def endpoint(request: Request) -> Response:
            try:
                if not limit.spend(address_of(request)):
                    raise HTTPException(429, "Too many requests from this address. Wait a minute.")
                if method == "POST":
                    request.state.body = await read_body(request, _LARGEST_MESSAGE)
                async with turns:
                    return await run_in_threadpool(handler, request)
            except HTTPException as error:
                return _refusal(request, error)
            except RefusedError as error:
                code = 413 if error.refusal == "too-large" else 400
                return _refusal(request, HTTPException(code, str(error)))

        return Route(path, endpoint, methods=[method])

    pages, release = CatalogPages(home), "{release}"
    standard = Repository(home).handlers() | Descriptors(home).handlers() | {"/{rest:path}": _unknown}
    return [
        *(route(API_PATH + path, handler) for path, handler in standard.items()),
        route("/", lambda _: RedirectResponse("/catalog")),
        route("/catalog", pages.index),
        route(PUBLISHER_PATH, partial(_introduction, home)),
        route(page_path(release), pages.release),
        route(
            f"{page_path(release)}/{PLOT}",
            lambda request: downloads.attachment(home, request, request.path_params["release"], PLOT),
        ),
        route(
            package_path(release),
            lambda request: downloads.package(home, request, request.path_params["release"]),
        ),
        route("/.well-known/dspace-version", lambda _: JSONResponse(protocol.versions())),
        route("/.well-known/did.json", partial(dataspace.did_document, home)),
        route(f"{protocol.PATH}/catalog/request", partial(dataspace.catalog, home), "POST"),
        route(f"{protocol.PATH}/catalog/datasets/{{dataset}}", partial(dataspace.dataset, home)),
    ]
