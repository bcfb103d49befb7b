"""What the lab or a person at a station says of a part. No label is overwritten: the latest counts."""

import json
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StringConstraints, field_validator, model_validator

from fedinspect.client.line.history import verdicts
from fedinspect.client.line.history.pictures import copy_to_labelled, remove_picture, size_of
from fedinspect.client.line.home import LineHome, NotFoundError, acting
from fedinspect.client.line.updates.shelf import usecase_at
from fedinspect.errors import UserError
from fedinspect.usecase import ClassName, Settings

Text = Annotated[str, StringConstraints(strip_whitespace=True, max_length=200)]
_AT_ONCE = 25
"""Few enough that a verdict does not wait long to be written."""
_AHEAD = 86_400
"""Seconds that a lab's clock may be ahead, as in another time zone."""


class Box(Settings):
    name: ClassName = Field(alias="class")
    box: tuple[float, float, float, float] = Field(description="x1, y1, x2, y2 in the picture's pixels")

    @model_validator(mode="after")
    def _has_area(self) -> Self:
        x1, y1, x2, y2 = self.box
        if not (0 <= x1 < x2 and 0 <= y1 < y2):
            raise ValueError("a box is x1, y1, x2, y2, from its top left corner to its bottom right")
        return self


class Label(Settings):
    id: int | None = Field(None, description="The verdict's id; or give part_id")
    part_id: Annotated[Text, Field(coerce_numbers_to_str=True)] | None = None
    station: Text | None = Field(None, description="Needed where several stations saw the part")
    result: Literal["ok", "nok", "void"] = Field(description="void: the part was lost, or cannot be judged")
    boxes: list[Box] | None = Field(None, max_length=1000, description="All that the picture shows")
    measured: datetime | None = Field(None, description="Of several results, the one measured last counts")
    note: str = Field("", max_length=2000)
    by: Text | None = Field(None, description="Who says so")

    @field_validator("result", mode="before")
    @classmethod
    def _in_any_case(cls, result: object) -> object:
        return result.lower() if isinstance(result, str) else result

    @model_validator(mode="after")
    def _names_a_part(self) -> Self:
        if (self.id is None) == (not self.part_id):
            raise ValueError("give either id or part_id")
        if self.measured and not (
            self.measured.year > 1970 and self.measured.timestamp() < time.time() + _AHEAD
        ):
            raise ValueError("'measured' is in the future, or before 1971")
        return self


@dataclass
class Receipt:
    stored: int = 0
    known: int = 0
    """Results that an earlier file had brought."""
    problems: list[str] = field(default_factory=list)


def _verdict_for(home: LineHome, label: Label) -> dict[str, Any]:
    """A part id means the picture that was sent to the lab, or else the part's last."""
    if label.id is not None:
        return verdicts.stored(home, label.id)
    part, station = label.part_id or "", label.station and label.station.lower()
    rows = verdicts.search(home, station=station, part_id=part, any_case=True)
    rows = [row for row in rows if row["part_id"] == part] or rows
    if not rows:
        where = f"'{station}' has no" if station else "No station has a"
        hint = " If its id starts with zeros, a spreadsheet has dropped them." * part.isdecimal()
        raise NotFoundError(f"{where} verdict on the part {part!r}.{hint}")
    if len(spellings := sorted({row["part_id"] for row in rows})) > 1:
        raise UserError(f"The part '{part}' could be {' or '.join(spellings)}. Mind the capitals.")
    rows = [row for row in rows if row["lab"]] or rows
    if len(stations := sorted({row["station"] for row in rows})) > 1:
        raise UserError(f"The part '{label.part_id}' was at {' and '.join(stations)}. Name the station.")
    return rows[0]


def _boxes_of(home: LineHome, label: Label, row: dict[str, Any]) -> str | None:
    if label.boxes is None:
        return None
    roles = usecase_at(home, row["station"]).get("classes") or {}
    if strangers := {box.name for box in label.boxes} - set(roles):
        raise UserError(f"There is no class '{min(strangers)}', but: {', '.join(roles) or 'none'}.")
    if label.result == "ok" and (defects := [box.name for box in label.boxes if roles[box.name] == "defect"]):
        raise UserError(f"A part with a box of '{defects[0]}' is not ok. Remove the box, or label it nok.")
    size = size_of(home, row) if label.boxes else None
    if size and any(box.box[2] > size[0] + 1 or box.box[3] > size[1] + 1 for box in label.boxes):
        raise UserError(f"A box reaches outside the picture of {size[0]} x {size[1]} pixels.")
    return json.dumps([box.model_dump(by_alias=True) for box in label.boxes])


def _came_by_file_before(home: LineHome, label: Label, row: dict[str, Any]) -> bool:
    """A growing file comes again and again. It must not undo a correction, nor label a reworked part."""
    earlier = home.database.rows(
        "SELECT result, measured FROM labels WHERE via = 'file' AND verdict IN "
        "(SELECT id FROM verdicts WHERE part_id = ?1 COLLATE NOCASE AND part_id = ?1 AND +station = ?2) "
        "ORDER BY id",
        *(row["part_id"], row["station"]),
    )
    if label.measured:
        return any(
            (one["result"], one["measured"]) == (label.result, label.measured.timestamp()) for one in earlier
        )
    return bool(earlier) and earlier[-1]["result"] == label.result


@dataclass(frozen=True)
class _Entry:
    """A label that fits its part, whose picture has been copied."""

    label: Label
    row: dict[str, Any]
    who: str
    boxes: str | None
    file: str | None


def _entry(home: LineHome, label: Label, who: str, via: str) -> _Entry | None:
    row = _verdict_for(home, label)
    if via == "file" and _came_by_file_before(home, label, row):
        return None
    return _Entry(label, row, who, _boxes_of(home, label, row), copy_to_labelled(home, row))


def _store(home: LineHome, entries: list[_Entry], via: str) -> int:
    """Return how many found their verdicts still there. The same result again keeps its boxes."""
    database, stored = home.database, 0
    with database.transaction():
        for entry in entries:
            label, now = entry.label, time.time()
            measured = label.measured.timestamp() if label.measured else now
            stored += database.run(
                "INSERT INTO labels SELECT NULL, id, ?1, ?2, ?3, ?4, ?5, "
                "coalesce(?6, iif(label = ?5, boxes, NULL)), ?7 FROM verdicts WHERE id = ?8",
                *(now, measured, entry.who, via, label.result, entry.boxes, label.note, entry.row["id"]),
            ).rowcount
            database.run(
                "UPDATE verdicts SET file = coalesce(?, file), (label, boxes) = (SELECT result, boxes FROM "
                "labels WHERE labels.verdict = verdicts.id ORDER BY min(measured, labels.time) DESC, "
                "labels.id DESC LIMIT 1) WHERE id = ?",
                *(entry.file, entry.row["id"]),
            )
    for entry in entries:
        if entry.file:
            remove_picture(home, entry.row["file"])
    return stored


def add_label(home: LineHome, label: Label, who: str, *, via: str = "api") -> bool:
    """Store a label, and tell whether it was new."""
    entry = _entry(home, label, who, via)
    return bool(entry and _store(home, [entry], via))


def add_labels(
    home: LineHome, labels: Iterable[tuple[str, Label]], who: str | None, *, via: str = "api"
) -> Receipt:
    """Store each label that fits a part; the text beside it says where it stands, should it not.

    Without `who`, each label must say who it is by.
    """
    receipt, rest = Receipt(), iter(labels)
    while batch := list(islice(rest, _AT_ONCE)):
        entries = []
        for place, label in batch:
            try:
                if not (who or label.by):
                    raise UserError("Say who the label is by, in its 'by' or with ?by=NAME.")
                if entry := _entry(home, label, acting(label.by, who), via):
                    entries.append(entry)
                else:
                    receipt.known += 1
            except UserError as error:
                receipt.problems.append(f"{place}{error}")
        if entries:
            stored = _store(home, entries, via)
            receipt.stored += stored
            if stored < len(entries):
                receipt.problems.append(
                    f"{batch[0][0]}Of the parts from here on, one has just passed 'keep'."
                )
    return receipt
