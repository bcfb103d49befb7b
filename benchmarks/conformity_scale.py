"""Core-seconds of conformity inspection on large inputs, with the detector of `demo conformity`."""

import argparse
import json
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
import trimesh
import yaml

from benchmarks.report import report
from fedinspect.api import conformity as api
from fedinspect.api import open_inspector
from fedinspect.client.line.conformity.parts_lists import TableOfLists
from fedinspect.datasets.images import decode, encode, stretch


def cost(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return round(time.process_time() - started, 3)


def lists(_demo: Path, folder: Path) -> None:
    rows = np.arange(1_500_000)
    pl.DataFrame({"unit": rows // 15, "part": rows % 15, "variant": rows % 4}).select(
        (f"{name}-" + pl.col(name).cast(pl.String)).alias(name) for name in ("unit", "part", "variant")
    ).write_csv(folder / "parts.csv")
    table = TableOfLists(folder / "parts.csv")
    report(
        rows=len(rows), first=cost(lambda: table.find("unit-7")), next=cost(lambda: table.find("unit-9999"))
    )


def reports(_demo: Path, folder: Path) -> None:
    home, count = api.Home.open(folder, create=True), 100_000
    with home.database.transaction():
        for n in range(count):
            verdict, fault = ("ok", "none") if n % 5 else ("nok", "wrong")
            entries = json.dumps([{"part": f"part-{n % 47}", "fault": fault, "note": "scratched " * 10}])
            home.database.run(
                "INSERT INTO reports VALUES (NULL, ?, ?, ?, 'final', ?, 'shift', ?, '', ?, ?)",
                *(f"{n:016}", n, time.time() - 20 * n, f"U{n}", verdict, entries, f"u{n} {entries}"),
            )
    report(
        reports=count,
        search_without_a_hit=cost(lambda: api.search_reports(home, "nowhere")),
        frequent_faults=cost(lambda: api.frequent_faults(home)),
        export=cost(lambda: api.export_reports(home, folder / "reports.csv")),
    )


def _checker(demo: Path, gallery: Path) -> api.Checker:
    views = yaml.safe_load((demo / "stations.yaml").read_bytes())["stations"]["final"]["conformity"]["views"]
    settings = api.Conformity(parts=str(demo / "generated/test/parts.csv"), gallery=gallery, views=views)
    return api.Checker(open_inspector(demo / "pseudo-labelled/release"), settings)


def gallery(demo: Path, folder: Path) -> None:
    files, checkers = list((demo / "translation/gallery").rglob("*.png")), []
    for file in files:
        (place := folder.joinpath(*file.parts[-3:-1])).mkdir(parents=True, exist_ok=True)
        for copy in range(10):
            shutil.copyfile(file, place / f"{copy}-{file.name}")
    views = api.read_views([demo / "generated/test/VAN-2000"])
    loading = cost(lambda: checkers.append(_checker(demo, folder)))
    report(pictures=10 * len(files), loading=loading, unit=cost(lambda: checkers[0].check(views)))


def views(demo: Path, _folder: Path) -> None:
    checker, small = (
        _checker(demo, demo / "translation/gallery"),
        api.read_views([demo / "generated/test/VAN-2000"]),
    )
    large = {name: encode(stretch(decode(content).pixels, (5760, 3600))) for name, content in small.items()}
    report(
        megapixels=20.7,
        typed=cost(lambda: checker.check(large, "VAN-2000")),
        scanned=cost(lambda: checker.check(large)),
    )


def meshes(_demo: Path, folder: Path) -> None:
    for name, subdivisions, radius, x in (("body", 7, 1, 0), ("knob", 6, 0.3, 1.1)):
        ball = trimesh.creation.icosphere(subdivisions, radius).apply_translation((x, 0, 0))
        ball.export(folder / f"{name}.stl")
    (folder / "variants.csv").write_text("part,variant,mesh\nbody,,body.stl\nknob,,knob.stl\n", "utf-8")
    one, six = (
        cost(lambda n=n: api.synth(folder / "variants.csv", folder / str(n), count=n)) for n in (1, 6)
    )
    report(triangles=20 * (4**7 + 4**6), first_scene=one, further_scene=round((six - one) / 5, 3))


def main() -> None:
    cases = {case.__name__: case for case in (lists, reports, gallery, views, meshes)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("demo", type=Path)
    parser.add_argument("--only", nargs="+", choices=cases, default=list(cases))
    options = parser.parse_args()
    for name in options.only:
        with tempfile.TemporaryDirectory() as folder:
            cases[name](options.demo.absolute(), Path(folder))


if __name__ == "__main__":
    main()
