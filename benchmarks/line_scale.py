"""Every command and page of the line on large inputs, and what each does to the parts that come meanwhile.

The release is a tiny detector, so that the times are the service's own. Beside each job, a client sends a
small part every 20 ms; `part_ms` is the median and the longest that one of those took.
"""

import argparse
import os
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import psutil

from benchmarks.report import report
from fedinspect.api import line as api
from fedinspect.datasets.images import encode
from tests.rig.federation import command, until
from tests.rig.line import Client, picture, pixels, point, serve_process, serving, spot_release, stations_file

SAMPLES = 200
DAYS = 80


class Bench:
    def __init__(self, folder: Path) -> None:
        self.folder, self.root = folder, folder / "home"

    @contextmanager
    def serving(self, station: dict | None = None, **settings: object) -> Iterator[Client]:
        stations = {"press": {"release": "current", **(station or {})}, "probe": {"release": "current"}}
        file, started = stations_file(self.folder, stations=stations, **settings), time.perf_counter()
        with serve_process(file, self.root) as (process, self.url), Client(self.url) as self.client:
            self.service, self.home = psutil.Process(process.pid), api.Home.open(self.root)
            report(job="start", seconds=round(time.perf_counter() - started, 2))
            yield self.client

    def time(self, job: str, work: Callable[[], object], repeats: int = 1) -> None:
        done, waits, sizes, part = threading.Event(), [], [], picture()

        def probe(client: Client) -> None:
            while not waits or not done.wait(0.02):
                started = time.perf_counter()
                client.inspect(part, station="probe")
                waits.append(1000 * (time.perf_counter() - started))
                sizes.append(self.service.memory_info().rss >> 20)

        with Client(self.url) as client, ThreadPoolExecutor(1) as pool:
            probing, started, used = pool.submit(probe, client), time.perf_counter(), self._cpu()
            try:
                for _ in range(repeats):
                    work()
                seconds, used = (time.perf_counter() - started) / repeats, (self._cpu() - used) / repeats
            finally:
                done.set()
            probing.result()
        report(
            job=job,
            seconds=round(seconds, 3),
            service_cpu=round(used, 3),
            part_ms=[round(np.median(waits)), round(max(waits))],
            service_mb=max(sizes),
        )

    def _cpu(self) -> float:
        return sum(self.service.cpu_times()[:2])

    def get(self, *paths: str, repeats: int = 3) -> None:
        def fetch(path: str) -> None:
            with self.client.stream("GET", path) as answer:
                for _ in answer.raise_for_status().iter_raw():
                    pass

        for path in paths:
            self.time(path, partial(fetch, path), repeats)

    def command(self, *words: object) -> None:
        job = " ".join(word.name if isinstance(word, Path) else str(word) for word in words)
        self.time(f"line {job}", lambda: command("line", *words, "--home", self.root))

    def trial(self, **release: object) -> None:
        point(self.folder / "current", spot_release(self.folder / "v2", 2, 0.6, **release))
        self.time("trial", lambda: until(lambda: all(row["trial"] for row in self.home.stations()), 200))


def _fill(folder: Path, count: int) -> list[str]:
    """Copy real verdicts. A tenth went to the lab, whose last tenth waits; return those, which have files."""
    with serving(folder) as client:
        for seed in range(SAMPLES):
            client.line.station("press").inspect(api.Part(picture(150 * (seed % 19 == 0), seed)))
    database, step = client.home.database, DAYS * 86_400 / count
    same = "station, via, input_sha256, usecase, release, threshold, verdict, score, reason, bytes, findings"
    with database.transaction():
        database.run(
            f"WITH RECURSIVE n(i) AS (SELECT {SAMPLES} + 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count}) "
            f"INSERT INTO verdicts ({same}, features, time, part_id, lab, label, file, chance) "
            f"SELECT {same}, features, time - ({count} - i) * {step}, 'P' || (i * 7919 % {count}), "
            "iif(i % 10, NULL, iif(i % 100, 'uncertain', 'random')), "
            f"iif(i % 10 OR i > 0.9 * {count}, NULL, verdict), replace(file, '.png', i || '.png'), 0.01 "
            f"FROM n CROSS JOIN verdicts ON id = 1 + i * 3 % 199"
        )
        database.run("DELETE FROM verdicts WHERE id <= ?", SAMPLES)
        database.run(
            "INSERT INTO labels SELECT NULL, id, time, time, 'lab', 'api', label, NULL, '' FROM verdicts "
            "WHERE label IS NOT NULL ORDER BY id"
        )
    database.run("PRAGMA wal_checkpoint(TRUNCATE)")
    waiting = database.rows("SELECT * FROM verdicts WHERE lab IS NOT NULL AND label IS NULL")
    content = picture(suffix=".jpg")
    for row in waiting + database.rows("SELECT file FROM verdicts ORDER BY id DESC LIMIT ?", SAMPLES):
        (client.home.folder / row["file"]).write_bytes(content)
    return [row["part_id"] for row in waiting]


def history(bench: Bench, count: int) -> None:
    waiting, folder = _fill(bench.folder, count := count or 1_000_000), bench.folder
    report(
        verdicts=count,
        waiting=len(waiting),
        megabytes=(bench.root / "line/state.sqlite").stat().st_size >> 20,
    )
    halves = waiting[::2], waiting[1::2]
    for name, half in zip(("lab.csv", "upload.csv"), halves, strict=True):
        (folder / name).write_text("part_id;result\n" + "".join(f"{part};ok\n" for part in half))
    with bench.serving(keep={"gigabytes": 1000}) as client:
        bench.time("upkeep and drift, for 10 s", partial(time.sleep, 10))
        bench.get(
            "/", "/?verdict=error", "/?verdict=error&station=press", "/?part_id=P77", "/lab", "/stations"
        )
        bench.get(f"/parts/{count}", "/v1/verdicts?limit=1000", "/v1/lab", "/metrics", "/health")
        bench.get(f"/v1/audit?since={time.strftime('%Y-%m-%d')}", "/v1/audit", repeats=1)
        bench.trial()
        bench.time("one label", lambda: client.label("ok", id=count).raise_for_status())
        table = {"file": ("upload.csv", (folder / "upload.csv").read_bytes())}
        bench.time(
            "upload results", lambda: client.post("/v1/labels/file?by=lab", files=table).raise_for_status()
        )
        for words in (
            ("status",),
            ("label", folder / "lab.csv"),
            ("approve", "press"),
            ("rollback", "press"),
            ("examples", "press"),
            ("export", folder / "audit.csv"),
            ("backup", folder / "backup"),
        ):
            bench.command(*words)
    with bench.serving(keep={"days": 0.9 * DAYS, "gigabytes": 1000}):
        removed = "SELECT * FROM events WHERE what = 'removed old verdicts'"
        bench.time("retention of a tenth", lambda: until(lambda: bench.home.database.row(removed), 200))


def frames(bench: Bench, _count: int) -> None:
    large = cv2.resize(pixels(150), (5472, 3648))
    large += np.random.default_rng(0).integers(0, 4, (3648, 5472, 1), np.uint8)
    with bench.serving({"deadline": 60}) as client:
        for suffix in (".jpg", ".png", ".bmp"):
            content = encode(large, suffix)
            answer = client.inspect(content)
            report(format=suffix, megabytes=len(content) >> 20, model_ms=client.inspect(content)["model_ms"])
            bench.time("inspect", partial(client.inspect, content), 3)
            bench.get(f"/parts/{answer['id']}")
            card = f"/v1/verdicts/{answer['id']}/picture?view=marked&side=360"
            with ThreadPoolExecutor(6) as browser:
                bench.time("12 cards", lambda: list(browser.map(client.get, [card] * 12)))  # noqa: B023


def classes(bench: Bench, count: int) -> None:
    names = {f"defect {number}": "defect" for number in range(count or 200)}
    point(bench.folder / "current", spot_release(bench.folder / "v1", classes=names))
    with bench.serving() as client:
        bench.time("inspect", partial(client.inspect, picture(150)), SAMPLES)
        number = client.inspect(picture(150))["id"]
        boxes = [{"class": name, "box": [1, 1, 9, 9]} for name in names]
        bench.time("label", lambda: client.label("nok", id=number, boxes=boxes).raise_for_status())
        bench.get("/", f"/parts/{number}", f"/v1/verdicts/{number}/picture?view=marked", "/metrics")
        bench.trial(classes=names)
        bench.command("examples", "press")


def folder(bench: Bench, count: int) -> None:
    """A backlog in one folder, and then new files among as many that have been judged."""
    (share := bench.folder / "share").mkdir()
    content, count, names = picture(suffix=".jpg"), count or 100_000, iter(range(sys.maxsize))
    for number in range(count):
        (share / f"old-{number}.jpg").write_bytes(content)

    def await_files(more: int) -> None:
        query = "SELECT coalesce(max(rowid), 0) FROM seen_files"
        wanted = bench.home.database.run(query).fetchone()[0] + more
        while bench.home.database.run(query).fetchone()[0] < wanted:
            time.sleep(0.001)

    def drop() -> None:
        (share / f"{(name := next(names))}.jpg").write_bytes(content)
        while not bench.home.database.row("SELECT id FROM verdicts WHERE part_id = ? COLLATE NOCASE", name):
            time.sleep(0.001)

    with bench.serving({"source": "share"}):
        bench.time("first verdict of the backlog", partial(await_files, 1))
        bench.time("1,000 more", partial(await_files, min(1000, count // 2)))
    with (database := bench.home.database).transaction():
        for file in share.iterdir():
            stamp = str(((facts := file.stat()).st_mtime_ns, facts.st_size))
            database.run(
                "INSERT OR REPLACE INTO seen_files VALUES ('press', ?, ?, 0, '', 1, NULL)",
                os.fsencode(file),
                stamp,
            )
    with bench.serving({"source": "share"}):
        bench.time("first new file after a start", drop)
        time.sleep(4)
        bench.time("watching, for 10 s", partial(time.sleep, 10))
        bench.time("a new file", drop, 20)


def main() -> None:
    jobs = {job.__name__: job for job in (history, frames, classes, folder)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=jobs)
    parser.add_argument("--count", type=int, help="of verdicts, classes or files")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        jobs[options.what](Bench(Path(scratch)), options.count)


if __name__ == "__main__":
    main()
