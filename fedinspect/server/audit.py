"""A log in which each entry's hash covers the one before, and the last hash is signed."""

import hashlib
import json
from datetime import UTC, datetime
from typing import Any

from fedinspect.database import Database
from fedinspect.errors import UserError
from fedinspect.federation.signing import Signer, is_signed


def _link(previous: str, number: int, time: str, event: str, details: str) -> str:
    return hashlib.sha256(json.dumps([previous, number, time, event, details]).encode()).hexdigest()


class AuditLog:
    def __init__(self, database: Database, signer: Signer) -> None:
        self._database, self._signer = database, signer

    def record(self, event: str, **details: object) -> None:
        """Append an entry; within a transaction, together with what it describes."""
        with self._database.transaction():
            last = self._database.row("SELECT * FROM audit ORDER BY number DESC LIMIT 1") or {
                "number": 0,
                "hash": "",
            }
            # Signing a new end would cover up a log that was cut short.
            intact = self._is_signed_end(last["hash"])
            entry = (
                last["number"] + 1,
                datetime.now(UTC).isoformat(timespec="seconds"),
                event,
                json.dumps(details),
            )
            link = _link(last["hash"], *entry)
            self._database.run("INSERT INTO audit VALUES (?, ?, ?, ?, ?)", *entry, link)
            if intact:
                self._database.set(audit_signature=self._signer.sign("audit", link.encode()))

    def _is_signed_end(self, link: str) -> bool:
        signature = self._database.setting("audit_signature")
        if signature is None:
            return not link
        return is_signed(self._signer.public, "audit", link.encode(), signature)

    def latest(self, count: int, *, before: int = 2**62) -> list[dict[str, Any]]:
        query = "SELECT * FROM audit WHERE number < ? ORDER BY number DESC LIMIT ?"
        return self._database.rows(query, before, count)

    def verify(self) -> tuple[int, str]:
        """Return the number of entries and the last hash, or say where the log was altered."""
        count, link = 0, ""
        with self._database.transaction(writes=False):
            for entry in self._database.run("SELECT * FROM audit ORDER BY number"):
                count += 1
                link = _link(link, count, entry["time"], entry["event"], entry["details"])
                if (count, link) != (entry["number"], entry["hash"]):
                    raise UserError(f"The audit log was altered at entry {count}. Compare it with a backup.")
            if not self._is_signed_end(link):
                raise UserError("The audit log was cut short or rewritten. Compare it with a backup.")
        return count, link
