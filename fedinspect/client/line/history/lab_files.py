"""A lab's table of results."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from dateutil.parser import parse
from pydantic import ValidationError

from fedinspect.client.line.history.labels import Label, Receipt, add_labels
from fedinspect.client.line.history.verdicts import PART_HEADINGS
from fedinspect.client.line.home import LineHome
from fedinspect.datasets.labels.grades import DEFECTIVE, GOOD, grade_of
from fedinspect.datasets.tables.gaps import is_gap
from fedinspect.datasets.tables.table import read_table
from fedinspect.errors import UserError
from fedinspect.progress import tracked
from fedinspect.usecase import name_key

_DAY_AND_MONTH = re.compile(r"(\d\d?)([./-])(\d\d?)\2\d\d")
_SERIAL_DAY, _DAY_ZERO = re.compile(r"\d{5}([.,]\d+)?"), datetime(1899, 12, 30)
"""How a spreadsheet shows a date that has lost its format."""
_NAME_BEFORE_OFFSET = re.compile(r"(GMT|UTC) ?(?=[+-]\d)")
"""dateutil takes `GMT+1` for an hour behind, as POSIX does; people mean ahead."""
_NO_YEAR = datetime(1, 1, 1)
_LONGEST_TIME = 60


def _has_day_first(cells: Iterable[str]) -> bool | None:
    """A column is written one way throughout, and any number above 12 tells which."""
    found = filter(None, map(_DAY_AND_MONTH.match, cells))
    ways = {int(one[1]) > 12 for one in found if max(int(one[1]), int(one[3])) > 12}
    return ways.pop() if len(ways) == 1 else None


def _moment(text: str, day_first: bool | None) -> datetime | None:
    if is_gap(text):
        return None
    if _SERIAL_DAY.fullmatch(text):
        return _DAY_ZERO + timedelta(seconds=round(86_400 * float(text.replace(",", "."))))
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    remedy = "Write it as 2026-03-31 14:05."
    if numbers := _DAY_AND_MONTH.match(text):
        day_first = numbers[2] == "." or day_first
        if day_first is None and int(numbers[1]) != int(numbers[3]):
            raise UserError(f"The time {text!r} could start with the day or with the month. {remedy}")
    with suppress(ValueError, ArithmeticError):
        if len(text) <= _LONGEST_TIME:
            # A zone's name, such as CET, is taken for the local one.
            moment = parse(
                _NAME_BEFORE_OFFSET.sub("", text),
                default=_NO_YEAR,
                dayfirst=bool(numbers and day_first),
                tzinfos=lambda _, ahead: ahead,
            )
            if moment.year != _NO_YEAR.year:
                return moment
    raise UserError(f"The time {text!r:.80} cannot be read. {remedy}")


def _result(word: str) -> str:
    grade = grade_of(word)
    result = "ok" if grade == GOOD else "nok" if grade == DEFECTIVE else name_key(word)
    if result not in ("ok", "nok", "void"):
        raise UserError(f"{word!r:.80} is neither ok, nok nor void.")
    return result


def _label(cells: dict[str, str], day_first: bool | None) -> Label:
    read = {"result": _result(cells["result"]), "measured": _moment(cells.get("measured", ""), day_first)}
    if not cells["part_id"]:
        raise UserError("The part id is missing.")
    given = {name: cell for name, cell in cells.items() if name == "part_id" or not is_gap(cell)}
    try:
        return Label.model_validate(given | read)
    except ValidationError as error:
        fault = error.errors()[0]
        cause = fault["msg"].removeprefix("Value error, ")
        raise UserError(": ".join([*map(str, fault["loc"]), f"{cause}."])) from error


def import_labels(home: LineHome, file: Path, who: str | None, content: bytes | None = None) -> Receipt:
    """Store a lab's table. Lines with no result yet are passed over, and the file may come again."""
    table = read_table(file, content=content)
    headings = {
        "part_id": table.find(*PART_HEADINGS),
        "result": table.find("result", "label", "lab_result"),
        **{name: table.find(name) for name in ("station", "measured", "note", "by")},
    }
    if not (headings["part_id"] and headings["result"]):
        raise UserError(
            f"{file} needs the columns 'part_id' and 'result'; it has: {', '.join(table.columns)}."
        )
    columns = {name: table.texts(heading) for name, heading in headings.items() if heading}
    labels, problems, day_first = {}, [], _has_day_first(columns.get("measured", ()))
    for at, line in enumerate(table.lines):
        cells, place = {name: texts[at] for name, texts in columns.items()}, f"{file}, line {line}: "
        if is_gap(cells["result"]):
            continue
        try:
            label = _label(cells, day_first)
            labels[label.part_id, label.station, label.measured] = (place, label)
        except UserError as error:
            problems.append(f"{place}{error}")
    receipt = add_labels(home, tracked(labels.values(), "Storing", len(labels), "label"), who, via="file")
    receipt.problems[:0] = problems
    return receipt
