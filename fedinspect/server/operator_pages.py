"""The operator's pages, health check and metrics."""

import hmac
import secrets
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import parse_qsl

from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from fedinspect.errors import UserError
from fedinspect.home import LOW_DISK_BYTES
from fedinspect.pages import page_templates
from fedinspect.server import enrolment, registry
from fedinspect.server.home import CoordinatorHome
from fedinspect.server.login import SESSION_SECONDS, Sessions
from fedinspect.server.metrics import prometheus_text
from fedinspect.server.rate_limits import RateLimit
from fedinspect.server.request_bodies import read_body
from fedinspect.server.status import status

_COOKIE = "fedinspect_operator"
_AUDIT_PAGE = 100

Page = Callable[[Request, dict[str, str]], Response]


class OperatorPages:
    """`private` says that the port is on loopback, where metrics need no password."""

    def __init__(self, home: CoordinatorHome, superlink_up: Callable[[], bool], *, private: bool) -> None:
        self._home, self._superlink_up, self._private = home, superlink_up, private
        self._sessions = Sessions(home)
        self._guesses = RateLimit(burst=10, a_second=0.1)
        self._templates = page_templates("fedinspect.server")

    def app(self) -> Starlette:
        routes = [
            Route("/", self._guarded(self._overview)),
            Route("/releases", self._guarded(self._releases)),
            Route("/invites", self._guarded(self._invites), methods=["GET", "POST"]),
            Route("/audit", self._guarded(self._audit)),
            Route("/logout", self._guarded(self._logout), methods=["POST"]),
            Route("/login", self._login, methods=["GET", "POST"]),
            Route("/health", self._health),
            Route("/metrics", self._metrics),
        ]
        return Starlette(
            routes=routes, exception_handlers={UserError: lambda _, error: PlainTextResponse(str(error), 400)}
        )

    def _render(self, request: Request, page: str, code: int = 200, **content: Any) -> Response:
        nonce = secrets.token_urlsafe(16)
        token = self._sessions.form_token(request.cookies.get(_COOKIE, ""))
        html = self._templates.get_template(f"{page}.html").render(
            page=page, nonce=nonce, form_token=token, **content
        )
        policy = (
            f"default-src 'none'; style-src 'unsafe-inline'; script-src 'nonce-{nonce}'; connect-src 'self'; "
            "img-src data:; form-action 'self'; frame-ancestors 'none'"
        )
        return HTMLResponse(html, code, {"content-security-policy": policy, "cache-control": "no-store"})

    def _guarded(self, page: Page) -> Callable[[Request], Awaitable[Response]]:
        async def guarded(request: Request) -> Response:
            token = request.cookies.get(_COOKIE, "")
            if not self._sessions.is_open(token):
                return RedirectResponse("/login", 303)
            form = await _form(request)
            given = form.get("form_token", "").encode()
            if request.method == "POST" and not hmac.compare_digest(
                given, self._sessions.form_token(token).encode()
            ):
                return PlainTextResponse("This form is out of date. Reload the page.", 403)
            return await run_in_threadpool(page, request, form)

        return guarded

    def _is_password(self, request: Request, password: str) -> bool:
        address = request.client.host if request.client else ""
        if self._guesses.is_spent(address):
            raise UserError("Too many wrong passwords. Wait a minute.")
        if self._sessions.is_password(password):
            return True
        self._guesses.spend(address)
        return False

    async def _login(self, request: Request) -> Response:
        if request.method != "POST":
            return self._render(request, "login", wrong=False)
        if not self._is_password(request, (await _form(request)).get("password", "")):
            return self._render(request, "login", 401, wrong=True)
        response = RedirectResponse("/", 303)
        response.set_cookie(
            _COOKIE,
            self._sessions.begin(),
            SESSION_SECONDS,
            secure=not self._private,
            httponly=True,
            samesite="strict",
        )
        return response

    def _logout(self, request: Request, _form: dict[str, str]) -> Response:
        self._sessions.end(request.cookies[_COOKIE])
        return RedirectResponse("/login", 303)

    def _overview(self, request: Request, _form: dict[str, str]) -> Response:
        return self._render(request, "overview", status=status(self._home))

    def _releases(self, request: Request, _form: dict[str, str]) -> Response:
        return self._render(request, "releases", releases=registry.releases(self._home))

    def _invites(self, request: Request, form: dict[str, str]) -> Response:
        plant, invite, problem = form.get("plant", "").strip(), None, None
        if request.method == "POST":
            try:
                invite = enrolment.invite(self._home, plant)
            except UserError as error:
                problem = str(error)
        waiting = status(self._home)["invites"]
        return self._render(
            request,
            "invites",
            400 if problem else 200,
            plant=plant,
            invite=invite,
            problem=problem,
            waiting=waiting,
        )

    def _audit(self, request: Request, _form: dict[str, str]) -> Response:
        before = request.query_params.get("before", "")
        entries = self._home.audit.latest(
            _AUDIT_PAGE, before=int(before[:18]) if before.isdecimal() else 2**62
        )
        try:
            (count, head), problem = self._home.audit.verify(), None
        except UserError as error:
            (count, head), problem = (0, ""), str(error)
        return self._render(request, "audit", entries=entries, count=count, head=head, problem=problem)

    def _health(self, _request: Request) -> Response:
        checks = {"superlink": self._superlink_up(), "disk": self._home.free_bytes() >= LOW_DISK_BYTES}
        return JSONResponse({"healthy": all(checks.values())} | checks, 200 if all(checks.values()) else 503)

    async def _metrics(self, request: Request) -> Response:
        # A web page can point a name of its own at loopback, but cannot then call it localhost.
        local = self._private and request.url.hostname in ("localhost", "127.0.0.1", "::1")
        if not local and not self._is_password(
            request, request.headers.get("authorization", "").removeprefix("Bearer ")
        ):
            return PlainTextResponse("Send the operator's password as a bearer token.", 401)
        text = await run_in_threadpool(prometheus_text, self._home, superlink_up=self._superlink_up())
        return Response(text, media_type=CONTENT_TYPE_LATEST)


async def _form(request: Request) -> dict[str, str]:
    return dict(parse_qsl((await read_body(request, 4096)).decode(errors="replace")))
