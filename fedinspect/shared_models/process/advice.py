"""What `init` and `check` say about tables of parameters. Needs no torch."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from fedinspect.datasets.images import Pixels
from fedinspect.datasets.labelled import Dataset, LabelledRow
from fedinspect.datasets.tables.table import read_table
from fedinspect.errors import UserError
from fedinspect.progress import log
from fedinspect.shared_models.process.columns import survey
from fedinspect.shared_models.process.encoding import stacked
from fedinspect.shared_models.process.histograms import histogram_sheet
from fedinspect.shared_models.process.leaks import giveaway
from fedinspect.shared_models.process.rows import FEWEST_ROWS, read_rows, renames_for, table_files
from fedinspect.shared_models.process.settings import ProcessUseCase


def _entry(key: str, value: object) -> str:
    return yaml.safe_dump({key: value}, allow_unicode=True, width=10_000, sort_keys=False).rstrip()


def draft(
    data: Sequence[Path], classes: Sequence[str] | None, renames: Mapping[str, str], result: str | None = None
) -> str:
    if classes:
        raise UserError("A part is ok or nok; leave out --classes, and map other results with --map.")
    if not data:
        raise UserError("Name a table: the features come from its columns.")
    tables = [read_table(file) for source in data for file in table_files(source)]
    stated = {ours: theirs for source in data for ours, theirs in renames_for(source, renames).items()}
    found = survey(tables, result, stated)
    lines = ["model: neural", _entry("result", found.result)]
    if found.inferred:
        log.warning("%s", found.inferred)
    if found.results:
        lines.append(_entry("results", found.results))
    lines.append("features:")
    for column in found.columns:
        entry = " ".join(_entry(column.name, column.kind or "number").split())
        if column.gives_away:
            log.warning(
                "'%s' gives the result away: %s. It is left out. If it is known before the part is tested, "
                "remove the # before it.",
                column.name,
                column.remark,
            )
            lines.append(f"  # {entry}  # gives the result away: {column.remark}")
        else:
            lines.append(
                f"  {_entry(column.name, column.kind)}".replace("\n", "\n  ")
                if column.kind
                else f"  # {' '.join(column.name.split())} is left out: {column.remark}"
            )
    if not any(column.kind and not column.gives_away for column in found.columns):
        raise UserError(f"{data[0]} has no column that can serve as a parameter.")
    return "\n".join(lines) + "\n"


def read(
    usecase: ProcessUseCase, source: Path, renames: Mapping[str, str], *, to_test: bool
) -> Dataset[LabelledRow]:
    return read_rows(usecase, source, renames)


def describe(usecase: ProcessUseCase, dataset: Dataset[Any]) -> list[str]:
    values, defective = stacked(dataset, len(usecase.features))
    categories = list(usecase.features.values()).count("category")
    lines = [
        f"Parameters: {values.shape[1] - categories} numbers and {categories} categories; "
        f"{np.isnan(values).mean():.1%} of the cells are gaps"
    ]
    for (name, kind), column in zip(usecase.features.items(), map(np.copy, values.T), strict=True):
        if np.isnan(column).all():
            lines.append(f"'{name}' is empty")
        elif leak := giveaway(column, defective, ordered=kind == "number"):
            lines.append(f"'{name}' gives the result away: {leak}")
    if not dataset.held_out(usecase.training.validation_share)[0].examples:
        lines.append(f"With fewer than {FEWEST_ROWS} rows to train on, a plant only scores the model")
    return lines


def picture(usecase: ProcessUseCase, dataset: Dataset[Any]) -> Pixels:
    return histogram_sheet(usecase.features, *stacked(dataset, len(usecase.features)))
