"""A table of files and what one or several inspectors said of each."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from fedinspect.datasets.labels.shapes import LabelError
from fedinspect.datasets.tables.gaps import is_gap, is_total
from fedinspect.usecase import name_key

_FILE_HEADINGS = frozenset({"file", "filename", "file_name", "image", "name", "datei", "dateiname", "bild"})
_LABEL_HEADINGS = frozenset({"label", "class", "verdict", "result", "vote", "grade", "ergebnis"})
_GROUP_HEADINGS = frozenset({"scan", "group", "seam", "part", "part_id"})

Row = tuple[int, list[str]]
Votes = Iterator[tuple[str, list[int], str]]


def read_votes(file: Path, is_image: Callable[[str], bool], grade_of: Callable[[str], int | None]) -> Votes:
    """Yield each file that the table names, the votes on it, and its group if the table gives one.

    Inspectors may have a column each, or a row each. The table need have no headings.
    """
    from fedinspect.datasets.tables import cells  # slow to load, and most image data has no table

    try:
        sheets = cells.read_sheets(file)
    except cells.TableError as error:
        raise LabelError(error.cause) from error
    for sheet in sheets:
        rows: list[tuple[Any, ...]] = [(0, *sheet.columns[1:])] * cells.has_own_names(sheet) + sheet.rows()
        texts = [(number, ["" if cell is None else str(cell) for cell in row]) for number, *row in rows]
        yield from _votes(texts, cache(is_image), cache(grade_of))


def _file_column(rows: list[Row], is_image: Callable[[str], bool]) -> int | None:
    """A bare number may be a count or a vote, so it names an image only under a heading that says so."""
    headed = {at for _, row in rows[:40] for at, cell in enumerate(row) if name_key(cell) in _FILE_HEADINGS}
    hits = Counter(
        at
        for _, row in rows
        for at, cell in enumerate(row)
        if is_image(cell) and (at in headed or not cell.isdecimal())
    )
    return hits.most_common(1)[0][0] if hits else None


def _votes(rows: list[Row], is_image: Callable[[str], bool], grade_of: Callable[[str], int | None]) -> Votes:
    if (files := _file_column(rows, is_image)) is None:
        return
    start = next(at for at, (_, row) in enumerate(rows) if is_image(row[files]))
    above = [row for _, row in rows[:start]]
    heading_row = max(reversed(above), key=lambda row: sum(map(bool, row)), default=[""] * len(rows[0][1]))
    headings = [name_key(cell) for cell in heading_row]

    def is_entry(row: list[str]) -> bool:
        """Totals, notes and repeated headings are not."""
        is_note = sum(map(bool, row)) == 1 or any(map(is_total, row[: files + 1]))
        return is_image(row[files]) or not (is_note or row[files] in ("", heading_row[files]))

    def holds_votes(column: int) -> bool:
        cells = [row[column] for _, row in body if not is_gap(row[column])]
        graded = sum(grade_of(cell) is not None for cell in cells)
        return column != files and (headings[column] in _LABEL_HEADINGS or 2 * graded > len(cells))

    body = [(number, row) for number, row in rows[start:] if is_entry(row)]
    if not (columns := list(filter(holds_votes, range(len(headings))))):
        raise LabelError(
            "no column says 'ok' or 'nok'. Map your words or numbers, as in --map 0=ok --map 1=nok"
        )
    group = next((at for at, name in enumerate(headings) if name in _GROUP_HEADINGS and at != files), None)
    votes: dict[str, list[int]] = defaultdict(list)
    groups = {}
    for number, row in body:
        groups[row[files]] = "" if group is None else row[group]
        for cell in (row[column] for column in columns if not is_gap(row[column])):
            if (grade := grade_of(cell)) is None:
                raise LabelError(
                    f"line {number}: '{cell}' is neither ok nor nok. Map it with --map '{cell}=nok'"
                )
            votes[row[files]].append(grade)
    yield from ((name, votes[name], group_name) for name, group_name in groups.items())
