"""Seconds and peak memory of `init`, `check`, `predict`, `evaluate` and `calibrate`, each in a new process.

Through the command line a time includes starting Python. Through the API it does not, and `load`, which
is how training reads its data, is timed too. The models are the default ones after two short rounds.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks.report import report

FRAME = (5472, 3648)
CLASSES = 200


@dataclass(frozen=True)
class Sizes:
    images: int
    frames: int
    rows: int


SIZES = {
    "small": Sizes(180, 2, 1000),
    "usual": Sizes(1800, 4, 100_000),
    "large": Sizes(18_000, 12, 1_000_000),
}
BOX_FORMATS = ("yolo", "voc", "coco", "cvat", "label-studio", "labelme")
TASKS = ("detection", "anomaly", "seam", "process")


def prepare(folder: Path, size: str) -> None:
    """Write whatever inputs and releases the folder lacks."""
    from benchmarks.command_inputs import LABELS, write_export, write_photos, write_rows
    from fedinspect import api

    for name in dict.fromkeys(("small", size)):
        if (inputs := folder / name).exists():
            continue
        photos = write_photos(inputs / "images", SIZES[name].images, (200, 200), CLASSES)
        for form in LABELS:
            write_export(inputs / form, form, photos, inputs / "images")
        for kind, bits in (("20mp", 8), ("20mp-deep", 12)):
            photos = write_photos(inputs / kind, SIZES[name].frames, FRAME, CLASSES, bits)
            for form in ("coco", "grades"):
                write_export(inputs / f"{kind}-{form}", form, photos, inputs / kind)
        write_rows(inputs / "rows", SIZES[name].rows)
    for task, data in zip(TASKS, ("coco", "images", "grades", "rows.csv"), strict=True):
        if not (folder / task).exists():
            usecase = api.init(task, [folder / "small" / data], folder / f"{task}.yaml")
            short = usecase if task == "process" else usecase.with_training(rounds=2, passes=0.5)
            api.simulate(short, [folder / "small" / data], out=folder / task)


def cases() -> Iterator[tuple[str, str, str]]:
    """Yield a command, a task and its input."""
    for form in BOX_FORMATS:
        yield "check", "detection", form
    for task, labelled, unlabelled in (
        ("detection", "coco", "images"),
        ("anomaly", "grades", "images"),
        ("seam", "grades", "images"),
        ("process", "rows.csv", "rows.csv"),
    ):
        commands = ["init", *["check"] * (task != "detection"), "load", "evaluate"]
        yield from ((command, task, labelled) for command in commands + ["calibrate"] * (task == "anomaly"))
        yield "predict", task, unlabelled
        for kind in ("20mp", "20mp-deep") * (task != "process"):
            yield "check", task, f"{kind}-{labelled}"
            yield "evaluate", task, f"{kind}-{labelled}"
            yield "predict", task, kind


def arguments(command: str, task: str, data: Path, folder: Path, scratch: Path) -> list[object]:
    return {
        "init": [task, data, "--out", scratch / "usecase.yaml"],
        "check": [folder / f"{task}.yaml", data, "--out", scratch / "preview.jpg"],
        "predict": [folder / task, data, "--json"],
    }.get(command, [folder / task, data])


def call(command: str, task: str, data: Path, folder: Path, scratch: Path) -> float:
    """Return the seconds that the API takes."""
    from fedinspect import api
    from fedinspect.shared_models.tasks import read_sound_data

    def load() -> None:
        for part in read_sound_data(usecase, data).held_out(usecase.training.validation_share):
            part.digest()

    usecase = api.load_usecase(folder / f"{task}.yaml")
    calls = {
        "init": lambda: api.init(task, [data], scratch / "usecase.yaml"),
        "check": lambda: api.check(usecase, data).preview(),
        "load": load,
        "predict": lambda: deque(api.predict([folder / task], [data]), maxlen=0),
        "evaluate": lambda: api.evaluate(folder / task, data),
        "calibrate": lambda: api.calibrate(folder / task, data),
    }
    started = time.perf_counter()
    calls[command]()
    return time.perf_counter() - started


def measure(interface: str, command: str, task: str, data: Path, folder: Path) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as printed:
        case = (command, task, data, folder, Path(scratch))
        if interface == "cli":
            line = ["-m", "fedinspect", command, *map(str, arguments(*case))]
        else:
            line = ["-m", "benchmarks.commands", "--call", *map(str, case)]
        started = time.perf_counter()
        child = subprocess.Popen([sys.executable, *line], stdout=printed, stderr=printed)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - started
        printed.seek(max(0, printed.tell() - 1000))
        if status:
            raise SystemExit(printed.read().decode())
        return {
            "seconds": round(seconds if interface == "cli" else float(printed.read().split()[-1]), 2),
            "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 2),
            "peak_megabytes": usage.ru_maxrss >> (20 if sys.platform == "darwin" else 10),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", choices=SIZES, default="small")
    parser.add_argument("--interface", choices=("cli", "api"), default="cli")
    parser.add_argument("--only", default="", help="a pattern for 'COMMAND TASK INPUT'")
    parser.add_argument("--keep", type=Path, help="a folder that keeps inputs and releases for the next run")
    parser.add_argument("--call", nargs=5, help=argparse.SUPPRESS)
    parser.add_argument("--prepare", action="store_true", help="only write the inputs and releases")
    options = parser.parse_args()
    if options.call:
        print(call(*options.call[:2], *map(Path, options.call[2:])))
        return
    if options.prepare:
        prepare(options.keep, options.size)
        return
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        # In a process of its own, since a child's peak memory starts at its parent's.
        preparing = ["-m", "benchmarks.commands", "--prepare", "--size", options.size, "--keep", folder]
        subprocess.run([sys.executable, *preparing], check=True)
        for command, task, data in cases():
            if re.search(options.only, f"{command} {task} {data}") and (
                command != "load" or options.interface == "api"
            ):
                figures = measure(options.interface, command, task, folder / options.size / data, folder)
                report(command=command, task=task, input=data, size=options.size, **figures)


if __name__ == "__main__":
    main()
