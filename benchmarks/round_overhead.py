"""Seconds a round with three plants and no training, real processes over TLS, beside NVIDIA FLARE."""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.report import report
from tests.rig.federation import Federation, stand_in

WARM_UP = 3
ROUNDS = 20


def ours(megabytes: int, folder: Path, **settings: bool) -> float:
    with Federation(folder, patience=30) as federation:
        federation.set_up(
            stand_in(rounds=WARM_UP + ROUNDS, size=megabytes * 250_000, **settings), min_plants=3
        )
        run = federation.train()
        federation.await_round(run, WARM_UP)
        started = time.perf_counter()
        federation.await_round(run, WARM_UP + ROUNDS, seconds=600)
        seconds = time.perf_counter() - started
        assert all(len(entry["plants"]) == 3 for entry in federation.rounds(run))
        sent = federation.run(run)["upload_bytes"] / (3 * (WARM_UP + ROUNDS) * megabytes * 1e6)
        report(megabytes=megabytes, **settings, upload_as_a_share_of_the_fp32_weights=round(sent, 4))
    return seconds / ROUNDS


def flare(megabytes: int, folder: Path, python: Path) -> float:
    times, script = folder / "times", Path(__file__).with_name("flare_peer.py")
    places = {"HOME": str(folder), "NVFLARE_POC_WORKSPACE": str(folder / "poc")}
    environment = os.environ | places | {"PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}"}
    with (folder / "log").open("w") as log:
        command = [python, script, str(megabytes), str(WARM_UP + ROUNDS), times]
        subprocess.run(command, env=environment, cwd=folder, stdout=log, stderr=log, check=False)
    assert times.exists(), (folder / "log").read_text()[-5000:]
    ends = [float(line) for line in times.read_text().split()]
    return (ends[WARM_UP + ROUNDS - 1] - ends[WARM_UP - 1]) / ROUNDS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flare-python", type=Path, help="the Python of an environment with nvflare==2.9.0")
    parser.add_argument("--megabytes", type=int, nargs="+", default=[10, 50])
    parser.add_argument("--unquantised", action="store_true", help="also time ours with 32 bits a weight")
    parser.add_argument("--unmasked", action="store_true", help="also time ours without masking")
    options = parser.parse_args()
    for megabytes in options.megabytes:
        contenders = {"fedinspect": ours}
        if options.unmasked:
            contenders["fedinspect_unmasked"] = lambda size, folder: ours(size, folder, masking=False)
        if options.unquantised:
            contenders["fedinspect_unquantised"] = lambda size, folder: ours(size, folder, quantise=False)
        if options.flare_python:
            contenders["flare"] = lambda size, folder: flare(size, folder, options.flare_python.absolute())
        seconds = {}
        for name, contender in contenders.items():
            with tempfile.TemporaryDirectory() as folder:
                seconds[name] = round(contender(megabytes, Path(folder)), 3)
        report(megabytes=megabytes, seconds_a_round=seconds)


if __name__ == "__main__":
    main()
