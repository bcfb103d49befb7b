"""Tables as plants save them: a title above, units below the headings, totals at the end."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fedinspect.datasets.labels.grades import DEFECTIVE, GOOD, grade_of
from fedinspect.datasets.tables.cells import ROW, TableError, has_own_names, read_sheets
from fedinspect.datasets.tables.formulas import FORMULA, SIGNED_NUMBER, as_spreadsheet_text
from fedinspect.datasets.tables.gaps import is_gap, is_total
from fedinspect.datasets.tables.numbers import EITHER_WAY, Mark, marks_in, parse_numbers
from fedinspect.files import replacing
from fedinspect.usecase import name_key

_ROWS_TO_HEADINGS = 40
_NUMBER = re.compile(r"[-+\u2212]?[\d.,\s]*\d([eE][-+]?\d+)?")
_STATISTIC = re.compile(r"(?i)(min(imum)?|max(imum)?|median|count|anzahl|std\.? ?(dev|abw)?\.?):?")
_FOOT_ROWS = 20
_PART_ID = re.compile(r"[^\W\d][\w./ -]*\d\d[\w./-]*")


@dataclass(frozen=True)
class Table:
    source: Path
    frame: pl.DataFrame
    repeated: frozenset[str] = frozenset()
    """Headings that stand over several columns; `frame` has the first of each."""
    whole: "Table | None" = None
    """The table that this is a part of."""

    def __len__(self) -> int:
        return self.frame.height

    @cached_property
    def columns(self) -> list[str]:
        return [name for name in self.frame.columns if name != ROW]

    @cached_property
    def lines(self) -> list[int]:
        """Each row's number as a spreadsheet shows it."""
        return self.frame[ROW].to_list()

    @cached_property
    def _by_key(self) -> dict[str, str]:
        return {name_key(name): name for name in self.columns} | {name: name for name in self.columns}

    def find(self, *names: str) -> str | None:
        """Return the first column with one of these headings, whatever its case and spacing."""
        found = next(
            filter(None, (self._by_key.get(n) or self._by_key.get(name_key(n)) for n in names)), None
        )
        if found in self.repeated:
            raise TableError(self.source, f"several columns are called '{found}'; rename all but one")
        return found

    def part(self, places: Sequence[int]) -> "Table":
        """Return some rows, whose numbers are read as in the whole."""
        return replace(self, frame=self.frame[list(places)], whole=self.whole or self)

    def texts(self, column: str) -> list[str]:
        return self.frame[column].cast(pl.String).fill_null("").to_list()

    def numbers(self, column: str) -> NDArray[np.float64]:
        """Return NaN for a gap, and infinity for a cell that is not a number."""
        return parse_numbers(self.frame[column], lambda: self._usual_mark(column))

    def _usual_mark(self, column: str) -> Mark | None:
        if self.whole is None:
            return self._decimal_mark
        return _mark_of(self.whole.frame.select(column)) or self.whole._decimal_mark

    def is_ambiguous(self, column: str) -> bool:
        """Tell whether most cells are like `1,234`: numbers, though perhaps not readable ones."""
        cells = self.frame[column].drop_nulls().head(100).cast(pl.String)
        return 2 * cells.str.contains(EITHER_WAY).sum() > len(cells)

    @cached_property
    def _decimal_mark(self) -> Mark | None:
        return _mark_of(self.frame)


def _mark_of(frame: pl.DataFrame) -> Mark | None:
    sample = frame.gather_every(1 + frame.height * frame.width // 50_000).select(pl.selectors.string())
    marks = marks_in(pl.concat(sample.get_columns())) if sample.width else set()
    return marks.pop() if len(marks) == 1 else None


def read_table(source: Path, content: bytes | None = None) -> Table:
    """Read CSV, Excel or Parquet. Of a workbook, the largest sheet counts, with those headed like it."""
    sheets = read_sheets(source, content)
    if not sheets:
        raise TableError(source, "it is empty")
    if has_own_names(sheets[0]):
        return Table(source, sheets[0])
    headed = [(sheet, *_headings(sheet)) for sheet in sheets]
    _, _, names = max(headed, key=lambda entry: entry[0].height * entry[0].width)
    alike = [entry for entry in headed if set(filter(None, entry[2])) == set(filter(None, names))]
    frame = pl.concat([_body(source, *entry) for entry in alike], how="diagonal")
    return Table(
        source, frame, frozenset(name for name, count in Counter(names).items() if name and count > 1)
    )


def write_table(file: Path, table: Table, added: Mapping[str, Sequence[object]]) -> None:
    """Save as CSV with further columns. Text that a spreadsheet would run as a formula gets an apostrophe."""
    frame = table.frame.drop(ROW).with_columns(
        pl.Series(name, cells, strict=False) for name, cells in added.items()
    )
    cell = pl.selectors.string().as_expr()
    formula = cell.str.contains(FORMULA) & ~cell.str.contains(SIGNED_NUMBER)
    frame = frame.with_columns(pl.when(~formula).then(cell).otherwise("'" + cell))
    with replacing(file, durable=False) as scratch:
        frame.rename(as_spreadsheet_text).write_csv(scratch, include_bom=True)


def _is_word(cell: str | None) -> bool:
    return cell is not None and not _NUMBER.fullmatch(cell) and not is_gap(cell)


def _is_grade(cell: str | None) -> bool:
    return cell is not None and grade_of(cell) in (GOOD, DEFECTIVE)


def _headings(sheet: pl.DataFrame) -> tuple[int, list[str]]:
    """The headings are the first row with the most different words, and stand above any part's result."""
    rows = sheet.drop(ROW).head(_ROWS_TO_HEADINGS).rows()
    words = [len(set(filter(_is_word, row))) for row in rows]
    at = words.index(max(words))
    graded = [column for column, cell in enumerate(rows[at]) if _is_grade(cell)]
    if at and any(_is_grade(row[column]) for row in rows[:at] + rows[at + 1 :] for column in graded):
        first = next(place for place, row in enumerate(rows) if any(_is_grade(row[c]) for c in graded))
        titled = [place for place in range(first) if all(rows[place][column] for column in graded)]
        at = max(titled, key=words.__getitem__, default=at)
    return at, [" ".join((cell or "").split()) for cell in rows[at]]


def _body(source: Path, sheet: pl.DataFrame, at: int, names: Sequence[str]) -> pl.DataFrame:
    body, columns = sheet.slice(at + 1), sheet.columns[1:]
    named = {name: column for column, name in reversed(list(zip(columns, names, strict=True))) if name}
    last = max(index for index, name in enumerate(names) if name)
    if columns[last + 1 :] and len(
        beyond := body.filter(pl.any_horizontal(pl.col(columns[last + 1 :]).is_not_null()))
    ):
        raise TableError(
            source,
            f"row {beyond[ROW][0]} has more cells than there are headings; name each column, and put "
            "quotes around a cell that holds the separator",
        )
    ordered = [name for name in dict.fromkeys(names) if name]
    body = body.select(ROW, *(pl.nth(1 + columns.index(named[name])).alias(name) for name in ordered))
    if len(body) > 1 and _holds_units(body.row(0)[1:], body.row(1)[1:]):
        body = body.slice(1)
    body = body.head(len(body) - _foot_rows(body))
    # Exports that were joined repeat their headings.
    return body.filter(
        pl.any_horizontal(pl.nth(1 + at).ne_missing(name) for at, name in enumerate(ordered[:3]))
    )


def _foot_rows(body: pl.DataFrame) -> int:
    """Count the rows of totals at the end, and the notes that stand apart below."""
    rows, foot = body.tail(_FOOT_ROWS).rows(), 0
    for count, ((line, *cells), above) in enumerate(zip(rows[::-1], [*rows[-2::-1], None], strict=False), 1):
        first, *others = [cell for cell in cells if cell] or [""]
        sums_up = any(
            is_total(cell or "") and _is_no_value(body[:, 1 + at], cell, cells)
            for at, cell in enumerate(cells)
            if at < 2 or cell == first
        )
        is_note = _STATISTIC.fullmatch(first) or (" " in first and not others and len(cells) > 1)
        if not (sums_up or is_note):
            break
        if sums_up or (above and above[0] < line - 1):
            foot = count
    return foot


def _is_no_value(column: pl.Series, word: str, row: Sequence[str | None]) -> bool:
    """A part may be of `average` size. Then others are too, or it has an id and a result."""
    is_part = word != next(filter(None, row)) and any(map(_is_grade, row))
    return not is_part and (column == word).sum() == 1


def _holds_units(first: Sequence[str | None], second: Sequence[str | None]) -> bool:
    def is_number(cell: str | None) -> bool:
        return bool(cell and _NUMBER.fullmatch(cell))

    if any(_is_grade(cell) or _PART_ID.fullmatch(cell or "") for cell in first):
        return False
    over_numbers = sum(
        _is_word(above) and is_number(below) for above, below in zip(first, second, strict=True)
    )
    return not any(map(is_number, first)) and 2 * over_numbers >= sum(map(_is_word, first))
