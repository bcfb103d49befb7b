"""Decides who gets in over HTTP, before anything reads the request."""

from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fedinspect.errors import UserError
from fedinspect.hosts import is_loopback
from fedinspect.web.login import Logins
from fedinspect.web.request_bodies import MAX_FORM_BYTES, read_body

MAX_UPLOAD_BYTES = 16 << 20
_OPEN = frozenset({"/health", "/login"})
_MOST_BYTES = dict.fromkeys(_OPEN, MAX_FORM_BYTES) | {"/v1/labels": 256 << 10}
"""No part is answered while JSON is being checked."""


def refusal(code: int, message: str, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"detail": message.encode(errors="replace").decode()}, code, headers)


def replaying(body: bytes, receive: Receive) -> Receive:
    """Hand on a body that has been read."""
    waiting: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return waiting.pop() if waiting else await receive()

    return replay


class Door:
    """Without `logins` the port is on loopback, and only a web page in the user's browser is a stranger.

    Leaves the account's name in `scope["account"]`.
    """

    def __init__(self, app: ASGIApp, logins: Logins | None) -> None:
        self._app, self._logins = app, logins

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            turned_away = self._check(request)
        except UserError as error:
            turned_away = refusal(429, str(error))
        except ValueError:
            turned_away = refusal(400, "The request's Host or Origin is malformed.")
        if not turned_away and request.method == "POST" and not scope["path"].endswith("/inspect"):
            try:
                most = _MOST_BYTES.get(scope["path"], MAX_UPLOAD_BYTES)
                receive = replaying(await read_body(request, most), receive)
            except UserError as error:
                turned_away = refusal(413, str(error))
        await (turned_away or self._app)(scope, receive, send)

    def _check(self, request: Request) -> Response | None:
        host, origin, path = (
            request.headers.get("host", ""),
            request.headers.get("origin"),
            request.scope["path"],
        )
        request.scope["account"] = None
        if origin is not None and urlsplit(origin).netloc != host:
            return refusal(403, "Pages of other sites may not use this service.")
        if path in _OPEN:
            return None
        if not self._logins:
            # A web page can point a name of its own at loopback, but cannot then call it localhost.
            local = is_loopback(urlsplit(f"//{host}").hostname or "localhost")
            return None if local else refusal(403, "Call this service 127.0.0.1, or start it with --host.")
        if account := self._logins.bearer(request) or self._logins.visitor(request):
            request.scope["account"] = account
            return None
        if "text/html" in request.headers.get("accept", ""):
            return RedirectResponse("/login", 303)
        return refusal(401, "Send an account's token as a bearer token.", {"www-authenticate": "Bearer"})
