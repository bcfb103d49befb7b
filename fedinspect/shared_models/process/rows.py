"""From a plant's tables to labelled rows."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fedinspect.datasets.folders import TABLE_SUFFIXES, files_under
from fedinspect.datasets.images import IMAGE_SUFFIXES
from fedinspect.datasets.labelled import Dataset, LabelledRow
from fedinspect.datasets.labels.class_names import IGNORED, stated_renames
from fedinspect.datasets.labels.grades import GRADES, grade_of
from fedinspect.datasets.tables.gaps import is_gap
from fedinspect.datasets.tables.numbers import not_a_number
from fedinspect.datasets.tables.table import Table, read_table
from fedinspect.errors import UserError, listing
from fedinspect.shared_models.process.settings import ProcessUseCase
from fedinspect.shared_models.process.values import Values, category_code, value_key
from fedinspect.usecase import name_key

FEWEST_ROWS = 10
"""A sum over fewer rows would come close to giving one away."""
_LABELS = (np.array([0]), np.array([1]))


def table_files(source: Path) -> list[Path]:
    if not source.exists():
        raise UserError(f"{source} does not exist.")
    if source.suffix.lower() in IMAGE_SUFFIXES:
        raise UserError(f"{source} is a picture, but the process task takes tables of parameters.")
    if not source.is_dir():
        return [source]
    files = [
        file
        for file in files_under(source)
        if file.suffix.lower() in TABLE_SUFFIXES and not file.name.startswith("~$")  # Excel's lock files
    ]
    if not files:
        raise UserError(f"{source} holds no CSV, Excel or Parquet table.")
    return files


def renames_for(source: Path, renames: Mapping[str, str]) -> dict[str, str]:
    return stated_renames(source if source.is_dir() else source.parent, renames)


def find_columns(table: Table, names: Iterable[str], renames: Mapping[str, str]) -> list[str]:
    """Return the table's own heading for each name. `renames` goes by the key of the plant's heading."""
    ours = {name_key(theirs): heading for heading, theirs in renames.items()}
    found = {name: table.find(ours.get(name_key(name), name), name) for name in names}
    if missing := [name for name, heading in found.items() if heading is None]:
        others = [heading for heading in table.columns if heading not in found.values()]
        raise UserError(
            f"{table.source} lacks these columns:\n{listing(missing)}\nIts other columns are: "
            f"{', '.join(others[:20]) or 'none'}. Rename one, or map it with --map 'YOURS={missing[0]}'."
        )
    return list(filter(None, found.values()))


def coded(table: Table, column: str, code: Mapping[str, float] | None = None) -> Values:
    """Return each cell's entry in `code`, or its code as a category."""
    cells = table.frame[column].cast(pl.String).fill_null("")
    code = code or {cell: category_code(cell) for cell in cells.unique()}
    return cells.replace_strict(code, return_dtype=pl.Float64).to_numpy().astype(float)


def values_in(
    table: Table, features: Mapping[str, str], renames: Mapping[str, str]
) -> tuple[Values, dict[int, str]]:
    """Return a row of values for each of the table's, and what is wrong with some of them."""
    columns = find_columns(table, features, renames)
    values = np.empty((len(table), len(columns)))
    faults: dict[int, str] = {}
    for at, (column, kind) in enumerate(zip(columns, features.values(), strict=True)):
        values[:, at] = own = table.numbers(column) if kind == "number" else coded(table, column)
        if unread := np.flatnonzero(np.isinf(own)).tolist():
            cells = table.texts(column)
            faults = {row: f"{column}: {not_a_number(cells[row])}" for row in unread} | faults
    return values, faults


def grades_in(table: Table, column: str, meanings: Iterable[Mapping[str, str]]) -> NDArray[np.int64]:
    """Return `GOOD`, `DEFECTIVE` or `IGNORED` for each row. Each map is applied in turn."""
    maps = [{value_key(word): meant for word, meant in meaning.items()} for meaning in meanings]
    grades = {}
    for cell in dict.fromkeys(cells := table.texts(column)):
        word = cell
        for meaning in maps:
            word = meaning.get(value_key(word), word)
        if (grade := IGNORED if is_gap(word) else grade_of(value_key(word))) is None:
            raise UserError(
                f"{table.source}, row {table.lines[cells.index(cell)]}: the result '{cell[:40]}' is "
                f"neither ok nor nok. Map it with --map '{cell[:40]}=nok' or =ok, or leave such rows out "
                f"with --map '{cell[:40]}='."
            )
        grades[cell] = float(grade)
    return coded(table, column, grades).astype(np.int64)


def _fingerprints(values: Values) -> list[str]:
    """Copies of a row share one, unless the table holds a few settings that many parts were made with."""
    rounded = (
        np.nan_to_num(values + 0.0, nan=1e38).clip(-1e38, 1e38).astype(np.float32)
    )  # as any format keeps them
    contents = [row.tobytes() for row in rounded]
    if 4 * len(set(contents)) < len(contents):
        seen = Counter[bytes]()
        for at, content in enumerate(contents):
            contents[at] += b"%d" % seen[content]
            seen[content] += 1
    return [hashlib.sha256(content).hexdigest() for content in contents]


def read_rows(usecase: ProcessUseCase, source: Path, renames: Mapping[str, str]) -> Dataset[LabelledRow]:
    """`source` is a table, or a folder of them."""
    rows: list[LabelledRow] = []
    problems, notes, files = [], [], table_files(source)
    renames = renames_for(source, renames)
    for table in map(read_table, files):
        result = find_columns(table, [*usecase.features, usecase.result], renames)[-1]
        values, faults = values_in(table, usecase.features, renames)
        grades = grades_in(table, result, (renames, usecase.results))
        problems += [
            f"{table.source}, row {table.lines[row]}, {fault}"
            for row, fault in sorted(faults.items())
            if grades[row] != IGNORED
        ]
        usable = (grades != IGNORED) & ~np.isnan(values).all(axis=1)
        if left_out := np.flatnonzero(~usable).tolist():
            notes.append(
                f"{table.source}: {len(left_out)} rows have no result or no parameters and are left "
                f"out, such as row {table.lines[left_out[0]]}."
            )
        usable[list(faults)] = False
        values = values[usable]
        rows += map(
            LabelledRow, values, _fingerprints(values), (_LABELS[grade] for grade in grades[usable].tolist())
        )
    if not rows and not problems:
        problems.append(f"{source}: no row has parameters and a result in the column '{usecase.result}'")
    rows.sort(key=lambda row: row.fingerprint)
    formats = sorted({file.suffix.lower().lstrip(".") for file in files})
    return Dataset(source, GRADES, rows, (), formats, problems, notes, noun="rows", fewest=FEWEST_ROWS)
