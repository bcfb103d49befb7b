"""Tells a table's new rows from those that were judged, however it has been saved since."""

import zlib
from collections import Counter

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fedinspect.datasets.tables.table import Table

Checksums = NDArray[np.uint32]


def checksums_of(table: Table) -> Checksums:
    """Empty cells do not count, so neither does a column that is yet to be filled."""
    cells = pl.selectors.by_name(table.columns).as_expr().cast(pl.String)
    rows = table.frame.select(pl.concat_str(cells, separator="\x1f", ignore_nulls=True).cast(pl.Binary))
    return np.fromiter(map(zlib.crc32, rows.to_series()), np.uint32, len(table))


def among_judged(rows: Checksums, judged: Checksums, *, grown: bool) -> NDArray[np.bool_]:
    """Mark the rows that need no verdict. Like rows are like parts, so each judged row stands for one.

    Unless the file has only grown, a table that has lost most of its rows is a new one under an old name.
    """
    if np.array_equal(rows[: len(judged)], judged):
        return np.arange(len(rows)) < len(judged)
    left, marks = Counter(judged.tolist()), np.zeros(len(rows), bool)
    for at, checksum in enumerate(rows.tolist()):
        marks[at] = left[checksum] > 0
        left[checksum] -= 1
    return marks if grown or 2 * marks.sum() >= len(judged) else np.zeros(len(rows), bool)
