"""Invites, and which plants belong to the federation."""

import secrets
import time
from collections.abc import Sequence
from typing import Any

from fedinspect.errors import UserError
from fedinspect.federation.documents import Invite, RefusedError, require_name
from fedinspect.federation.ring import MAX_PLANTS
from fedinspect.federation.signing import fingerprint
from fedinspect.server.home import CoordinatorHome
from fedinspect.web.login import hashed

INVITE_HOURS = 72.0


def invite(home: CoordinatorHome, plant: str, hours: float = INVITE_HOURS) -> str:
    """Return an invite that works once. It replaces any earlier one for the plant."""
    require_name(plant, "A plant's name")
    if not 0 < hours <= 24 * 365:
        raise UserError("An invite is valid for more than 0 hours, and at most a year.")
    database, token = home.database, secrets.token_urlsafe(24)
    if not (url := database.setting("url")):
        raise UserError("An invite holds the coordinator's address. Run 'fedinspect server start' first.")
    with database.transaction():
        others = [row["name"] for row in database.rows("SELECT name FROM plants WHERE state != 'revoked'")]
        if plant in others:
            raise UserError(f"'{plant}' is enrolled already. To give it a new key, revoke it first.")
        if len(others) >= MAX_PLANTS:
            raise UserError(f"A federation has at most {MAX_PLANTS} plants.")
        database.run("DELETE FROM invites WHERE plant = ?", plant)
        database.run(
            "INSERT INTO invites VALUES (?, ?, ?, NULL)", hashed(token), plant, time.time() + hours * 3600
        )
        home.audit.record("invited", plant=plant, hours=hours)
    return Invite(
        url=url, authority=database.setting("authority"), signer=home.signer.public, plant=plant, token=token
    ).to_text()


def open_invites(home: CoordinatorHome) -> list[dict[str, Any]]:
    query = "SELECT plant, expires FROM invites WHERE used_by IS NULL AND expires > ? ORDER BY plant"
    return home.database.rows(query, time.time())


def enrol(home: CoordinatorHome, token: str, key: str) -> None:
    """Redeem an invite. The same key may do so again, in case the answer was lost."""
    database = home.database
    with database.transaction():
        found = database.row("SELECT * FROM invites WHERE token_hash = ?", hashed(token))
        if found and found["used_by"] == key:
            return
        if not found or found["used_by"] or found["expires"] < time.time():
            state = (
                "not known, or was withdrawn"
                if not found
                else "used already"
                if found["used_by"]
                else "out of date"
            )
            raise RefusedError("invite", f"This invite is {state}. Ask the operator for a new one.")
        if database.row("SELECT 1 FROM plants WHERE key = ?", key):
            raise RefusedError("invite", "This key has been enrolled before, and cannot be again.")
        database.run("UPDATE invites SET used_by = ? WHERE token_hash = ?", key, found["token_hash"])
        database.run(
            "INSERT INTO plants (key, name, enrolled, state) VALUES (?, ?, ?, 'enrolled')",
            key,
            found["plant"],
            time.time(),
        )
        home.audit.record("enrolled", plant=found["plant"], fingerprint=fingerprint(key))


def require_enrolled(home: CoordinatorHome, key: str) -> None:
    found = home.database.row("SELECT state FROM plants WHERE key = ?", key)
    if not found:
        raise RefusedError(
            "unknown", "The coordinator does not know this plant's key. Ask the operator for an invite."
        )
    if found["state"] == "revoked":
        raise RefusedError("revoked", "The operator has revoked this plant.")
    if found["state"] == "unconfirmed":
        raise RefusedError(
            "unconfirmed",
            "The coordinator was restored from a backup, and the operator has yet to confirm this plant.",
        )


def revoke(home: CoordinatorHome, plant: str) -> None:
    """Shut a plant out from its next request on, and withdraw its invite."""
    database = home.database
    with database.transaction():
        changed = database.run(
            "UPDATE plants SET state = 'revoked' WHERE name = ? AND state != 'revoked'", plant
        ).rowcount
        if not changed + database.run("DELETE FROM invites WHERE plant = ?", plant).rowcount:
            raise UserError(
                f"No plant called '{plant}' is enrolled or invited. 'fedinspect server status' lists them."
            )
        home.audit.record("revoked", plant=plant)


def unconfirmed(home: CoordinatorHome) -> list[str]:
    return [
        row["name"]
        for row in home.database.rows("SELECT name FROM plants WHERE state = 'unconfirmed' ORDER BY name")
    ]


def confirm(home: CoordinatorHome, plants: Sequence[str]) -> None:
    """Let plants back in after a restore."""
    with home.database.transaction():
        for plant in dict.fromkeys(plants):
            if not home.database.run(
                "UPDATE plants SET state = 'enrolled' WHERE name = ? AND state = 'unconfirmed'", plant
            ).rowcount:
                raise UserError(f"'{plant}' is not waiting to be confirmed.")
            home.audit.record("confirmed", plant=plant)
