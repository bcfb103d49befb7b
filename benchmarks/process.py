"""The process task: accuracy on real tables split over three plants, and the time to train and replay."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.report import report
from fedinspect import api
from fedinspect.datasets.scenes.moulding import FAULTS, moulded_parts, write_parts
from fedinspect.datasets.tables.table import read_table


def accuracy(table: Path, scratch: Path) -> None:
    """The last 30% of the file is the test; the rest is dealt out unevenly."""
    known = read_table(table)
    rows, cut = known.frame.select(known.columns), round(0.7 * len(known))
    training, test = write_parts(scratch / "training", rows[:cut]), write_parts(scratch / "test", rows[cut:])
    usecase = api.init("process", [training], scratch / "usecase.yaml")
    for model in ("neural", "linear"):
        own = usecase.model_copy(update={"model": model})
        out = scratch / model
        results = api.simulate(
            own, [training], plants=3, split="dirichlet:1", test=test, compare=True, out=out
        )
        figures = {name: value and round(value, 3) for name, value in api.evaluate(out, test).metrics.items()}
        alone = [round(score, 3) for score in results.alone.values()]
        report(data=table.parent.name, model=model, **figures, pooled=round(results.pooled, 3), alone=alone)


def speed(rows: int, extra_columns: int, scratch: Path) -> None:
    noise = np.random.default_rng(0).normal(size=(extra_columns, rows)).round(3)
    parts = moulded_parts(FAULTS, rows, seed=0).with_columns(
        pl.Series(f"s{at}", s) for at, s in enumerate(noise)
    )
    table = write_parts(scratch / "parts", parts, style=1)
    commands = {
        "init": ["init", "process", table],
        "simulate": ["simulate", "usecase.yaml", table, "--plants", "3", "--out", "run"],
        "replay": ["sampling", "replay", table, "--json"],
    }
    seconds = {}
    for name, arguments in commands.items():
        started = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "fedinspect", *arguments], cwd=scratch, check=True, capture_output=True
        )
        seconds[name] = round(time.perf_counter() - started, 1)
    inspector, times = api.open_inspector(scratch / "run"), []
    for row in parts.head(2000).iter_rows(named=True):
        started = time.perf_counter()
        inspector.inspect(row)
        times.append(time.perf_counter() - started)
    report(
        rows=rows, parameters=8 + extra_columns, seconds=seconds, one_row_ms=round(1000 * np.median(times), 3)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, nargs="*", help="score on these; with none, time the commands")
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--extra-columns", type=int, default=22)
    options = parser.parse_args()
    for table in options.tables or [None]:
        with tempfile.TemporaryDirectory() as scratch:
            if table:
                accuracy(table, Path(scratch))
            else:
                speed(options.rows, options.extra_columns, Path(scratch))


if __name__ == "__main__":
    main()
