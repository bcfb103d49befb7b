"""A table of files and what one or several inspectors said of each."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path, PureWindowsPath

from fedinspect.datasets.labels.shapes import LabelError
from fedinspect.usecase import name_key

_LABEL_HEADINGS = frozenset({"label", "class", "verdict", "result", "vote", "grade"})
_GROUP_HEADINGS = frozenset({"scan", "group", "seam", "part", "part_id"})

Row = tuple[int, list[str]]


def _rows(file: Path) -> list[Row]:
    from fedinspect.datasets.tables.cells import (
        TableError,
        has_own_names,
        read_sheets,
    )  # most image data has no table

    try:
        sheets = read_sheets(file)
    except TableError as error:
        raise LabelError(error.cause) from error
    rows = [row for sheet in sheets[:1] for row in sheet.iter_rows()]
    if sheets and has_own_names(sheets[0]):
        rows.insert(0, (0, *sheets[0].columns[1:]))
    return [(number, ["" if cell is None else str(cell) for cell in cells]) for number, *cells in rows]


def read_votes(
    file: Path, is_image: Callable[[str], bool], grade_of: Callable[[str], int | None]
) -> Iterator[tuple[str, list[int], str]]:
    """Yield each file that the table names, the votes on it, and its group if the table gives one.

    Inspectors may have a column each, or a row each.
    """
    rows = _rows(file)
    hits: dict[int, int] = defaultdict(int)
    for _, row in rows:
        for column, cell in enumerate(row):
            hits[column] += is_image(cell)
    if not any(hits.values()):
        return
    files = max(hits, key=lambda column: hits[column])
    start = next(at for at, (_, row) in enumerate(rows) if files < len(row) and is_image(row[files]))
    headings = [name_key(cell) for cell in rows[start - 1][1]] if start else []
    body = [(number, row + [""] * (len(hits) - len(row))) for number, row in rows[start:]]

    def holds_votes(column: int) -> bool:
        cells = [row[column] for _, row in body if row[column]]
        titled = column < len(headings) and headings[column] in _LABEL_HEADINGS
        return column != files and (
            titled or 2 * sum(grade_of(cell) is not None for cell in cells) > len(cells)
        )

    columns = [column for column in range(len(hits)) if holds_votes(column)]
    if not columns:
        raise LabelError(
            "no column says 'ok' or 'nok'. Map your words or numbers, as in --map 0=ok --map 1=nok"
        )
    group = next(
        (at for at, name in enumerate(headings) if name in _GROUP_HEADINGS and at != files and at in hits),
        None,
    )
    votes: dict[str, list[int]] = defaultdict(list)
    groups = {}
    for number, row in body:
        if not PureWindowsPath(row[files]).name:
            continue
        groups[row[files]] = "" if group is None else row[group]
        for cell in filter(None, (row[column] for column in columns)):
            if (grade := grade_of(cell)) is None:
                raise LabelError(
                    f"line {number}: '{cell}' is neither ok nor nok. Map it with --map '{cell}=nok'"
                )
            votes[row[files]].append(grade)
    yield from ((name, votes[name], group_name) for name, group_name in groups.items())
