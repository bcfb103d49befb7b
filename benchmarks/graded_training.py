"""Accuracy and time of one default run of the anomaly or the seam task, scored on test/.

The anomaly sets have defects only in test/, so settings were chosen on every second test image,
and the figure on the other half is given too.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

from benchmarks.report import report
from fedinspect import api
from fedinspect.shared_models.tasks import read_sound_data


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["anomaly", "seam"])
    parser.add_argument("data", type=Path, help="the folder with plant-a, plant-b, plant-c and test")
    parser.add_argument("--pooled", action="store_true")
    parser.add_argument("--settings", type=json.loads, default={}, help="JSON, for other than the defaults")
    parser.add_argument("--out", type=Path, help="keep the run here")
    options = parser.parse_args()
    api.show_progress()
    usecase = api.parse_usecase({"id": options.data.name, "task": options.task} | options.settings)
    plants = sorted(options.data.absolute().glob("plant-*"))

    with tempfile.TemporaryDirectory() as scratch:
        if options.pooled:
            (pool := Path(scratch, "pool")).mkdir()
            for plant in plants:
                (pool / plant.name).symlink_to(plant)
            usecase, plants = usecase.with_training(quantise=False), [pool]
        started = time.perf_counter()
        results = api.simulate(usecase, plants, out=options.out or Path(scratch, "run"))
        seconds = round(time.perf_counter() - started)

        inspector = api.open_inspector(results.folder, bulk=True)
        test = read_sound_data(usecase, options.data / "test", to_test=True)
        parts = {"test": test}
        if options.task == "anomaly":
            parts["other_half"] = test.with_examples(
                sorted(test.examples, key=lambda image: str(image.path))[1::2]
            )
        figures = {
            name: {key: round(value, 3) for key, value in inspector.evaluate(part).metrics.items()}
            for name, part in parts.items()
        }
    report(
        data=options.data.name, pooled=options.pooled, settings=options.settings, seconds=seconds, **figures
    )


if __name__ == "__main__":
    main()
