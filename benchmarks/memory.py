"""Resident memory over 200 short rounds of the default detector on neu-det."""

import tempfile
from pathlib import Path

import psutil

from benchmarks.neu_det import Steel, arguments
from benchmarks.report import report
from fedinspect.server.training.checkpoint import Checkpoint
from fedinspect.simulation.local_run import train_locally


def main() -> None:
    training = {"rounds": 200, "passes": 1, "batch_size": 2}
    steel = Steel.read(arguments(__doc__).parse_args().data, training=training, image_size=96)
    megabytes = {}

    def note(state: Checkpoint) -> None:
        megabytes[state.progress.rounds] = psutil.Process().memory_info().rss >> 20

    with tempfile.TemporaryDirectory() as folder:
        train_locally(steel.task, steel.plants, seed=0, folder=Path(folder), watcher=note)
    peaks = {
        f"{first}-{first + 39}": max(megabytes[r] for r in range(first, first + 40))
        for first in range(1, 200, 40)
    }
    report(peak_megabytes_by_rounds=peaks)


if __name__ == "__main__":
    main()
