"""A row's parameters as numbers: NaN for a gap, and a hash for a category."""

import hashlib
import math
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from fedinspect.datasets.tables.gaps import is_gap
from fedinspect.errors import UserError
from fedinspect.usecase import name_key

Values = NDArray[np.float64]

_DOUBTFUL = re.compile(r"_|inf", re.IGNORECASE)
"""Python reads these as numbers."""


@lru_cache(maxsize=4096)
def value_key(text: str) -> str:
    """Return the form in which cells are compared: `Line B` is `line_b`, and `01` and `1,0` are `1`."""
    text = unicodedata.normalize("NFKC", text)
    with suppress(ValueError):
        if not _DOUBTFUL.search(text) and abs(number := float(text.replace(",", "."))) < 1e15:
            return f"{number:.15g}"
    return name_key(text)


def category_code(text: str) -> float:
    """Plants need not agree on a list of categories, and their names never travel."""
    if is_gap(text.strip()):
        return math.nan
    digest = hashlib.blake2b(value_key(text).encode(errors="replace"), digest_size=6).digest()
    return float(int.from_bytes(digest, "little"))


def _number(cell: object) -> float:
    if isinstance(cell, int | float | np.integer | np.floating | np.bool_):
        if cell > 1e300 or cell < -1e300:
            raise ValueError("the number is infinite")
        return float(cell)
    if not isinstance(cell, str):
        raise ValueError("it is not a number")
    with suppress(ValueError):
        if not _DOUBTFUL.search(cell) and not math.isinf(plain := float(cell)):
            return plain
    from fedinspect.datasets.tables.numbers import parse_number  # slow to load, and seldom needed

    return parse_number(cell)


def values_of_row(features: Mapping[str, str], row: Mapping[str, object]) -> Values:
    """Names match whatever their case and spacing. Other keys are passed over."""
    if not features.keys() <= row.keys():
        loose = {name_key(str(name)): cell for name, cell in row.items()}
        if missing := [name for name in features if name_key(name) not in loose]:
            raise UserError(f"{len(missing)} parameters are missing, such as '{missing[0]}'")
        row = {name: row.get(name, loose[name_key(name)]) for name in features}
    values = []
    for name, kind in features.items():
        cell = row[name]
        try:
            if cell is None:
                values.append(math.nan)
            else:
                values.append(_number(cell) if kind == "number" else category_code(str(cell)))
        except ValueError as error:
            raise UserError(f"{name}: {error}") from error
    return np.array(values)
