"""Size and CPU latency of the detector on each backbone, at 224 pixels with random weights."""

import statistics
import time
from dataclasses import replace

import numpy as np

from benchmarks.neu_det import CLASSES, USECASE
from benchmarks.report import report
from fedinspect.shared_models.backbones import BACKBONES
from fedinspect.shared_models.release import GRAPH
from fedinspect.shared_models.runtime import Engine
from fedinspect.shared_models.tasks import make_task, parse_usecase

SIDE = 224


def main() -> None:
    for network in BACKBONES:
        task = make_task(parse_usecase(USECASE | {"network": network, "pretrained": False}))
        model, _ = task.start(seed=0)
        facts = {"canvas": np.array([SIDE, SIDE]), "thresholds": np.ones(len(CLASSES))}
        export = task.export(replace(model, facts=model.facts | facts))
        engine, image = Engine(export.parts[GRAPH]), np.zeros((1, SIDE, SIDE, 3), np.uint8)
        milliseconds = []
        for _ in range(200):
            started = time.perf_counter()
            engine(image)
            milliseconds.append(1000 * (time.perf_counter() - started))
        report(network=network, weights=export.parameters, ms=round(statistics.median(milliseconds), 1))


if __name__ == "__main__":
    main()
