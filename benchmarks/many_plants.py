"""Memory and disk of a coordinator with 50 agents as real processes, at the default detector's size."""

import argparse
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.report import report
from fedinspect.server import runs, usecases
from fedinspect.shared_models.tasks import parse_usecase
from tests.rig.federation import Federation, stand_in, until

DETECTOR_WEIGHTS = 4_650_000


def disk_megabytes(folder: Path) -> float:
    total = 0
    for file in folder.rglob("[!.]*"):
        with suppress(FileNotFoundError):
            total += file.stat().st_size
    return round(total / 1e6, 1)


def processor_seconds(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plants", type=int, default=50)
    parser.add_argument("--rounds", type=int, default=12)
    parser.add_argument("--unmasked", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Federation(folder, patience=30) as federation:
        names = [f"plant-{number}" for number in range(options.plants)]
        federation.set_up(
            stand_in(rounds=options.rounds, size=DETECTOR_WEIGHTS, masking=not options.unmasked), names
        )
        # A detector's run that waits for plants makes the coordinator load torch, as any real one does.
        usecases.add(
            federation.home,
            parse_usecase({"id": "idle", "task": "detection", "classes": ["a"], "pretrained": False}),
        )
        waiting = federation.train("idle")
        until(lambda: federation.run(waiting)["note"])
        processes = [psutil.Process(federation.processes["coordinator"].pid), federation.superlink()]
        agents = [psutil.Process(federation.processes[name].pid) for name in names]
        parties = {"coordinator": processes[:1], "superlink": processes[1:], "agents": agents}
        before = {party: processor_seconds(own) for party, own in parties.items()}
        run, memory, disk, superlink = federation.train(), {}, {}, 0
        while runs.is_active(federation.home, run):
            done = federation.run(run)["round"]
            memory[done] = max(memory.get(done, 0), sum(one.memory_info().rss for one in processes) >> 20)
            superlink = max(superlink, processes[1].memory_info().rss >> 20)
            disk.setdefault(done, disk_megabytes(federation.home.folder))
            time.sleep(0.05)
        ended = federation.run(run)
        report(
            state=ended["state"],
            fewest_plants_in_a_round=min(len(entry["plants"]) for entry in federation.rounds(run)),
            seconds_a_round=round(ended["seconds"] / options.rounds, 1),
            processor_seconds_a_round={
                party: round((processor_seconds(own) - before[party]) / options.rounds, 1)
                for party, own in parties.items()
            },
            upload_megabytes_a_plant_a_round=round(
                ended["upload_bytes"] / options.plants / options.rounds / 1e6, 3
            ),
            coordinator_and_superlink_peak_megabytes=list(memory.values()),
            superlink_peak_megabytes=superlink,
            disk_megabytes=list(disk.values()),
        )


if __name__ == "__main__":
    main()
