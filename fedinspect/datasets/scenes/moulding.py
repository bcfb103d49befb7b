"""Generated tables of injection moulding, each saved as another plant would."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

FAULTS = ("short shot", "flash", "warp")
FEATURES = {
    "material": "category",
    "melt temperature": "number",
    "mould temperature": "number",
    "injection pressure": "number",
    "clamping force": "number",
    "cooling time": "number",
    "screw speed": "number",
    "hall humidity": "number",
}
_MELT = {"PP": 225, "ABS": 240, "PC": 295}


def moulded_parts(faults: Sequence[str], count: int, seed: int) -> pl.DataFrame:
    """One part in seven strays towards one of the faults. Each fault takes two parameters together."""
    random = np.random.default_rng(seed)
    material = random.choice(list(_MELT), count)
    melt, mould, pressure, clamp, cooling, screw, humidity = random.normal(size=(7, count))
    strays = np.where(random.random(count) < 1 / 7, random.choice(faults, count), "")
    short, flash, warp = (np.where(strays == fault, random.uniform(1, 4, count), 0) for fault in FAULTS)
    melt, pressure, clamp = melt - short, pressure - short + flash, clamp - flash
    mould, cooling = mould + warp, cooling - warp
    strain = np.max([-melt - pressure, pressure - clamp, mould - cooling + (material == "PP")], axis=0)
    columns = {
        "part id": [f"{seed}-{number:05}" for number in range(count)],
        "time": (np.datetime64("2025-03-03T06:00") + np.arange(count) * np.timedelta64(40, "s")).astype(str),
        "material": material,
        "melt temperature": (np.vectorize(_MELT.get)(material) + 4 * melt).round(1),
        "mould temperature": (60 + 3 * mould).round(1),
        "injection pressure": (900 + 35 * pressure).round(1),
        "clamping force": (1500 + 40 * clamp).round(),
        "cooling time": (18 + cooling).round(2),
        "screw speed": (120 + 6 * screw).round(),
        "hall humidity": np.where(random.random(count) < 0.05, np.nan, 45 + 5 * humidity).round(),
        "result": np.where(strain + random.normal(0, 0.4, count) > 5, "NOK", "OK"),
    }
    return pl.DataFrame(columns).fill_nan(None)


def write_parts(stem: Path, parts: pl.DataFrame, style: int = 0) -> Path:
    """Save as plain CSV, as a German spreadsheet would with its columns in another order, or as Parquet."""
    file = stem.with_suffix(".parquet" if style == 2 else ".csv")
    file.parent.mkdir(parents=True, exist_ok=True)
    if style == 2:
        parts.write_parquet(file)
    elif style == 1:
        parts.select(reversed(parts.columns)).write_csv(
            file, separator=";", decimal_comma=True, include_bom=True
        )
    else:
        parts.write_csv(file)
    return file
