"""The other plants' identity keys, pinned by fingerprint. Masks are only as good as these."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from fedinspect.client.home import PlantHome
from fedinspect.errors import UserError
from fedinspect.federation.documents import require_name
from fedinspect.federation.signing import fingerprint, parse_fingerprint
from fedinspect.progress import log


@dataclass(frozen=True)
class Peer:
    name: str
    state: Literal["approved", "pinned at first use", "awaits approval", "key changed"]
    fingerprint: str | None
    """The one that is pinned."""
    refused: str | None
    """The last one that a roster gave in its place."""

    @property
    def stops_training(self) -> bool:
        return self.state in ("awaits approval", "key changed")


def insists(home: PlantHome) -> bool:
    return bool(home.database.setting("insist_on_approval"))


def insist_on_approval(home: PlantHome, insist: bool = True) -> None:
    """Train only with peers that `trust` has named, or else pin a new peer's key at first use."""
    home.database.set(insist_on_approval=insist)


def peers(home: PlantHome) -> list[Peer]:
    def peer(name: str, pinned: str | None, approved: int, refused: str | None) -> Peer:
        if refused:
            return Peer(name, "key changed" if pinned else "awaits approval", pinned, refused)
        waits = not approved and insists(home)
        return Peer(
            name,
            "approved" if approved else "awaits approval" if waits else "pinned at first use",
            pinned,
            None,
        )

    return [peer(**row) for row in home.database.rows("SELECT * FROM peers ORDER BY name")]


def trust(home: PlantHome, name: str, key_fingerprint: str) -> None:
    """Approve a peer's key, by the fingerprint that the peer's own `client status` shows."""
    require_name(name, "A plant's name")
    if name == home.name:
        raise UserError(f"'{name}' is this plant. 'fedinspect client peers' lists the others.")
    home.database.run(
        "INSERT OR REPLACE INTO peers VALUES (?, ?, 1, NULL)", name, parse_fingerprint(key_fingerprint)
    )


def pin(home: PlantHome, keys: Mapping[str, str]) -> list[str]:
    """Take in a roster's identity keys, and return the plants whose key is not accepted."""
    database, strict, refused = home.database, insists(home), []
    with database.transaction():
        known = {row["name"]: row for row in database.rows("SELECT * FROM peers")}
        for name, key in keys.items():
            shown, row = fingerprint(key), known.get(name, {"pinned": None, "approved": 0, "refused": None})
            pinned = row["pinned"] or (None if strict else shown)
            if pinned != shown or (strict and not row["approved"]):
                refused.append(name)
            now = (pinned, None if pinned == shown else shown)
            if now != (row["pinned"], row["refused"]):
                database.run(
                    "INSERT OR REPLACE INTO peers VALUES (?, ?, ?, ?)", name, now[0], row["approved"], now[1]
                )
            if pinned and not row["pinned"]:
                log.info("Pinned the key of the plant '%s': %s.", name, pinned)
    return refused
