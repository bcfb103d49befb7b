"""A whole default run on neu-det between real processes, each plant on its own slow link.

The links are relays that allow 20 Mbit/s and add 50 ms, each way. `--traffic-only` keeps every
message of the run at its size but cuts the training to one step of two small images a round.
"""

import tempfile
import time

from benchmarks.neu_det import PLANTS, USECASE, arguments
from benchmarks.report import report
from fedinspect.api import evaluate, parse_usecase
from fedinspect.client import membership
from fedinspect.client.releases import current_release
from fedinspect.server import usecases
from tests.rig.federation import Federation, until
from tests.rig.wires import Link


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--traffic-only", action="store_true")
    options = parser.parse_args()
    least = {"image_size": 64, "training": {"passes": 0.01, "batch_size": 2}}
    usecase = parse_usecase(USECASE | (least if options.traffic_only else {}))
    with tempfile.TemporaryDirectory() as folder, Federation(folder, patience=30) as federation:
        usecases.add(federation.home, usecase)
        links = {
            name: Link(federation.home.database.setting("port"), delay=0.05, bits_a_second=20e6)
            for name in PLANTS
        }
        for name, link in links.items():
            plant = federation.join(name, url=f"https://localhost:{link.port}")
            membership.contribute(plant, usecase.id, options.data / name)
            federation.start_agent(name, "--cpus", 1)
        federation.await_online(*PLANTS)

        run, started = federation.train(usecase.id), time.perf_counter()
        ended = federation.await_end(run, seconds=7200)
        releases = [
            until(lambda name=name: current_release(federation.plant(name), usecase.id)) for name in PLANTS
        ]
        report(
            seconds_until_plants_have_the_release=round(time.perf_counter() - started),
            seconds_in_rounds=round(ended["seconds"]),
            megabytes_up=round(sum(link.bytes["up"] for link in links.values()) / 1e6),
            megabytes_down=round(sum(link.bytes["down"] for link in links.values()) / 1e6),
            fewest_plants_in_a_round=min(len(entry["plants"]) for entry in federation.rounds(run)),
            test_map50=None
            if options.traffic_only
            else evaluate(releases[0], options.data / "test").headline,
        )


if __name__ == "__main__":
    main()
