"""Stored checks. Each view is also a verdict of the line, which keeps, shows and publishes it."""

import hashlib
import json
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from fedinspect.client.line.conformity.checker import Check, View
from fedinspect.client.line.conformity.gallery import Example
from fedinspect.client.line.conformity.parts_lists import PartsList
from fedinspect.client.line.history import pictures, verdicts
from fedinspect.client.line.history.verdicts import MAX_ID, Record, iso_time
from fedinspect.client.line.home import LineHome, NotFoundError
from fedinspect.datasets.crops import crop
from fedinspect.datasets.images import Pixels, decode
from fedinspect.shared_models.inspection import Inspector


def _view_columns(check: Check, view: View, content: bytes) -> dict[str, Any]:
    """The score is the detector's doubt, which rises when a camera or the light changes."""
    found = view.detections
    doubt = 1 - sum(one["confidence"] for one in found) / max(len(found), 1)
    return {
        "part_id": check.unit,
        "via": "check",
        "verdict": "error" if view.fault else check.verdict.value,
        "score": None if view.fault else round(doubt, 4),
        "reason": view.fault or check.reason,
        "findings": json.dumps({"view": view.name, "detections": found}),
        "input_sha256": hashlib.sha256(content).hexdigest(),
        "bytes": 0,
    }


def store_check(
    home: LineHome, station: str, inspector: Inspector, check: Check, contents: Mapping[str, bytes]
) -> Record:
    """`contents` are the views' files, in the order of the check's views."""
    rows = []
    for view, content in zip(check.views, contents.values(), strict=False):
        rows.append(_view_columns(check, view, content))
        with suppress(OSError):  # the line's alarm says that the disk is full
            rows[-1] |= {"file": pictures.keep_picture(home, content), "bytes": len(content)}
    document, release = check.document(), inspector.release.name
    with home.database.transaction():
        shared = {
            "time": time.time(),
            "station": station,
            "usecase": inspector.usecase.id,
            "release": release,
        }
        for view, row in zip(document["views"], rows, strict=False):
            view["id"] = verdicts.store(home, row | shared)
        number = home.database.run(
            "INSERT INTO checks VALUES (NULL, ?, ?, ?, ?, ?)",
            *(shared["time"], station, check.unit, release, json.dumps(document)),
        ).lastrowid
    return stored_check(home, number or 0)


def _public(row: Mapping[str, Any]) -> Record:
    head = {
        "id": row["id"],
        "time": iso_time(row["time"]),
        "station": row["station"],
        "release": row["release"],
    }
    return head | dict(json.loads(row["result"]))


def stored_check(home: LineHome, number: int) -> Record:
    if 0 < number <= MAX_ID and (row := home.database.row("SELECT * FROM checks WHERE id = ?", number)):
        return _public(row)
    raise NotFoundError(f"There is no check {number}. It may be older than the line keeps them.")


def recent_checks(home: LineHome, *, station: str = "", unit: str = "", limit: int = 50) -> list[Record]:
    return [_public(row) for row in home.newest("checks", {"station = ?": station, "unit = ?": unit}, limit)]


def parts_list_of(check: Record) -> PartsList:
    """Return the list as it was at the check."""
    return PartsList(
        check["unit"], {p["part"]: p["listed"] for p in check["parts"] if p["listed"] is not None}
    )


def remove_old_checks(home: LineHome, days: float) -> None:
    """One with a report stays."""
    home.database.run(
        "DELETE FROM checks WHERE time < ? AND id NOT IN (SELECT check_id FROM reports)",
        time.time() - days * 86_400,
    )


def view_rows(home: LineHome, check: Record) -> dict[str, dict[str, Any]]:
    """Return the verdict of each view that the line still has."""
    rows = {}
    for view in check["views"]:
        with suppress(NotFoundError):
            rows[view["name"]] = verdicts.stored(home, view.get("id", 0))
    return rows


def found_picture(home: LineHome, check: Record, part: Mapping[str, Any]) -> Pixels | None:
    row = view_rows(home, check).get(part["view"])
    content = pictures.picture_of(home, row) if row else None
    return crop(decode(content), part["box"]) if content else None


def learnt_examples(home: LineHome, station: str) -> Iterator[Example]:
    def read(number: int) -> Pixels:
        row = home.database.row("SELECT picture FROM examples WHERE id = ?", number)
        return decode(row["picture"] if row else b"").pixels

    for row in home.database.rows("SELECT id, part, variant FROM examples WHERE station = ?", station):
        yield Example(row["part"], row["variant"], row["id"], partial(read, row["id"]))
