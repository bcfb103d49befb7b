"""Releases at the coordinator, and the signed pointer to each use case's current one."""

import hashlib
import json
import shutil
import time
from collections.abc import Mapping
from typing import Any

from fedinspect.errors import UserError
from fedinspect.federation.documents import Pointer, Signed
from fedinspect.files import remove_leftovers
from fedinspect.server.catalog import shelf
from fedinspect.server.home import CoordinatorHome
from fedinspect.shared_models.release import MANIFEST, SIGNATURE, SIGNING_KEY, Manifest, Release


def pointers(home: CoordinatorHome) -> dict[str, Signed]:
    return {
        row["usecase"]: Signed.model_validate(row) for row in home.database.rows("SELECT * FROM pointers")
    }


def current(home: CoordinatorHome, usecase: str) -> Release | None:
    pointer = home.database.row("SELECT version FROM pointers WHERE usecase = ?", usecase)
    return Release.open(home.release_folder(usecase, pointer["version"])) if pointer else None


def current_names(home: CoordinatorHome) -> dict[str, str]:
    return dict(
        home.database.run("SELECT usecase, name FROM pointers JOIN releases USING (usecase, version)")
    )


def is_held(home: CoordinatorHome, name: str) -> bool:
    rows = home.database.rows("SELECT held_because FROM releases WHERE name = ?", name)
    return bool(rows) and all(row["held_because"] for row in rows)


def releases(home: CoordinatorHome) -> list[dict[str, Any]]:
    rows = home.database.rows(
        """SELECT releases.*, runs.votes,
             CASE published.open WHEN 1 THEN 'open' WHEN 0 THEN 'token' END AS published,
             CASE WHEN held_because IS NOT NULL THEN 'held'
             WHEN pointers.version = releases.version THEN 'current' ELSE 'released' END AS state
           FROM releases LEFT JOIN pointers USING (usecase) LEFT JOIN runs ON runs.id = releases.run
             LEFT JOIN published ON published.name = releases.name
           ORDER BY releases.usecase, releases.version DESC"""
    )
    return [
        row
        | {
            "folder": str(home.release_folder(row["usecase"], row["version"])),
            "votes": json.loads(row["votes"] or "{}"),
        }
        for row in rows
    ]


def is_released(home: CoordinatorHome, usecase: str, version: int) -> bool:
    query = "SELECT 1 FROM releases WHERE usecase = ? AND version = ? AND held_because IS NULL"
    return version < 2**62 and home.database.row(query, usecase, version) is not None


def next_version(home: CoordinatorHome, usecase: str) -> int:
    return 1 + (
        home.database.run("SELECT max(version) FROM releases WHERE usecase = ?", usecase).fetchone()[0] or 0
    )


def write_candidate(
    home: CoordinatorHome, manifest: Manifest, parts: Mapping[str, bytes], *, signed: bool
) -> Release:
    """Write the folder. It counts for nothing until `enter` names it in the database."""
    folder = home.release_folder(manifest.usecase["id"], manifest.version)
    shutil.rmtree(folder, ignore_errors=True)  # left by a crash between the two
    remove_leftovers(folder.parent)
    return Release.write(folder, manifest, {**parts, **(seal(home, manifest.to_bytes()) if signed else {})})


def seal(home: CoordinatorHome, manifest: bytes) -> dict[str, bytes]:
    """Return the files by which the coordinator vouches for a manifest."""
    return {
        SIGNATURE: home.signer.sign("manifest", manifest).encode(),
        SIGNING_KEY: home.signer.public.encode(),
    }


def enter(home: CoordinatorHome, release: Release, run: int, held_because: str | None) -> None:
    manifest, usecase = release.manifest, release.manifest.usecase["id"]
    with home.database.transaction():
        row = (
            usecase,
            manifest.version,
            release.name,
            run,
            time.time(),
            manifest.metrics.score,
            held_because,
        )
        home.database.run("INSERT INTO releases VALUES (?, ?, ?, ?, ?, ?, ?)", *row)
        if held_because:
            home.audit.record("held", release=release.name, run=run, reason=held_because)
        else:
            _point_to(home, release, "released")


def rollback(home: CoordinatorHome, usecase: str, version: int | None = None) -> Release:
    """Make an earlier release current again; by default, the one before the current.

    Later releases leave the catalog, or customers would go on installing them.
    """
    with home.database.transaction():
        if not (now := current(home, usecase)):
            raise UserError(f"'{usecase}' has no release. 'fedinspect server releases' lists them.")
        if version is None:
            version = next(
                (v for v in range(now.manifest.version - 1, 0, -1) if is_released(home, usecase, v)), None
            )
            if version is None:
                raise UserError(f"{now.name} is the first release of '{usecase}'; there is none before it.")
        if version == now.manifest.version or not is_released(home, usecase, version):
            raise UserError(f"Version {version} of '{usecase}' is the current one, or was never released.")
        release = Release.open(home.release_folder(usecase, version))
        _point_to(home, release, "rolled back")
    later = "SELECT name FROM releases WHERE usecase = ? AND version > ?"
    shelf.remove(home, [row["name"] for row in home.database.rows(later, usecase, version)])
    return release


def _point_to(home: CoordinatorHome, release: Release, event: str) -> None:
    database, usecase = home.database, release.manifest.usecase["id"]
    last = database.row("SELECT sequence FROM pointers WHERE usecase = ?", usecase) or {"sequence": 0}
    pointer = Pointer(
        usecase=usecase,
        sequence=max(last["sequence"], database.setting("sequence_floor") or 0) + 1,
        version=release.manifest.version,
        manifest=hashlib.sha256((release.folder / MANIFEST).read_bytes()).hexdigest(),
    )
    text = pointer.model_dump_json()
    row = (usecase, pointer.sequence, pointer.version, text, home.signer.sign("pointer", text.encode()))
    database.run("INSERT OR REPLACE INTO pointers VALUES (?, ?, ?, ?, ?)", *row)
    home.audit.record(event, release=release.name, sequence=pointer.sequence, manifest=pointer.manifest)
