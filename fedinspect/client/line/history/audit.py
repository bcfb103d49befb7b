"""The line's whole history in the order of time: verdicts, labels, settings, approvals and alarms."""

import csv
import heapq
import io
import json
from collections.abc import Iterator, Sequence
from datetime import datetime
from operator import itemgetter
from pathlib import Path
from typing import Any, Literal

from fedinspect.client.line.history.verdicts import PUBLIC, iso_time, public
from fedinspect.client.line.home import LineHome
from fedinspect.datasets.tables.formulas import as_spreadsheet_text
from fedinspect.errors import UserError
from fedinspect.files import replacing
from fedinspect.progress import tracked

Format = Literal["csv", "jsonl"]
COLUMNS = (
    "time", "kind", "station", "id", "part_id", "verdict", "score", "reason", "release", "threshold",
    "input_sha256", "via", "lab", "label", "measured", "boxes", "who", "what", "detail",
)  # fmt: skip
_AT_ONCE = 1000
_LABELS = "(SELECT labels.*, station, part_id FROM labels JOIN verdicts ON verdicts.id = labels.verdict)"


def history(
    home: LineHome, since: datetime | None = None, until: datetime | None = None, *, findings: bool = True
) -> Iterator[dict[str, Any]]:
    """Reads in pieces, so that a slow reader holds up nothing. A time without a zone is local."""
    try:
        span = (since.timestamp() if since else 0, until.timestamp() if until else float("inf"))
    except (ValueError, OverflowError) as error:
        raise UserError("That time is out of range. Leave it out to set no limit.") from error

    def rows(table: str) -> Iterator[dict[str, Any]]:
        query = f"SELECT * FROM {table} WHERE id > ? AND time >= ? AND time < ? ORDER BY id LIMIT ?"  # noqa: S608
        after = 0
        while piece := (found := home.database.run(query, after, *span, _AT_ONCE)).fetchall():
            names = [column[0] for column in found.description]
            yield from (dict(zip(names, row, strict=True)) for row in piece)
            after = piece[-1]["id"]

    shown = f"SELECT 'verdict' AS kind, id, time, {', '.join(PUBLIC)}"
    verdicts = (
        ({"kind": "verdict"} | public(row) for row in rows(f"({shown}, findings FROM verdicts)"))
        if findings
        else (row | {"time": iso_time(row["time"])} for row in rows(f"({shown} FROM verdicts)"))
    )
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
    return heapq.merge(events, verdicts, labels, key=itemgetter("time"))


def _cell(value: object) -> object:
    """Where a spreadsheet expects semicolons, each of them starts a cell too."""
    if isinstance(value, str):
        plain = value[:1].isalnum() and ";" not in value
        return value if plain else ";".join(map(as_spreadsheet_text, value.split(";")))
    return _cell(json.dumps(value, ensure_ascii=False)) if isinstance(value, list) else value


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
            table.writerow([cell and _cell(cell) for cell in map(entry.get, columns)])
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
    entries = history(home, since, until, findings=file.suffix.lower() != ".csv")
    write_export(file, tracked(entries, "Exporting", 0, "entry"), COLUMNS)


def write_export(file: Path, entries: Iterator[dict[str, Any]], columns: Sequence[str]) -> None:
    if file.suffix.lower() not in (".csv", ".jsonl") or file.exists():
        raise UserError(f"Name a new file that ends in .csv or .jsonl, not {file}.")
    with replacing(file) as scratch, scratch.open("wb") as out:
        out.writelines(exported(entries, "csv" if file.suffix.lower() == ".csv" else "jsonl", columns))
