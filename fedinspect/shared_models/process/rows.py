"""From a plant's tables to labelled rows."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fedinspect.datasets.folders import TABLE_SUFFIXES, files_under, with_suffix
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
_MOST_NAMED = 10
_ROWS_AT_ONCE = 4096
_LABELS = (np.array([0]), np.array([1]))


def table_files(source: Path) -> list[Path]:
    if not source.exists():
        raise UserError(f"{source} does not exist.")
    if source.suffix.lower() in IMAGE_SUFFIXES:
        raise UserError(f"{source} is a picture, but the process task takes tables of parameters.")
    if not source.is_dir():
        return [source]
    files = with_suffix(files_under(source), TABLE_SUFFIXES)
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
    values = np.empty((len(table), len(columns)), order="F")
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
    grades, unknown = {}, list[str]()
    for cell in table.frame[column].cast(pl.String).fill_null("").unique(maintain_order=True):
        word = cell
        for meaning in maps:
            word = meaning.get(value_key(word), word)
        if (grade := IGNORED if is_gap(word) else grade_of(value_key(word))) is not None:
            grades[cell] = float(grade)
        elif len(unknown := [*unknown, cell]) > _MOST_NAMED:
            break
    if unknown:
        first, *others = (cell[:40] for cell in unknown)
        raise UserError(
            f"{table.source}, row {table.lines[table.texts(column).index(unknown[0])]}: the result "
            f"'{first}' is neither ok nor nok. Map it with --map '{first}=nok' or =ok, or leave "
            f"such rows out with --map '{first}='."
            + f" The column '{column}' also holds: {', '.join(others)}."
            * bool(others)
        )
    return coded(table, column, grades).astype(np.int64)


def _fingerprints(values: Values) -> list[str]:
    """Copies of a row share one, unless the table holds a few settings that many parts were made with."""
    contents: list[bytes] = []
    for start in range(0, len(values), _ROWS_AT_ONCE):
        some = np.nan_to_num(values[start : start + _ROWS_AT_ONCE] + 0.0, nan=1e38).clip(-1e38, 1e38)
        rounded = some.astype(np.float32, order="C")  # as any format keeps them
        contents += rounded.view(f"V{4 * values.shape[1]}").ravel().tolist()
    if 4 * len(set(contents)) < len(contents):
        seen = Counter[bytes]()
        for at, content in enumerate(contents):
            contents[at] += b"%d" % seen[content]
            seen[content] += 1
    return [hashlib.sha256(content).hexdigest() for content in contents]


@dataclass
class _RowReader:
    usecase: ProcessUseCase
    renames: Mapping[str, str]
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def usable(self, table: Table) -> tuple[Values, NDArray[np.int64]]:
        """Return the values and grades of the rows that can be learnt from."""
        usecase, renames = self.usecase, self.renames
        result = find_columns(table, [*usecase.features, usecase.result], renames)[-1]
        values, faults = values_in(table, usecase.features, renames)
        grades = grades_in(table, result, (renames, usecase.results))
        self.problems += [
            f"{table.source}, row {table.lines[row]}, {fault}"
            for row, fault in sorted(faults.items())
            if grades[row] != IGNORED
        ]
        usable = (grades != IGNORED) & ~np.isnan(values).all(axis=1)
        if left_out := np.flatnonzero(~usable).tolist():
            self.notes.append(
                f"{table.source}: {len(left_out)} rows have no result or no parameters and are left "
                f"out, such as row {table.lines[left_out[0]]}."
            )
        usable[list(faults)] = False
        return (values, grades) if usable.all() else (values[usable], grades[usable])

    def rows(self, file: Path) -> Iterator[LabelledRow]:
        """They are made in their final order, so that later passes run along memory."""
        values, grades = self.usable(read_table(file))
        prints = pl.Series(_fingerprints(values), dtype=pl.String)
        order = prints.to_frame("print").select(pl.arg_sort_by("print", maintain_order=True)).to_series()
        labels = map(_LABELS.__getitem__, grades[order.to_numpy()].tolist())
        return map(
            LabelledRow, np.ascontiguousarray(values[order.to_numpy()]), prints[order].to_list(), labels
        )


def read_rows(usecase: ProcessUseCase, source: Path, renames: Mapping[str, str]) -> Dataset[LabelledRow]:
    """`source` is a table, or a folder of them."""
    files, reader = table_files(source), _RowReader(usecase, renames_for(source, renames))
    rows = [row for file in files for row in reader.rows(file)]
    if not rows and not reader.problems:
        reader.problems.append(
            f"{source}: no row has parameters and a result in the column '{usecase.result}'"
        )
    rows.sort(key=attrgetter("fingerprint"))
    formats = sorted({file.suffix.lower().lstrip(".") for file in files})
    findings = formats, reader.problems, reader.notes
    return Dataset(source, GRADES, rows, (), *findings, noun="rows", fewest=FEWEST_ROWS)
