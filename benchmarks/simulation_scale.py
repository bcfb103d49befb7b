"""Time, peak memory and disk of a whole `simulate`: the default detector, one step a plant a round."""

import argparse
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.command_inputs import write_export, write_photos
from benchmarks.report import report
from fedinspect import api
from fedinspect.server.training.checkpoint import Checkpoint


def disk_megabytes(folder: Path) -> int:
    total = 0
    with suppress(FileNotFoundError):
        total = sum(file.stat().st_size for file in folder.rglob("*"))
    return total >> 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", type=Path, help="labelled images; generated ones are put here if it is missing"
    )
    parser.add_argument("--images", type=int, default=1800, help="how many to generate")
    parser.add_argument("--plants", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--unmasked", action="store_true")
    options = parser.parse_args()
    if not options.data.exists():
        photos = write_photos(options.data.with_suffix(".photos"), options.images, (200, 200), 6)
        write_export(options.data, "coco", photos, options.data.with_suffix(".photos"))

    process, memory, disk, seconds, save = psutil.Process(), [0], [0], {}, Checkpoint.save

    def watch() -> None:
        while True:
            memory[-1] = max(memory[-1], process.memory_info().rss >> 20)
            time.sleep(0.02)

    def saving(state: Checkpoint, file: Path) -> None:
        save(state, file)
        disk.append(disk_megabytes(file.parent))
        seconds[state.progress.rounds] = time.process_time()
        if state.progress.rounds == len(memory):
            memory.append(0)

    Checkpoint.save = saving
    threading.Thread(target=watch, daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        usecase = api.init("detection", [options.data], Path(folder, "usecase.yaml"))
        usecase = usecase.with_training(rounds=options.rounds, passes=1e-6)
        usecase = usecase.model_copy(update={"masking": not options.unmasked})
        started = time.process_time()
        api.simulate(usecase, [options.data], plants=options.plants, out=Path(folder, "run"))
    report(
        plants=options.plants,
        cpu_seconds=round(time.process_time() - started, 1),
        cpu_seconds_a_round_and_its_scoring=round((seconds[options.rounds] - seconds[0]) / options.rounds, 1),
        peak_megabytes_by_round_and_after=memory,
        peak_disk_megabytes=max(disk),
    )


if __name__ == "__main__":
    main()
