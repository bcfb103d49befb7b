"""Seconds for ten 1280 x 720 views, from their upload to the stored check, barcode included.

The detector and gallery are those of `fedinspect demo conformity`, and the vans are new.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import httpx
import numpy as np
import yaml

from benchmarks.report import report
from fedinspect.api import Release, parse_usecase
from fedinspect.api.conformity import read_views
from fedinspect.datasets.scenes import van_plant
from fedinspect.datasets.scenes.assembly import BODY, read_assembly
from fedinspect.shared_models.publishing import History, assemble_release
from fedinspect.shared_models.tasks import make_task

UNITS = 3


def prepare(demo: Path, folder: Path, canvas: list[int] | None) -> None:
    release, assembly = (
        Release.open(demo / "pseudo-labelled/release"),
        read_assembly(demo / "generated/meshes/variants.csv"),
    )
    if canvas:
        task, manifest = make_task(parse_usecase(release.manifest.usecase)), release.manifest
        model = task.model_of(release)
        larger = replace(model, facts=model.facts | {"canvas": np.array(canvas)})
        history = History(manifest.origin, manifest.rounds, manifest.plants, manifest.metrics)
        release = Release.write(folder / "release", *assemble_release(task, larger, history))
    lines, random = ["unit,part,variant"], np.random.default_rng(9)
    for number in range(UNITS):
        unit = assembly.random_unit(random)
        van_plant.write_unit(folder / f"VAN-{number}", assembly, unit, (1280, 720), random)
        lines += [f"VAN-{number},{part},{variant}" for part, variant in unit.items() if part != BODY]
    (folder / "parts.csv").write_text("\n".join(lines))
    stations = yaml.safe_load((demo / "stations.yaml").read_text())
    stations["stations"]["final"]["release"] = str(release.folder)
    stations["stations"]["final"]["conformity"] |= {
        "parts": "parts.csv",
        "gallery": str(demo / "translation/gallery"),
    }
    (folder / "stations.yaml").write_text(yaml.safe_dump(stations))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("demo", type=Path)
    parser.add_argument("work", type=Path, help="keeps the views, so that a second call only times")
    parser.add_argument("--canvas", type=int, nargs=2, help="run the same weights at this size")
    options = parser.parse_args()
    if not (stations := options.work / "stations.yaml").exists():
        prepare(options.demo.absolute(), options.work.absolute(), options.canvas)

    with tempfile.TemporaryDirectory() as home:
        command = [sys.executable, "-m", "fedinspect", "serve", stations, "--home", home, "--port", "0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as service:
            try:
                url, seconds = service.stdout.readline().split()[-1], []
                with httpx.Client(base_url=url, trust_env=False, timeout=120) as client:
                    for turn in range(1 + 3 * UNITS):
                        files = read_views([options.work / f"VAN-{turn % UNITS}"])
                        started = time.perf_counter()
                        client.post("/v1/units/inspect", files=files).raise_for_status()
                        seconds.append(round(time.perf_counter() - started, 3))
                    boxes = sum(len(row["detections"]) for row in client.get("/v1/verdicts?limit=100").json())
            finally:
                service.terminate()
    report(
        canvas=options.canvas,
        boxes_a_unit=boxes / len(seconds),
        while_the_gallery_loads=seconds[0],
        median_seconds=statistics.median(seconds[1:]),
        slowest_seconds=max(seconds[1:]),
    )


if __name__ == "__main__":
    main()
