"""The line's whole history in the order of time: verdicts, labels, settings, approvals and alarms."""

import csv
import heapq
import io
import json
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from fedinspect.client.line.history.verdicts import iso_time, public
from fedinspect.client.line.home import LineHome
from fedinspect.errors import UserError
from fedinspect.files import replacing

Format = Literal["csv", "jsonl"]
COLUMNS = (
    "time", "kind", "station", "id", "part_id", "verdict", "score", "reason", "release", "threshold",
    "input_sha256", "via", "lab", "label", "measured", "boxes", "who", "what", "detail",
)  # fmt: skip
_AT_ONCE = 1000
_LABELS = "(SELECT labels.*, station, part_id FROM labels JOIN verdicts ON verdicts.id = labels.verdict)"


def history(
    home: LineHome, since: datetime | None = None, until: datetime | None = None
) -> Iterator[dict[str, Any]]:
    """Reads in pieces, so that a slow reader holds up nothing. A time without a zone is local."""
    try:
        span = (since.timestamp() if since else 0, until.timestamp() if until else float("inf"))
    except (ValueError, OverflowError) as error:
        raise UserError("That time is out of range. Leave it out to set no limit.") from error

    def rows(table: str) -> Iterator[dict[str, Any]]:
        query = f"SELECT * FROM {table} WHERE id > ? AND time >= ? AND time < ? ORDER BY id LIMIT ?"  # noqa: S608
        after = 0
        while piece := home.database.rows(query, after, *span, _AT_ONCE):
            yield from piece
            after = piece[-1]["id"]

    verdicts = ({"kind": "verdict"} | public(row) for row in rows("verdicts"))
    labels = (
        {"kind": "label", "id": row["verdict"], "time": iso_time(row["time"]), "label": row["result"]}
        | {name: row[name] for name in ("station", "part_id", "who", "via")}
        | {
            "measured": iso_time(row["measured"]),
            "boxes": json.loads(row["boxes"] or "null"),
            "detail": row["note"],
        }
        for row in rows(_LABELS)
    )
    events = (
        {"kind": "event", "time": iso_time(row["time"])}
        | {name: row[name] for name in ("station", "who", "what", "detail")}
        for row in rows("events")
    )
    return heapq.merge(events, verdicts, labels, key=lambda entry: entry["time"])


def _cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    if isinstance(value, list):
        return json.dumps(value, ensure_ascii=False)
    return (
        f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
    )


def exported(
    entries: Iterator[dict[str, Any]], form: Format, columns: Sequence[str] = COLUMNS
) -> Iterator[bytes]:
    """Yield a file in pieces. Only JSON lines hold the findings."""
    text = io.StringIO()
    table = csv.writer(text)
    if form == "csv":
        text.write("\ufeff")  # else Excel takes it for a local code page
        table.writerow(columns)
    for count, entry in enumerate(entries, start=1):
        if form == "csv":
            table.writerow([_cell(entry.get(name)) for name in columns])
        else:
            text.write(json.dumps(entry) + "\n")
        if count % _AT_ONCE == 0:
            yield text.getvalue().encode()
            text.seek(0)
            text.truncate()
    yield text.getvalue().encode()


def export_history(
    home: LineHome, file: Path, since: datetime | None = None, until: datetime | None = None
) -> None:
    write_export(file, history(home, since, until), COLUMNS)


def write_export(file: Path, entries: Iterator[dict[str, Any]], columns: Sequence[str]) -> None:
    if file.suffix.lower() not in (".csv", ".jsonl") or file.exists():
        raise UserError(f"Name a new file that ends in .csv or .jsonl, not {file}.")
    with replacing(file) as scratch, scratch.open("wb") as out:
        out.writelines(exported(entries, "csv" if file.suffix.lower() == ".csv" else "jsonl", columns))
