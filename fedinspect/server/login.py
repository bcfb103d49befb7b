"""The operator's password, and sessions in the browser."""

import hashlib
import hmac
import secrets
import time

from fedinspect.server.home import CoordinatorHome

SESSION_SECONDS = 12 * 3600


def _hashed(password: str) -> str:
    """The password is 144 random bits and never chosen, so a slow hash would add nothing."""
    return hashlib.sha256(password.strip().encode()).hexdigest()


def new_password(home: CoordinatorHome) -> str:
    """Replace the password, which ends every session."""
    password = secrets.token_urlsafe(18)
    with home.database.transaction():
        home.database.set(password=_hashed(password))
        home.audit.record("password set")
    return password


class Sessions:
    def __init__(self, home: CoordinatorHome) -> None:
        self._home = home
        self._open: dict[str, tuple[float, str]] = {}

    def is_password(self, password: str) -> bool:
        return hmac.compare_digest(_hashed(password), self._home.database.setting("password") or "")

    def begin(self) -> str:
        self._open = {token: session for token, session in self._open.items() if self.is_open(token)}
        token = secrets.token_urlsafe(32)
        self._open[token] = (time.time() + SESSION_SECONDS, self._home.database.setting("password"))
        return token

    def is_open(self, token: str) -> bool:
        ends, password = self._open.get(token, (0, ""))
        return time.time() < ends and password == self._home.database.setting("password")

    def end(self, token: str) -> None:
        self._open.pop(token, None)

    @staticmethod
    def form_token(token: str) -> str:
        """Return what a form must echo. A page on another port gets the cookie sent, but not this."""
        return hashlib.sha256(f"form {token}".encode()).hexdigest()
