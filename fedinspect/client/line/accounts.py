"""The people and machines that may use a secured line, each with a token."""

import re

from fedinspect.client.line.home import LineHome
from fedinspect.errors import UserError
from fedinspect.web.login import Logins, hashed, random_password

_SHORTEST_TOKEN = 24


def add_account(home: LineHome, name: str, who: str, token: str | None = None) -> str:
    """Return the account's new token, which replaces any earlier one."""
    if not re.fullmatch(r"\w[\w .@-]{0,62}", name):
        raise UserError("An account's name is up to 63 letters, digits, spaces and . @ - _")
    token = token or random_password()
    if len(token.strip()) < _SHORTEST_TOKEN:
        raise UserError(f"A token needs at least {_SHORTEST_TOKEN} random characters.")
    with home.database.transaction():
        if token_hashes(home).get(name) != hashed(token):
            home.database.run("INSERT OR REPLACE INTO accounts VALUES (?, ?)", name, hashed(token))
            home.record(who, "", "set token", name)
    return token


def remove_account(home: LineHome, name: str, who: str) -> None:
    with home.database.transaction():
        if not home.database.run("DELETE FROM accounts WHERE name = ?", name).rowcount:
            raise UserError(f"There is no account '{name}', but: {', '.join(token_hashes(home)) or 'none'}.")
        home.record(who, "", "removed account", name)


def token_hashes(home: LineHome) -> dict[str, str]:
    return {name: digest for name, digest in home.database.run("SELECT name, hash FROM accounts")}  # noqa: C416


def line_logins(home: LineHome) -> Logins:
    return Logins(lambda: token_hashes(home), "fedinspect_line", https=True)
