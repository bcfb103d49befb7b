"""The coordinator's state: one database, keys, releases and checkpoints."""

import time
from functools import cached_property
from pathlib import Path

from fedinspect.federation.signing import Signer
from fedinspect.home import Home
from fedinspect.server.audit import AuditLog

_FORMAT_1 = (
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value)",
    "CREATE TABLE invites (token_hash TEXT PRIMARY KEY, plant TEXT NOT NULL, expires REAL NOT NULL, "
    "used_by TEXT)",
    """CREATE TABLE plants (
        key TEXT PRIMARY KEY, name TEXT NOT NULL, enrolled REAL NOT NULL,
        state TEXT NOT NULL CHECK (state IN ('enrolled', 'unconfirmed', 'revoked')),
        last_seen REAL, check_in TEXT)""",
    "CREATE UNIQUE INDEX one_key_a_plant ON plants (name) WHERE state != 'revoked'",
    "CREATE TABLE usecases (id TEXT PRIMARY KEY, text TEXT NOT NULL, signature TEXT NOT NULL)",
    """CREATE TABLE runs (
        id INTEGER PRIMARY KEY, usecase TEXT NOT NULL, started REAL NOT NULL, ended REAL,
        state TEXT NOT NULL CHECK (state IN ('running', 'released', 'held', 'failed', 'cancelled')),
        rounds INTEGER NOT NULL, quorum INTEGER NOT NULL, deadline REAL NOT NULL, parent TEXT,
        progress TEXT NOT NULL, note TEXT NOT NULL DEFAULT '', waiting_for TEXT NOT NULL DEFAULT '[]')""",
    "CREATE UNIQUE INDEX one_run_a_usecase ON runs (usecase) WHERE state = 'running'",
    """CREATE TABLE releases (
        usecase TEXT NOT NULL, version INTEGER NOT NULL, name TEXT NOT NULL, run INTEGER NOT NULL,
        created REAL NOT NULL, score REAL, held_because TEXT, PRIMARY KEY (usecase, version))""",
    """CREATE TABLE pointers (
        usecase TEXT PRIMARY KEY, sequence INTEGER NOT NULL, version INTEGER NOT NULL,
        text TEXT NOT NULL, signature TEXT NOT NULL)""",
    """CREATE TABLE audit (
        number INTEGER PRIMARY KEY, time TEXT NOT NULL, event TEXT NOT NULL, details TEXT NOT NULL,
        hash TEXT NOT NULL)""",
)
_FORMAT_2 = (
    "ALTER TABLE runs ADD COLUMN excluded TEXT NOT NULL DEFAULT '[]'",
    "ALTER TABLE runs ADD COLUMN votes TEXT NOT NULL DEFAULT '{}'",
    "CREATE TABLE published (name TEXT PRIMARY KEY, usecase TEXT NOT NULL, open INTEGER NOT NULL, "
    "offer TEXT NOT NULL)",
    """CREATE TABLE catalog (
        number INTEGER PRIMARY KEY AUTOINCREMENT, release TEXT NOT NULL, kind TEXT NOT NULL,
        id TEXT NOT NULL UNIQUE, id_short TEXT NOT NULL, semantic_id TEXT, text TEXT NOT NULL)""",
    "CREATE INDEX catalog_by_kind ON catalog (kind)",
    "CREATE INDEX catalog_by_meaning ON catalog (semantic_id)",
    "CREATE TABLE customers (name TEXT PRIMARY KEY, token_hash TEXT NOT NULL UNIQUE, usecases TEXT NOT NULL)",
)


class CoordinatorHome(Home):
    role = "coordinator"
    migrations = (_FORMAT_1, _FORMAT_2)
    backed_up = ("keys", "releases", "checkpoints", "starts", "catalog")
    first_command = "fedinspect server start"

    @cached_property
    def signer(self) -> Signer:
        file = self.folder / "keys" / "signing.pem"
        if not self.database.setting("signer"):
            with self.database.transaction():
                if not self.database.setting("signer"):
                    self.database.set(signer=Signer.create(file).public)
        return Signer(file)

    @cached_property
    def audit(self) -> AuditLog:
        return AuditLog(self.database, self.signer)

    def release_folder(self, usecase: str, version: int) -> Path:
        return self.folder / "releases" / usecase / f"v{version}"

    def checkpoint_file(self, run: int) -> Path:
        return self.folder / "checkpoints" / f"{run}.safetensors"

    def drop_checkpoints(self, usecase: str) -> None:
        """Delete those of a use case's ended runs, which can then no longer be resumed."""
        for row in self.database.rows(
            "SELECT id FROM runs WHERE usecase = ? AND state != 'running'", usecase
        ):
            self.checkpoint_file(row["id"]).unlink(missing_ok=True)

    def start_file(self, usecase: str) -> Path:
        """The untrained model, which plants need to train one alone for comparison."""
        return self.folder / "starts" / f"{usecase}.safetensors"

    def _after_restore(self) -> None:
        """A plant may have been revoked since, an invite used, and a sequence number given out."""
        with self.database.transaction():
            self.database.run("UPDATE plants SET state = 'unconfirmed' WHERE state = 'enrolled'")
            self.database.run("DELETE FROM invites")
            self.database.run("DELETE FROM customers")
            self.database.set(sequence_floor=int(time.time()))
            self.audit.record("restored")
