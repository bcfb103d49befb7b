"""The operator's password."""

from fedinspect.server.home import CoordinatorHome
from fedinspect.web.login import Logins, hashed, random_password


def new_password(home: CoordinatorHome) -> str:
    """Replace the password, which ends every session."""
    password = random_password()
    with home.database.transaction():
        home.database.set(password=hashed(password))
        home.audit.record("password set")
    return password


def operator_logins(home: CoordinatorHome, *, https: bool) -> Logins:
    return Logins(
        lambda: {"operator": home.database.setting("password") or ""}, "fedinspect_operator", https=https
    )
