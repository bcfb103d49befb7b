"""Generated passwords, and sessions in the browser."""

import hashlib
import hmac
import secrets
import threading
import time
from collections.abc import Callable, Mapping

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from fedinspect.errors import UserError
from fedinspect.web.rate_limits import RateLimit
from fedinspect.web.request_bodies import read_form

SESSION_SECONDS = 12 * 3600


def random_password() -> str:
    return secrets.token_urlsafe(18)


def hashed(password: str) -> str:
    """A password or a token is long and random, and never chosen, so a slow hash would add nothing."""
    return hashlib.sha256(password.strip().encode(errors="replace")).hexdigest()


def address_of(request: Request) -> str:
    return request.client.host if request.client else ""


class Logins:
    """`hashes` returns the hash of each name's password. A new password ends that name's sessions."""

    def __init__(self, hashes: Callable[[], Mapping[str, str]], cookie: str, *, https: bool) -> None:
        self._hashes, self._cookie, self._https = hashes, cookie, https
        self._open: dict[str, tuple[float, str, str]] = {}
        self._guesses, self._guessing = RateLimit(burst=10, a_second=0.1), threading.Lock()

    def owner(self, password: str, address: str) -> str | None:
        """Return whose password it is. An address gets few wrong guesses."""
        given, known = hashed(password), self._hashes()
        with self._guessing:
            if self._guesses.is_spent(address):
                raise UserError("Too many wrong passwords. Wait a minute.")
            name = next((name for name in known if hmac.compare_digest(given, known[name])), None)
            if name is None:
                self._guesses.spend(address)
        return name

    def bearer(self, request: Request) -> str | None:
        """Return whose password the request carries as a bearer token."""
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        return self.owner(token, address_of(request)) if token else None

    async def log_in(self, request: Request, field: str, form: Callable[[int], Response]) -> Response:
        """Open a session for the password in a posted field. `form` renders the page, with a status."""
        if request.method != "POST":
            return form(200)
        name = self.owner((await read_form(request)).get(field, ""), address_of(request))
        return self.begin(name) if name else form(401)

    def begin(self, name: str) -> Response:
        self._open = {token: session for token, session in self._open.items() if time.time() < session[0]}
        token = secrets.token_urlsafe(32)
        self._open[token] = (time.time() + SESSION_SECONDS, name, self._hashes()[name])
        response = RedirectResponse("/", 303)
        response.set_cookie(
            self._cookie, token, SESSION_SECONDS, secure=self._https, httponly=True, samesite="strict"
        )
        return response

    def visitor(self, request: Request) -> str | None:
        """Return whose open session the request belongs to."""
        ends, name, password = self._open.get(self._token(request), (0, "", ""))
        return name if time.time() < ends and password == self._hashes().get(name) else None

    def end(self, request: Request) -> Response:
        self._open.pop(self._token(request), None)
        return RedirectResponse("/login", 303)

    def form_token(self, request: Request) -> str:
        """Return what a form must echo. A page on another port gets the cookie sent, but not this."""
        return hashlib.sha256(f"form {self._token(request)}".encode()).hexdigest()

    def is_form_token(self, request: Request, given: str) -> bool:
        return hmac.compare_digest(given.encode(), self.form_token(request).encode())

    def _token(self, request: Request) -> str:
        return request.cookies.get(self._cookie, "")
