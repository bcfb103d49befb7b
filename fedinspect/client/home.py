"""A plant's state: its key, what it has agreed to, its releases, and a record of what it sent."""

import json
import sqlite3
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fedinspect.errors import UserError
from fedinspect.federation.documents import Signed
from fedinspect.federation.roster import MIN_PLANTS
from fedinspect.home import Home
from fedinspect.progress import log
from fedinspect.shared_models.tasks import parse_usecase
from fedinspect.usecase import UseCase

_FORMAT_1 = (
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value)",
    """CREATE TABLE contributions (
        usecase TEXT PRIMARY KEY, text TEXT NOT NULL, signature TEXT NOT NULL, data TEXT NOT NULL,
        renames TEXT NOT NULL)""",
    "CREATE TABLE releases (usecase TEXT PRIMARY KEY, sequence INTEGER NOT NULL, current TEXT NOT NULL, "
    "previous TEXT)",
    "CREATE TABLE sent (time REAL NOT NULL, usecase TEXT NOT NULL, what TEXT NOT NULL, bytes INTEGER NOT "
    "NULL)",
)
_FORMAT_2 = (
    "ALTER TABLE contributions ADD COLUMN min_plants INTEGER NOT NULL DEFAULT 3",
    "CREATE TABLE peers (name TEXT PRIMARY KEY, pinned TEXT, approved INTEGER NOT NULL, refused TEXT)",
    "CREATE TABLE unmasked (usecase TEXT NOT NULL, round TEXT NOT NULL, plants TEXT NOT NULL, "
    "PRIMARY KEY (usecase, round))",
    "CREATE TABLE votes (usecase TEXT PRIMARY KEY, time REAL NOT NULL, run INTEGER NOT NULL, "
    "vote TEXT NOT NULL, figures TEXT NOT NULL)",
)


@dataclass(frozen=True)
class Agreement:
    """A plant's consent to train just this use case on just this folder."""

    signed: Signed
    data: Path
    renames: dict[str, str]
    min_plants: int = MIN_PLANTS
    """The fewest plants in a sum that holds this one; 1 where it has agreed to go unmasked."""

    @property
    def usecase(self) -> UseCase:
        return parse_usecase(json.loads(self.signed.text), "The coordinator's use case")


class PlantHome(Home):
    role = "plant"
    migrations = (_FORMAT_1, _FORMAT_2)
    backed_up = ("keys", "releases")
    first_command = "fedinspect client join"

    @property
    def key_file(self) -> Path:
        return self.folder / "keys" / "plant.pem"

    @property
    def name(self) -> str:
        if not (name := self.database.setting("plant")):
            raise UserError(f"This plant has not joined a federation. Run '{self.first_command}'.")
        return str(name)

    def memory_folder(self, usecase: str) -> Path:
        return self.folder / "memory" / usecase

    def release_folder(self, usecase: str, name: str) -> Path:
        return self.folder / "releases" / usecase / name

    def agreements(self) -> dict[str, Agreement]:
        return {
            row["usecase"]: Agreement(
                Signed.model_validate(row),
                Path(json.loads(row["data"])),
                json.loads(row["renames"]),
                row["min_plants"],
            )
            for row in self.database.rows("SELECT * FROM contributions ORDER BY usecase")
        }

    def agreement(self, usecase: str) -> Agreement:
        agreements = self.agreements()
        if usecase not in agreements:
            raise UserError(
                f"This plant does not contribute to '{usecase}', but to: "
                f"{', '.join(agreements) or 'nothing yet'}."
            )
        return agreements[usecase]

    def agree(self, usecase: str, agreement: Agreement) -> None:
        row = (
            agreement.signed.text,
            agreement.signed.signature,
            json.dumps(str(agreement.data)),
            json.dumps(agreement.renames),
            agreement.min_plants,
        )
        self.database.run("INSERT OR REPLACE INTO contributions VALUES (?, ?, ?, ?, ?, ?)", usecase, *row)

    def record_sent(self, usecase: str, what: str, size: int) -> None:
        log.info("Sending for %s: %s, %d bytes.", usecase, what, size)
        self.database.run("INSERT INTO sent VALUES (?, ?, ?, ?)", time.time(), usecase, what, size)

    def sent(self, count: int) -> list[dict[str, Any]]:
        return self.database.rows("SELECT * FROM sent ORDER BY rowid DESC LIMIT ?", count)

    def note(self, **settings: object) -> None:
        """Leave something for `client status`, if the disk allows."""
        with suppress(sqlite3.OperationalError):
            self.database.set(**settings)
