"""Stored verdicts, and the one form in which every interface gives them out."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from fedinspect.client.line.home import LineHome, NotFoundError

Record = dict[str, Any]
MAX_ID = 2**63 - 1
PART_HEADINGS = ("part_id", "part", "serial", "serial_number", "id")
"""What a table may call its column of part ids."""
_ANY_STATION = "station IN (SELECT name FROM stations)"
"""Lets a query use an index that starts with the station."""
PUBLIC = (
    "station", "part_id", "verdict", "score", "reason", "release", "threshold", "input_sha256", "via", "lab",
    "label",
)  # fmt: skip


def iso_time(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="milliseconds")


def public(row: Mapping[str, Any]) -> Record:
    """The task's own fields come last, as in `predict --json`."""
    fields = {"id": row["id"], "time": iso_time(row["time"])} | {name: row.get(name) for name in PUBLIC}
    return fields | {name: value for name, value in json.loads(row["findings"]).items() if name not in fields}


def store(home: LineHome, columns: Mapping[str, object]) -> int:
    statement = f"INSERT INTO verdicts ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"  # noqa: S608
    return home.database.run(statement, *columns.values()).lastrowid or 0


def last_id(home: LineHome) -> int:
    return int(home.database.run("SELECT coalesce(max(id), 0) FROM verdicts").fetchone()[0])


def stored(home: LineHome, number: int) -> dict[str, Any]:
    if 0 < number <= MAX_ID and (row := home.database.row("SELECT * FROM verdicts WHERE id = ?", number)):
        return row
    raise NotFoundError(f"There is no verdict {number}. It may be older than the line keeps them.")


def search(
    home: LineHome,
    *,
    station: str | None = None,
    part_id: str | None = None,
    verdict: str | None = None,
    before: int | None = None,
    limit: int = 50,
    any_case: bool = False,
) -> list[dict[str, Any]]:
    """Return the newest rows first."""
    asked: dict[str, object] = {"station = ?": station, "verdict = ?": verdict}
    if part_id:  # it has few verdicts, so the plus keeps the other indexes out of it
        asked = {f"+{condition}": value for condition, value in asked.items()}
        asked |= {"part_id = ? COLLATE NOCASE": part_id, "part_id = ?": None if any_case else part_id}
    elif verdict and not station:
        asked = {f"{_ANY_STATION} AND verdict = ?": verdict}
    return home.newest("verdicts", asked | {"id < ?": before}, limit)


def lab_queue(
    home: LineHome, *, station: str | None = None, after: int = 0, limit: int = 50
) -> list[dict[str, Any]]:
    """Return the parts that await a result, the longest waiting first."""
    return home.database.rows(
        "SELECT * FROM verdicts INDEXED BY verdicts_at_lab WHERE lab IS NOT NULL AND label IS NULL AND "
        "station IN (SELECT name FROM stations WHERE name = coalesce(?, name)) AND id > ? "
        "ORDER BY id LIMIT ?",
        *(station or None, after, limit),
    )
