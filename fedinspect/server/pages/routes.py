"""The operator's pages, health check and metrics."""

from collections.abc import Awaitable, Callable
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from fedinspect.errors import UserError
from fedinspect.home import LOW_DISK_BYTES
from fedinspect.pages import page_templates
from fedinspect.server import enrolment, registry
from fedinspect.server.home import CoordinatorHome
from fedinspect.server.pages.metrics import federation_metrics
from fedinspect.server.pages.password import operator_logins
from fedinspect.server.status import plant_states, status, summary, tally
from fedinspect.web.gauges import prometheus_text
from fedinspect.web.html import page_response
from fedinspect.web.request_bodies import read_form

_AUDIT_PAGE = 100

Page = Callable[[Request, dict[str, str]], Response]


class OperatorPages:
    """`private` says that the port is on loopback, where metrics need no password."""

    def __init__(self, home: CoordinatorHome, superlink_up: Callable[[], bool], *, private: bool) -> None:
        self._home, self._superlink_up, self._private = home, superlink_up, private
        self._logins = operator_logins(home, https=not private)
        self._templates = page_templates(__package__)
        self._templates.filters |= {"summary": summary, "tally": tally}

    def app(self) -> Starlette:
        routes = [
            Route("/", self._guarded(self._overview)),
            Route("/plants", self._guarded(self._plants)),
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
        template, token = self._templates.get_template(f"{page}.html"), self._logins.form_token(request)
        return page_response(template, code, page=page, form_token=token, **content)

    def _guarded(self, page: Page) -> Callable[[Request], Awaitable[Response]]:
        async def guarded(request: Request) -> Response:
            if not self._logins.visitor(request):
                return RedirectResponse("/login", 303)
            form = await read_form(request)
            if request.method == "POST" and not self._logins.is_form_token(
                request, form.get("form_token", "")
            ):
                return PlainTextResponse("This form is out of date. Reload the page.", 403)
            return await run_in_threadpool(page, request, form)

        return guarded

    async def _login(self, request: Request) -> Response:
        return await self._logins.log_in(
            request, "password", lambda code: self._render(request, "login", code, wrong=code != 200)
        )

    def _logout(self, request: Request, _form: dict[str, str]) -> Response:
        return self._logins.end(request)

    def _overview(self, request: Request, _form: dict[str, str]) -> Response:
        return self._render(request, "overview", status=status(self._home))

    def _plants(self, request: Request, _form: dict[str, str]) -> Response:
        return self._render(request, "plants", plants=plant_states(self._home))

    def _releases(self, request: Request, _form: dict[str, str]) -> Response:
        return self._render(request, "releases", releases=registry.releases(self._home))

    def _invites(self, request: Request, form: dict[str, str]) -> Response:
        plant, invite, problem = form.get("plant", "").strip(), None, None
        if request.method == "POST":
            try:
                invite = enrolment.invite(self._home, plant)
            except UserError as error:
                problem = str(error)
        return self._render(
            request,
            "invites",
            400 if problem else 200,
            plant=plant,
            invite=invite,
            problem=problem,
            waiting=enrolment.open_invites(self._home),
        )

    def _audit(self, request: Request, _form: dict[str, str]) -> Response:
        before = request.query_params.get("before", "")
        entries = self._home.audit.latest(
            _AUDIT_PAGE, before=int(before[:18]) if before.isdecimal() else 2**62
        )
        try:
            (count, head), problem = (0, "") if before else self._home.audit.verify(), None
        except UserError as error:
            (count, head), problem = (0, ""), str(error)
        return self._render(request, "audit", entries=entries, count=count, head=head, problem=problem)

    def _health(self, _request: Request) -> Response:
        checks = {"superlink": self._superlink_up(), "disk": self._home.free_bytes() >= LOW_DISK_BYTES}
        return JSONResponse({"healthy": all(checks.values())} | checks, 200 if all(checks.values()) else 503)

    async def _metrics(self, request: Request) -> Response:
        # A web page can point a name of its own at loopback, but cannot then call it localhost.
        local = self._private and request.url.hostname in ("localhost", "127.0.0.1", "::1")
        if not local and not self._logins.bearer(request):
            return PlainTextResponse("Send the operator's password as a bearer token.", 401)
        text = await run_in_threadpool(
            prometheus_text, federation_metrics(self._home, superlink_up=self._superlink_up())
        )
        return Response(text, media_type=CONTENT_TYPE_LATEST)
