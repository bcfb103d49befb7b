"""A simulation's output folder, which belongs to one experiment so that it can resume."""

import hashlib
import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from fedinspect.datasets.labelled import Dataset
from fedinspect.errors import UserError
from fedinspect.files import data_folders, remove_leftovers, require_outside, write_file
from fedinspect.usecase import UseCase

STATE = "state"
_OWN_NAMES = ("release", "pooled", "alone", "results.json", "report.html", STATE)


def experiment_id(usecase: UseCase, plants: Mapping[str, Dataset], seed: int, weights: Path | None) -> str:
    """Return a hash of all that decides the trained model."""
    start = hashlib.sha256(weights.read_bytes()).hexdigest() if weights else None
    data = {name: dataset.digest() for name, dataset in plants.items()}
    return hashlib.sha256(json.dumps([usecase.document(), data, seed, start]).encode()).hexdigest()


@contextmanager
def claim(out: Path, experiment: str, data: Sequence[Path]) -> Iterator[None]:
    require_outside(out, data_folders(data))
    marker = out / STATE / "experiment"
    if marker.exists():
        taken = marker.read_text() != experiment
    else:
        taken = any((out / name).exists() for name in _OWN_NAMES if name != STATE)
    if taken:
        raise UserError(
            f"{out} holds a run with other settings or data. Remove it, or choose another with --out."
        )
    write_file(marker, experiment.encode())
    lock = FileLock(out / STATE / "lock", blocking=False)
    try:
        lock.acquire()
    except Timeout as error:
        raise UserError(f"Another simulation is working in {out}.") from error
    try:
        remove_leftovers(out)
        yield
    finally:
        lock.release()


def drop_plant_memory(run_folder: Path) -> None:
    """Optimiser states are several times the model's size, and of no use after the last round."""
    for folder in run_folder.glob("*/"):
        shutil.rmtree(folder)
