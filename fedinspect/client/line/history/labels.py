"""What the lab or a person at a station says of a part. No label is overwritten: the latest counts."""

import json
import re
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StringConstraints, ValidationError, model_validator

from fedinspect.client.line.history import verdicts
from fedinspect.client.line.history.pictures import copy_to_labelled, remove_picture, size_of
from fedinspect.client.line.home import LineHome, NotFoundError
from fedinspect.client.line.updates.shelf import usecase_at
from fedinspect.datasets.labels.grades import DEFECTIVE, GOOD, grade_of
from fedinspect.datasets.tables.gaps import is_gap
from fedinspect.datasets.tables.table import read_table
from fedinspect.errors import UserError
from fedinspect.progress import tracked
from fedinspect.usecase import ClassName, Settings, name_key

Text = Annotated[str, StringConstraints(strip_whitespace=True, max_length=200)]
_DOTTED = re.compile(r"^(\d\d)\.(\d\d)\.(\d{4})")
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
    part_id: Text | None = None
    station: Text | None = Field(None, description="Needed where several stations saw the part")
    result: Literal["ok", "nok", "void"] = Field(description="void: the part was lost, or cannot be judged")
    boxes: list[Box] | None = Field(None, max_length=1000, description="All that the picture shows")
    measured: datetime | None = Field(None, description="Of several results, the one measured last counts")
    note: str = Field("", max_length=2000)
    by: Text | None = Field(None, description="Who says so")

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
    rows = verdicts.search(home, station=label.station, part_id=label.part_id)
    rows = [row for row in rows if row["lab"]] or rows
    if not rows:
        raise NotFoundError(f"No station has a verdict on the part '{label.part_id}'.")
    if len(stations := sorted({row["station"] for row in rows})) > 1:
        raise UserError(f"The part '{label.part_id}' was at {' and '.join(stations)}. Name the station.")
    return rows[0]


def _boxes_of(home: LineHome, label: Label, row: dict[str, Any]) -> str | None:
    if label.boxes is None:  # the same result again leaves the boxes that were drawn for it
        return row["boxes"] if row["label"] == label.result else None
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
        "(SELECT id FROM verdicts WHERE part_id = ? AND +station = ?) ORDER BY id",
        *(row["part_id"], row["station"]),
    )
    if label.measured:
        return any(
            (one["result"], one["measured"]) == (label.result, label.measured.timestamp()) for one in earlier
        )
    return bool(earlier) and earlier[-1]["result"] == label.result


def add_label(home: LineHome, label: Label, who: str, *, via: str = "api") -> bool:
    """Store a label, and tell whether it was new."""
    database, row = home.database, _verdict_for(home, label)
    if via == "file" and _came_by_file_before(home, label, row):
        return False
    boxes, now = _boxes_of(home, label, row), time.time()
    file = copy_to_labelled(home, row)
    with database.transaction():
        row = verdicts.stored(home, row["id"])
        measured = label.measured.timestamp() if label.measured else now
        database.run(
            "INSERT INTO labels VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
            *(row["id"], now, measured, who, via, label.result, boxes, label.note),
        )
        database.run(
            "UPDATE verdicts SET file = coalesce(?, file), (label, boxes) = (SELECT result, boxes FROM "
            "labels WHERE labels.verdict = verdicts.id ORDER BY min(measured, labels.time) DESC, labels.id "
            "DESC LIMIT 1) WHERE id = ?",
            *(file, row["id"]),
        )
    if file and row["file"] not in (None, file):
        remove_picture(home, row["file"])
    return True


def add_labels(
    home: LineHome, labels: Iterable[tuple[str, Label]], who: str | None, *, via: str = "api"
) -> Receipt:
    """Store each label that fits a part; the text beside it says where it stands, should it not.

    Without `who`, each label must say who it is by.
    """
    receipt = Receipt()
    for place, label in labels:
        try:
            if not (who or label.by):
                raise UserError("Say who the label is by, in its 'by' or with ?by=NAME.")
            names = " via ".join(dict.fromkeys(filter(None, (label.by, who))))
            if add_label(home, label, names, via=via):
                receipt.stored += 1
            else:
                receipt.known += 1
        except UserError as error:
            receipt.problems.append(f"{place}{error}")
    return receipt


def _moment(text: str) -> datetime | None:
    try:
        return datetime.fromisoformat(_DOTTED.sub(r"\3-\2-\1", text)) if text else None
    except ValueError as error:
        raise UserError(f"Write the time '{text}' as 2026-03-31 14:05.") from error


def _result(word: str) -> str:
    grade = grade_of(word)
    result = "ok" if grade == GOOD else "nok" if grade == DEFECTIVE else name_key(word)
    if result not in ("ok", "nok", "void"):
        raise UserError(f"'{word}' is neither ok, nok nor void.")
    return result


def import_labels(home: LineHome, file: Path, who: str | None, content: bytes | None = None) -> Receipt:
    """Store a lab's table. Lines with no result yet are passed over, and the file may come again."""
    table = read_table(file, content=content)
    headings = {
        "part_id": table.find(*verdicts.PART_HEADINGS),
        "result": table.find("result", "label", "lab_result"),
        **{name: table.find(name) for name in ("station", "measured", "note", "by")},
    }
    if not (headings["part_id"] and headings["result"]):
        raise UserError(
            f"{file} needs the columns 'part_id' and 'result'; it has: {', '.join(table.columns)}."
        )
    columns = {name: table.texts(heading) for name, heading in headings.items() if heading}
    labels, problems = {}, []
    for at, line in enumerate(table.lines):
        cells, place = {name: texts[at] for name, texts in columns.items()}, f"{file}, line {line}: "
        if is_gap(cells["result"]):
            continue
        try:
            read = {"result": _result(cells["result"]), "measured": _moment(cells.get("measured", ""))}
            label = Label.model_validate(cells | read)
        except UserError as error:
            problems.append(f"{place}{error}")
        except ValidationError as error:
            problems.append(
                place + (error.errors()[0]["msg"] if cells["part_id"] else "The part id is missing.")
            )
        else:
            labels[label.part_id, label.station, label.measured] = (place, label)
    receipt = add_labels(home, tracked(labels.values(), "Storing", len(labels), "label"), who, via="file")
    receipt.problems[:0] = problems
    return receipt
