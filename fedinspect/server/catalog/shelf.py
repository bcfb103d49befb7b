"""The published releases. Each is one AASX package, and the database holds its shell for queries."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from fedinspect.aas.names import SHELLS, SUBMODELS, Json, external_reference, meaning_of
from fedinspect.aas.offers import Offer, federation_in, newest_first
from fedinspect.errors import UserError
from fedinspect.server.home import CoordinatorHome

Kind = Literal["AssetAdministrationShell", "Submodel"]
SHELL: Kind = "AssetAdministrationShell"
SUBMODEL: Kind = "Submodel"

_HAS_ASSET_ID = """EXISTS (SELECT 1 FROM json_each(text, '$.assetInformation.specificAssetIds')
    WHERE json_extract(value, '$.name') = ? AND json_extract(value, '$.value') = ?)"""


def package_file(home: CoordinatorHome, release: str) -> Path:
    return home.folder / "catalog" / f"{release}.aasx"


def address(home: CoordinatorHome) -> str:
    if not (url := home.database.setting("url")):
        raise UserError("An offer holds the coordinator's address. Run 'fedinspect server start' first.")
    return str(url)


def enter(home: CoordinatorHome, environment: Json, *, is_open: bool) -> Offer:
    """List a release whose package has been written, or list it anew."""
    offer = Offer.of(federation_in(environment))
    database = home.database
    with database.transaction():
        row = (offer.release, offer.usecase, is_open, offer.model_dump_json())
        database.run("INSERT OR REPLACE INTO published VALUES (?, ?, ?, ?)", *row)
        for found in (*environment[SHELLS], *environment[SUBMODELS]):
            database.run(
                "INSERT INTO catalog VALUES (NULL, ?, ?, ?, ?, ?, ?) "
                "ON CONFLICT (id) DO UPDATE SET text = excluded.text",
                *(offer.release, found["modelType"], found["id"], found["idShort"], meaning_of(found)),
                json.dumps(found, separators=(",", ":")),
            )
        home.audit.record("published", release=offer.release, open=is_open)
    return offer


def remove(home: CoordinatorHome, releases: Iterable[str]) -> None:
    for release in releases:
        with home.database.transaction():
            if not home.database.run("DELETE FROM published WHERE name = ?", release).rowcount:
                continue
            home.database.run("DELETE FROM catalog WHERE release = ?", release)
            home.audit.record("unpublished", release=release)
        with suppress(OSError):  # Windows keeps a file that is being sent; no request can reach it now
            package_file(home, release).unlink()


def offers(home: CoordinatorHome, name: str | None = None) -> dict[Offer, bool]:
    """Return each offer and whether it is open, newest first: all, or a use case's, or one release's."""
    rows = home.database.run(
        "SELECT offer, open FROM published WHERE ?1 IS NULL OR ?1 IN (name, usecase)", name
    )
    found = {Offer.model_validate_json(text): bool(is_open) for text, is_open in rows}
    return {offer: found[offer] for offer in newest_first(found)}


def require_offers(home: CoordinatorHome, name: str) -> dict[Offer, bool]:
    if not (found := offers(home, name)):
        raise UserError(f"'{name}' is not published. 'fedinspect server catalog' lists what is.")
    return found


def document(home: CoordinatorHome, kind: Kind, identifier: str) -> tuple[str, Json] | None:
    """Return a shell or a submodel, after the name of its release."""
    row = home.database.row("SELECT release, text FROM catalog WHERE id = ? AND kind = ?", identifier, kind)
    return (row["release"], json.loads(row["text"])) if row else None


def documents(
    home: CoordinatorHome,
    kind: Kind,
    start: int = 0,
    *,
    id_short: str | None = None,
    semantic_id: str | None = None,
    asset_ids: Sequence[tuple[str, str]] = (),
) -> Iterator[tuple[int, str]]:
    """Yield the number and JSON of all that match, from a number on. A number is never used again."""
    # The plus keeps SQLite from choosing the index of kinds over that of semantic ids.
    conditions = ["+kind = ?" if semantic_id is not None else "kind = ?", "number >= ?"]
    values: list[object] = [kind, start]
    for column, wanted in (("id_short", id_short), ("semantic_id", semantic_id)):
        if wanted is not None:
            conditions.append(f"{column} = ?")
            values.append(wanted)
    for name, wanted in asset_ids:
        is_global = name == "globalAssetId"
        conditions.append(
            "json_extract(text, '$.assetInformation.globalAssetId') = ?" if is_global else _HAS_ASSET_ID
        )
        values += [wanted] if is_global else [name, wanted]
    query = f"SELECT number, text FROM catalog WHERE {' AND '.join(conditions)} ORDER BY number"  # noqa: S608
    yield from home.database.run(query, *values)


def outlines(home: CoordinatorHome, submodels: Sequence[str]) -> list[Json]:
    """Return just the names and semantic ids of submodels, which is quicker than reading them."""
    query = "SELECT id, id_short, semantic_id FROM catalog WHERE id IN (SELECT value FROM json_each(?))"
    return [
        {"id": identifier, "idShort": id_short, "semanticId": external_reference(meaning)}
        for identifier, id_short, meaning in home.database.run(query, json.dumps(submodels))
    ]
