"""The smart policy against periodic sampling at a 10% budget, and the time that it takes.

Settings were chosen on generated processes and on shuffles with seeds from 1000; these seeds start at 0.
"""

import argparse
import itertools
import os
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import polars as pl

from benchmarks.report import report
from fedinspect.client.sampling import LabResult, Policy, Sampler
from fedinspect.datasets.scenes.moulding import FAULTS, moulded_parts, write_parts
from fedinspect.shared_models.inspection import Inspection, Verdict
from fedinspect.simulation.replay import Replay, replay
from tests.rig.drift import STEADY, drifting_process
from tests.rig.federation import COMMAND


def mean_figures(replays: list[Replay]) -> dict[str, object]:
    each = [played.figures() for played in replays]
    means = {
        f"{policy}_{key}": round(float(np.mean([one[policy][key] for one in each])), 2)
        for policy in each[0]
        for key in ("inspected", "defects_caught")
    }
    within = all(
        (np.cumsum(np.array(sent, bool)) <= 0.1 * np.arange(1, len(sent) + 1) + 1e-9).all()
        for played in replays
        for sent in played.sent.values()
    )
    reasons = {why for one in each for why in one["smart"]["reasons"]}
    return means | {
        "parts": each[0]["smart"]["parts"],
        "defects": float(np.mean([one["smart"]["defects"] for one in each])),
        "times_periodic": round(means["smart_defects_caught"] / means["periodic_defects_caught"], 2),
        "reasons": {
            why: np.mean([one["smart"]["reasons"].get(why, 0) for one in each]) for why in sorted(reasons)
        },
        "always_within_budget": within,
    }


def tables(data: Path) -> None:
    for name in ("lens-moulding", "secom"):
        table = data / name / "stream.csv"
        report(
            data=name,
            order="20 shuffles",
            **mean_figures([replay(table, shuffle=True, seed=s) for s in range(20)]),
        )
    report(data="secom", order="as made, 5 seeds", **mean_figures([replay(table, seed=s) for s in range(5)]))


def drift() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        replays = []
        for seed in range(50):
            values, defective = drifting_process(seed)
            # The first detection comes long before this, and the rest would take most of the time.
            end = np.searchsorted(defective.cumsum(), 40) + 120
            table = pl.DataFrame(values).with_columns(result=np.where(defective, "nok", "ok"))[: int(end)]
            table.write_parquet(file := Path(scratch, "drift.parquet"))
            replays.append(replay(file, warm_up=400, seed=seed))
    for delay in (10, 0, 50):
        own = [replace(played, delay=delay) for played in replays]
        scrap = {name: np.mean([one.scrap_before_detection(name) for one in own]) for name in own[0].sent}
        steady = np.mean([np.array(one.sent["smart"][: STEADY - 400], bool).mean() for one in own])
        ratio = round(scrap["smart"] / scrap["periodic"], 3)
        report(data="drift", delay=delay, scrap=scrap, ratio=ratio, inspected_while_steady=round(steady, 3))


def speed() -> None:
    for width in (13, 76, 200):
        rows = np.random.default_rng(0).normal(size=(4000, width)).astype(np.float32)
        parts = [Inspection(Verdict.OK, float(np.tanh(row[0] ** 2 / 9) / 4), features=row) for row in rows]
        results = [LabResult(at, parts[at], bool(rows[at, 0] + rows[at, 1] > 1.5)) for at in range(1020)]
        sampler, deciding, learning = Sampler(Policy(), proven=True), [], []
        sampler.learn(results[:1000])
        for part in parts[1020:]:
            started = time.perf_counter()
            sampler.decide(part)
            deciding.append(time.perf_counter() - started)
        for result in results[1000:]:
            started = time.perf_counter()
            sampler.learn([result])
            learning.append(time.perf_counter() - started)
        median, p99 = (1000 * np.percentile(deciding, (50, 99))).round(3)
        report(
            features=width, decide_ms=median, decide_p99_ms=p99, learn_ms=round(1000 * np.median(learning))
        )


def _timed_command(*words: object, **about: object) -> None:
    started = time.perf_counter()
    with subprocess.Popen([*COMMAND, "sampling", *map(str, words)], stdout=subprocess.DEVNULL) as child:
        _, status, used = os.wait4(child.pid, 0)
    assert not status
    seconds, cpu = round(time.perf_counter() - started, 1), round(used.ru_utime + used.ru_stime, 1)
    report(command=words[0], **about, seconds=seconds, cpu=cpu, megabytes=used.ru_maxrss >> 10)


def long_replays() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for rows in (1000, 10_000, 100_000):
            table = write_parts(Path(scratch, str(rows)), moulded_parts(FAULTS, rows, seed=7))
            for drawn in (False, True):
                options = ("--out", scratch) if drawn else ("--json",)
                _timed_command("replay", table, *options, rows=rows, with_report=drawn)


def piles(release: Path, images: Path) -> None:
    """Pick from a folder's images, and from ten times as many, each of those at another brightness."""
    with tempfile.TemporaryDirectory() as scratch:
        files = sorted(images.rglob("*.jpg"))
        for copies in (1, 10):
            (pile := Path(scratch, str(copies))).mkdir()
            for number, (file, shift) in enumerate(itertools.product(files, range(copies))):
                cv2.imwrite(str(pile / f"{number}.jpg"), cv2.add(cv2.imread(str(file)), (3 * shift,) * 4))
            _timed_command("pick", release, pile, "--out", f"{pile}-next", photos=copies * len(files))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["tables", "drift", "speed", "replay", "pick"])
    parser.add_argument("--data", type=Path, help="the folder with lens-moulding and secom; for pick, JPEGs")
    parser.add_argument("--release", type=Path, help="for pick")
    options = parser.parse_args()
    {
        "tables": lambda: tables(options.data),
        "drift": drift,
        "speed": speed,
        "replay": long_replays,
        "pick": lambda: piles(options.release, options.data),
    }[options.what]()


if __name__ == "__main__":
    main()
