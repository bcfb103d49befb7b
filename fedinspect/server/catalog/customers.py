"""The tokens with which customers fetch weights. Only their hashes are kept."""

import secrets
from collections.abc import Sequence

from fedinspect.errors import UserError
from fedinspect.federation.documents import require_name
from fedinspect.server.home import CoordinatorHome
from fedinspect.web.login import hashed


def new_token(home: CoordinatorHome, customer: str, usecases: Sequence[str] = ()) -> str:
    """Return a token for these use cases, or for all. It replaces any earlier one of the customer."""
    require_name(customer, "A customer's name")
    for usecase in usecases:
        require_name(usecase, "A use case's id")
    token = secrets.token_hex(24)
    with home.database.transaction():
        row = (customer, hashed(token), " ".join(usecases))
        home.database.run("INSERT OR REPLACE INTO customers VALUES (?, ?, ?)", *row)
        home.audit.record("token given", customer=customer, usecases=list(usecases))
    return token


def revoke_token(home: CoordinatorHome, customer: str) -> None:
    with home.database.transaction():
        if not home.database.run("DELETE FROM customers WHERE name = ?", customer).rowcount:
            raise UserError(f"'{customer}' has no token. 'fedinspect server catalog' lists the customers.")
        home.audit.record("token revoked", customer=customer)


def customers(home: CoordinatorHome) -> dict[str, list[str]]:
    """Return each customer's use cases; none stands for all."""
    rows = home.database.run("SELECT name, usecases FROM customers ORDER BY name")
    return {name: usecases.split() for name, usecases in rows}


def may_fetch(home: CoordinatorHome, token: str, usecase: str) -> bool:
    row = home.database.row("SELECT usecases FROM customers WHERE token_hash = ?", hashed(token))
    return row is not None and (not row["usecases"] or usecase in row["usecases"].split())
