"""Numbers as people write them: with either decimal mark, with thousands marks, and with gaps."""

import re
from collections.abc import Callable
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fedinspect.datasets.tables.gaps import GAP

Mark = Literal[".", ","]

EITHER_WAY = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"


def _form(mark: Mark) -> str:
    thousands = "," if mark == "." else r"\."
    return rf"^[+-]?(\d*|[1-9]\d{{0,2}}({thousands}\d{{3}})+)([{mark}]\d*)?([eE][+-]?\d+)?$"


def _plain(cells: pl.Series) -> pl.Series:
    grouped = r"(\d)[ \u00a0\u202f'\u2019](\d{3})\b"
    return cells.str.replace("\u2212", "-").str.replace_all(grouped, "$1$2").str.replace_all(grouped, "$1$2")


def marks_in(cells: pl.Series) -> set[Mark]:
    """Return the decimal marks that the cells prove: `1,5` proves a comma, and `1,500` nothing."""
    cells = _plain(cells)
    point, comma = cells.str.contains(_form(".")), cells.str.contains(_form(","))
    proofs: dict[Mark, pl.Series] = {".": point & ~comma, ",": comma & ~point}
    return {mark for mark, proof in proofs.items() if proof.any()}


def parse_numbers(cells: pl.Series, usual: Callable[[], Mark | None] = lambda: None) -> NDArray[np.float64]:
    """Return NaN for a gap, and infinity for a cell that is no number, or could be two.

    `usual` gives the decimal mark of the rest of the table, for a column that proves none.
    """
    values = cells.cast(pl.Float64, strict=False)
    if cells.dtype != pl.String or (values.null_count() == cells.null_count() and usual() != ","):
        return values.to_numpy()
    if usual() == "," and not cells.str.contains(".", literal=True).any():
        values = cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        if values.null_count() == cells.null_count():
            return values.to_numpy()
    cells = _plain(cells)
    marks = marks_in(cells)
    mark = next(iter(marks)) if len(marks) == 1 else None if marks else usual()
    cell = pl.first()
    by_point = pl.when(cell.str.contains(_form("."))).then(cell.str.replace_all(",", "", literal=True))
    by_comma = pl.when(cell.str.contains(_form(","))).then(
        cell.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
    )
    if mark is None:
        by_point = pl.when(~(cell.str.contains(EITHER_WAY) & cell.str.contains(","))).then(by_point)
        by_comma = pl.when(~cell.str.contains(EITHER_WAY)).then(by_comma)
    number = pl.coalesce([by_comma, by_point] if mark == "," else [by_point, by_comma])
    read = pl.when(~cell.str.contains(GAP) & (cell != "None")).then(
        number.cast(pl.Float64, strict=False).fill_null(np.inf)
    )
    return cells.to_frame().select(read).to_series().to_numpy()


def not_a_number(text: str) -> str:
    """Return the cause and the remedy for a cell that `parse_numbers` refused."""
    if re.match(EITHER_WAY, text):
        return f"'{text}' could have a decimal comma or a thousands mark; write it with a point or no mark"
    return f"'{text[:40]}' is not a number; correct or empty it"


def parse_number(text: str) -> float:
    """Return NaN for a gap. The `ValueError` gives the cause and the remedy."""
    number = float(parse_numbers(pl.Series([text.strip().encode(errors="replace").decode()]))[0])
    if np.isinf(number):
        raise ValueError(not_a_number(text))
    return number
