"""The inspector's word on a check. No report is overwritten: of several on one check, the latest counts."""

import json
import secrets
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Base64Bytes, Field, StringConstraints

from fedinspect.client.line.conformity.checks import stored_check
from fedinspect.client.line.conformity.comparison import FAULTS
from fedinspect.client.line.conformity.corrections import learn_from
from fedinspect.client.line.history import audit
from fedinspect.client.line.history.verdicts import MAX_ID, Record, iso_time
from fedinspect.client.line.home import LineHome, NotFoundError
from fedinspect.datasets.drawing import resized
from fedinspect.datasets.images import BrokenImageError, decode, encode
from fedinspect.errors import UserError
from fedinspect.files import write_file
from fedinspect.usecase import ClassName, Settings, name_key

PHOTOS = "reports"
PHOTO_SIDE = 1600
COLUMNS = (
    "time", "report", "station", "unit", "who", "verdict", "part", "flagged", "fault", "outcome", "listed",
    "variant", "note", "photo",
)  # fmt: skip
_AT_ONCE = 500
_COUNTS = "id = (SELECT max(id) FROM reports AS later WHERE later.check_id = reports.check_id)"

Note = Annotated[str, StringConstraints(strip_whitespace=True, max_length=2000)]


class Decision(Settings):
    part: ClassName
    fault: Literal["none", "missing", "wrong", "extra", "damaged"]
    variant: ClassName | None = Field(None, description="What is really fitted, if it is wrong or extra")
    note: Note = ""
    photo: Base64Bytes | None = None


class Report(Settings):
    key: str = Field(
        default_factory=lambda: secrets.token_hex(16),
        pattern=r"^[0-9a-zA-Z-]{16,64}$",
        description="Random. A report that is sent again with the same key is stored once",
    )
    decisions: list[Decision] = Field(default_factory=list, max_length=2000)
    note: Note = ""


def _outcome(flagged: str, fault: str) -> str:
    if fault == "none":
        return "" if flagged == "ok" else "dismissed"
    return "confirmed" if flagged in FAULTS else "added"


def _entries(check: Record, report: Report) -> list[dict[str, Any]]:
    findings = {name_key(part["part"]): part for part in check["parts"]}
    decided = {name_key(decision.part) for decision in report.decisions}
    if len(decided) < len(report.decisions):
        raise UserError("A report names each part once.")
    if undecided := [
        part["part"] for key, part in findings.items() if part["state"] != "ok" and key not in decided
    ]:
        raise UserError(f"Confirm or dismiss these first: {', '.join(undecided)}.")
    entries = []
    for decision in report.decisions:
        part = findings.get(name_key(decision.part), {"part": decision.part, "state": "ok", "listed": None})
        entries.append(
            decision.model_dump(include={"fault", "variant", "note"})
            | {"part": part["part"], "flagged": part["state"], "listed": part["listed"], "photo": None}
            | {"outcome": _outcome(part["state"], decision.fault)}
        )
    return entries


def _photo(decision: Decision) -> bytes | None:
    """Encoded anew, so that what is served later is a picture and nothing else."""
    if not decision.photo:
        return None
    try:
        picture = decode(decision.photo, enough=(PHOTO_SIDE, PHOTO_SIDE))
    except BrokenImageError as error:
        raise UserError(f"The photo of {decision.part}: {error}. Take it again.") from error
    large = max(picture.pixels.shape) > PHOTO_SIDE
    return encode((resized(picture, (PHOTO_SIDE, PHOTO_SIDE)) if large else picture).pixels)


def submit_report(home: LineHome, number: int, report: Report, who: str) -> Record:
    """Store the report on a check, and what can be learnt from it."""
    check, database = stored_check(home, number), home.database
    entries, photos = _entries(check, report), [_photo(decision) for decision in report.decisions]
    with database.transaction():
        row = database.row("SELECT * FROM reports WHERE key = ?", report.key)
        if row and row["check_id"] != number:
            raise UserError("This key belongs to the report on another check. Choose a new one.")
        if row is None:
            for at, (entry, photo) in enumerate(zip(entries, photos, strict=True)):
                if photo:
                    entry["photo"] = f"{PHOTOS}/{report.key}-{at}.jpg"
                    write_file(home.folder / entry["photo"], photo)
            verdict = "nok" if any(entry["fault"] != "none" for entry in entries) else "ok"
            said = [entry[name] or "" for entry in entries for name in ("note", "variant")]
            said += [f"{entry['part']} {entry['fault']}" for entry in entries if entry["fault"] != "none"]
            words = "\n".join([check["unit"], check["station"], who, report.note, *said]).casefold()
            row = database.rows(
                "INSERT INTO reports VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING *",
                *(report.key, number, time.time(), check["station"], check["unit"], who, verdict),
                *(report.note, json.dumps(entries), words),
            )[0]
            home.record(who, check["station"], f"reported {verdict}", check["unit"])
    # Also when it comes again: the first time may have ended here.
    if not _is_superseded(home, row):
        learn_from(home, check, json.loads(row["entries"]), row["who"])
    return _public(row)


def _is_superseded(home: LineHome, row: Mapping[str, Any]) -> bool:
    return not home.database.row(f"SELECT id FROM reports WHERE id = ? AND {_COUNTS}", row["id"])  # noqa: S608


def _public(row: Mapping[str, Any]) -> Record:
    fields = {name: row[name] for name in ("station", "unit", "who", "verdict", "note")}
    head = {"id": row["id"], "time": iso_time(row["time"]), "check": row["check_id"]}
    return head | fields | {"entries": json.loads(row["entries"])}


def stored_report(home: LineHome, number: int) -> Record:
    if 0 < number <= MAX_ID and (row := home.database.row("SELECT * FROM reports WHERE id = ?", number)):
        return _public(row)
    raise NotFoundError(f"There is no report {number}.")


def search_reports(
    home: LineHome, words: str = "", *, verdict: str = "", check: int = 0, before: int = 0, limit: int = 50
) -> list[Record]:
    """Return the newest first. Each word must be in the unit, station, inspector, a fault or a note."""
    asked = [("verdict = ?", verdict), ("check_id = ?", check), ("id < ?", before)]
    conditions = [one for one in asked if one[1]] + [
        ("instr(words, ?)", word) for word in words.casefold().split()[:20]
    ]
    query = (
        f"SELECT * FROM reports WHERE {' AND '.join(c for c, _ in conditions) or 1} ORDER BY id DESC LIMIT ?"  # noqa: S608
    )
    return [_public(row) for row in home.database.rows(query, *(value for _, value in conditions), limit)]


def frequent_faults(home: LineHome, days: float = 30, limit: int = 10) -> list[dict[str, Any]]:
    """Return `part`, `fault` and `units`, the most frequent first."""
    return home.database.rows(
        "SELECT json_extract(value, '$.part') AS part, json_extract(value, '$.fault') AS fault, "  # noqa: S608
        "count(DISTINCT unit) AS units FROM "
        f"(SELECT unit, entries FROM reports WHERE time > ? AND verdict = 'nok' AND {_COUNTS}), "
        "json_each(entries) WHERE fault != 'none' GROUP BY part, fault ORDER BY units DESC, part LIMIT ?",
        *(time.time() - days * 86_400, limit),
    )


def report_lines(home: LineHome, words: str = "", verdict: str = "") -> Iterator[dict[str, Any]]:
    """Yield a line for each report, and one for each part that it names."""
    before = 0
    while reports := search_reports(home, words, verdict=verdict, before=before, limit=_AT_ONCE):
        for report in reports:
            head = {name: report[name] for name in COLUMNS if name in report} | {"report": report["id"]}
            yield head
            yield from (head | entry for entry in report["entries"])
        before = reports[-1]["id"]


def export_reports(home: LineHome, file: Path, words: str = "") -> None:
    audit.write_export(file, report_lines(home, words), COLUMNS)
