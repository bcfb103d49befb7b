"""The coordinator's one public port: enrolment, use cases, releases, the catalog and Flower's routes."""

import asyncio
import sqlite3
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Route

from fedinspect import __version__
from fedinspect.federation.documents import CheckIn, Enrolment, Hello, Refusal, RefusedError, Standing
from fedinspect.federation.flower.objects import MAX_REQUEST_BYTES
from fedinspect.federation.flower.superlink import LinkDownError
from fedinspect.federation.flower.switchboard import ROUTES, Line, Switchboard
from fedinspect.federation.messages import PROTOCOL
from fedinspect.federation.signing import KEY_HEADER, SESSION_HEADER, is_authentic
from fedinspect.server import enrolment, registry, usecases
from fedinspect.server.catalog.routes import catalog_routes
from fedinspect.server.home import CoordinatorHome
from fedinspect.server.presence import Presence
from fedinspect.shared_models.release import MANIFEST, SIGNATURE, Release
from fedinspect.web.login import address_of
from fedinspect.web.rate_limits import RateLimit
from fedinspect.web.request_bodies import read_body

SMALL_REQUEST_BYTES = 32 << 10
LONGEST_POLL = 20.0
"""Seconds. Proxies drop connections that are silent for much longer."""

_UPLOADS_AT_ONCE = 16
"""The others wait in the network, and not in memory."""
_STATUS: dict[Refusal, int] = {
    "unknown": 401, "signature": 401, "revoked": 403, "unconfirmed": 403, "invite": 403, "not-found": 404,
    "superseded": 409, "reconnect": 409, "too-late": 410, "too-large": 413, "too-fast": 429, "malformed": 400,
    "unavailable": 503,
}  # fmt: skip
_NOT_FOUND: tuple[Refusal, str] = "not-found", "The coordinator has no such thing."
_TOO_MANY_REFUSED: tuple[Refusal, str] = (
    "too-fast",
    "Too many refused requests from this address. Wait a minute.",
)


def _document(content: BaseModel) -> Response:
    return Response(content.model_dump_json(), media_type="application/json")


class Gateway:
    def __init__(self, home: CoordinatorHome, presence: Presence, board: Callable[[], Switchboard]) -> None:
        self._home, self._presence, self._board = home, presence, board
        self._uploads = asyncio.Semaphore(_UPLOADS_AT_ONCE)
        self._requests = RateLimit(burst=1000, a_second=300)
        self._downloads = RateLimit(burst=60, a_second=0.5)
        self._strangers = RateLimit(burst=30, a_second=0.5)

    def app(self) -> Starlette:
        routes = [
            Route("/v1/hello", self._hello),
            Route("/v1/enrol", self._enrol, methods=["POST"]),
            Route("/v1/check-in", self._check_in, methods=["POST"]),
            Route("/v1/usecases/{usecase}", self._usecase),
            Route("/v1/usecases/{usecase}/start", self._start),
            Route("/v1/releases/{usecase}/{version:int}/{file}", self._release_file),
            *(Route(f"/v1/fleet/{route}", self._fleet, methods=["POST"]) for route in ROUTES),
            *catalog_routes(self._home),
        ]
        handled = (RefusedError, ValidationError, LinkDownError, sqlite3.OperationalError)
        return Starlette(routes=routes, exception_handlers=dict.fromkeys(handled, self._refuse))

    async def _refuse(self, request: Request, error: Exception) -> Response:
        if isinstance(error, ValidationError):
            error = RefusedError("malformed", "The request is not in the expected form.")
        if not isinstance(error, RefusedError):
            error = RefusedError("unavailable", "The coordinator cannot serve this at the moment.")
        # Only failures count against an address: many plants may share one.
        if error.refusal in ("unknown", "signature", "invite") and not self._strangers.spend(
            address_of(request)
        ):
            error = RefusedError(*_TOO_MANY_REFUSED)
        answer = {"refusal": error.refusal, "message": str(error)}
        return JSONResponse(
            answer, _STATUS[error.refusal], {"connection": "close"} if error.refusal == "too-large" else None
        )

    async def _signed(self, request: Request, most_bytes: int) -> bytes:
        body = await read_body(request, most_bytes)
        if not is_authentic(request.method, request.url.path, body, request.headers, now=time.time()):
            raise RefusedError("signature", "The request's signature is wrong or too old.")
        return body

    async def _from_plant(self, request: Request, most_bytes: int = SMALL_REQUEST_BYTES) -> tuple[str, bytes]:
        """Return the plant's key and the body. Nothing is read from a stranger."""
        key = request.headers.get(KEY_HEADER, "")
        enrolment.require_enrolled(self._home, key)
        body = await self._signed(request, most_bytes)
        if not self._requests.spend(key):
            raise RefusedError("too-fast", "Too many requests from this plant.")
        return key, body

    async def _hello(self, _request: Request) -> Response:
        return _document(Hello(protocol=PROTOCOL, software=__version__, time=time.time()))

    async def _enrol(self, request: Request) -> Response:
        if self._strangers.is_spent(address_of(request)):
            raise RefusedError(*_TOO_MANY_REFUSED)
        token = Enrolment.model_validate_json(await self._signed(request, 1024)).token
        await run_in_threadpool(enrolment.enrol, self._home, token, request.headers[KEY_HEADER])
        return Response()

    async def _check_in(self, request: Request) -> Response:
        key, body = await self._from_plant(request)
        return _document(await run_in_threadpool(self._standing, key, CheckIn.model_validate_json(body)))

    def _standing(self, key: str, said: CheckIn) -> Standing:
        self._presence.check_in(key, said)
        return Standing(
            time=time.time(),
            interval=self._presence.patience / 6,
            usecases={name: signed.hash for name, signed in usecases.offered(self._home).items()},
            pointers={
                name: signed
                for name, signed in registry.pointers(self._home).items()
                if name in said.contributions
            },
        )

    async def _usecase(self, request: Request) -> Response:
        await self._from_plant(request)
        if not (signed := usecases.offered(self._home).get(request.path_params["usecase"])):
            raise RefusedError(*_NOT_FOUND)
        return _document(signed)

    async def _start(self, request: Request) -> Response:
        key, _ = await self._from_plant(request)
        if (usecase := request.path_params["usecase"]) not in usecases.offered(self._home):
            raise RefusedError(*_NOT_FOUND)
        return self._download(key, self._home.start_file(usecase))

    async def _release_file(self, request: Request) -> Response:
        key, _ = await self._from_plant(request)
        usecase, version, file = (request.path_params[name] for name in ("usecase", "version", "file"))
        if not registry.is_released(self._home, usecase, version):
            raise RefusedError(*_NOT_FOUND)
        release = Release.open(self._home.release_folder(usecase, version))
        if file not in (MANIFEST, SIGNATURE, *release.manifest.parts):
            raise RefusedError(*_NOT_FOUND)
        return self._download(key, release.folder / file)

    def _download(self, key: str, file: Path) -> Response:
        if not file.is_file():
            raise RefusedError(*_NOT_FOUND)
        if not self._downloads.spend(key):
            raise RefusedError("too-fast", "Too many downloads by this plant. Wait a minute.")
        return FileResponse(file, media_type="application/octet-stream")

    async def _fleet(self, request: Request) -> Response:
        route = request.url.path.rpartition("/")[2]
        if route != "push-object":
            return await self._relay(request, route, SMALL_REQUEST_BYTES)
        enrolment.require_enrolled(self._home, request.headers.get(KEY_HEADER, ""))
        async with self._uploads:
            return await self._relay(request, route, MAX_REQUEST_BYTES)

    async def _relay(self, request: Request, route: str, most_bytes: int) -> Response:
        key, body = await self._from_plant(request, most_bytes)
        board, session = self._board(), request.headers[SESSION_HEADER]
        self._presence.hear(key)
        if route == "pull-messages":
            line = board.asks_for_work(key, session)
            if not await self._work_arrives(line) or await request.is_disconnected():
                return Response()
            enrolment.require_enrolled(self._home, key)
        answer = await run_in_threadpool(board.relay, key, session, route, body, request.headers)
        return Response(answer, media_type="application/protobuf")

    async def _work_arrives(self, line: Line) -> bool:
        """Hold the poll, giving way to any newer one of the same plant."""
        woken, loop = asyncio.Event(), asyncio.get_running_loop()
        line.rouse()
        line.wake = wake = lambda: loop.call_soon_threadsafe(woken.set)
        if not line.has_work:
            with suppress(TimeoutError):
                await asyncio.wait_for(woken.wait(), min(LONGEST_POLL, self._presence.patience))
        if line.wake is not wake:
            return False
        line.wake = None
        return line.has_work
