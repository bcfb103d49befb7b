"""A simulation's output folder, which belongs to one experiment so that it can resume."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from fedinspect.errors import UserError
from fedinspect.files import data_folders, remove_leftovers, require_outside, write_file
from fedinspect.locks import exclusively

STATE = "state"
_MARKER = Path(STATE, "experiment")
_OWN_NAMES = ("release", "pooled", "alone", "results.json", "report.html", "run.json", "split.json")


def holds(out: Path, experiment: str) -> bool:
    return (out / _MARKER).exists() and (out / _MARKER).read_bytes() == experiment.encode()


def has_begun(out: Path) -> bool:
    return any((out / STATE).glob("*/*.safetensors"))


def require_free(out: Path, experiment: str) -> None:
    """An attempt that failed before its first step has left nothing worth keeping."""
    if holds(out, experiment):
        return
    names = ["release"] if (out / _MARKER).exists() else _OWN_NAMES
    if has_begun(out) or any((out / name).exists() for name in names):
        raise UserError(
            f"{out} holds a run with other settings or data. Remove it, or choose another with --out."
        )


@contextmanager
def claim(out: Path, experiment: str, data: Sequence[Path]) -> Iterator[None]:
    require_outside(out, data_folders(data))
    require_free(out, experiment)
    (out / STATE).mkdir(parents=True, exist_ok=True)
    with exclusively(out / STATE / "lock", f"Another simulation is working in {out}."):
        write_file(out / _MARKER, experiment.encode())
        remove_leftovers(out)
        yield


def drop_plant_memory(run_folder: Path) -> None:
    """Optimiser states are several times the model's size, and of no use after the last round."""
    for folder in run_folder.glob("*/"):
        shutil.rmtree(folder)
