"""Five plants go on from a release while one of them is bad: what does the gate let out?

For each seed a fifth of the data is set aside for testing, and the rest is dealt to five plants, which
train a first release. A candidate counts as worse if, on the test part, any figure that plants vote by
is below the release's by more than its tolerance. A held candidate is trained again without the bad plant.
"""

import argparse
import json
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from benchmarks.neu_det import USECASE
from benchmarks.report import report
from fedinspect.datasets.labelled import Dataset
from fedinspect.datasets.labels.boxed import read_dataset
from fedinspect.datasets.tables.table import read_table
from fedinspect.server.training.checkpoint import Checkpoint
from fedinspect.server.training.gate import objection
from fedinspect.shared_models.publishing import History, assemble_release
from fedinspect.shared_models.release import Release
from fedinspect.shared_models.task import Contribution, Local, Scoring, SharedModel, Step
from fedinspect.shared_models.tasks import make_task, parse_usecase, read_sound_data
from fedinspect.simulation.splits import split
from tests.rig.roundtable import Roundtable

BAD = "e"
KINDS = ("clean", "shuffled labels", "another product", "diverged", "diverged unseen")
"""A diverged plant's weights are far off. If unseen, it sends only what it learns from there, which
passes its own check."""


class Trial(Roundtable):
    def hear(self, heard: object) -> None:
        """A real model's messages would fill the memory."""


def lens_moulding(data: Path) -> tuple[Any, Dataset[Any]]:
    *features, result = read_table(data).columns
    settings = {"result": result, "results": {"1": "nok", "2": "ok", "3": "ok", "4": "ok"}}
    usecase = parse_usecase(
        {"id": "lenses", "task": "process", "features": dict.fromkeys(features, "number")} | settings
    )
    return usecase, read_sound_data(usecase, data)


def neu_det(data: Path) -> tuple[Any, Dataset[Any]]:
    """A small network on small images, since each seed trains it up to ten times."""
    small = {"network": "mobilenetv3-small", "image_size": 96, "training": {"rounds": 20, "passes": 8}}
    usecase = parse_usecase(USECASE | small)
    return usecase, read_sound_data(usecase, data)


def shuffled(dataset: Dataset[Any], random: np.random.Generator) -> Dataset[Any]:
    labels = [dataset.examples[place].classes for place in random.permutation(len(dataset.examples))]
    return dataset.with_examples(
        replace(one, classes=np.resize(other, len(one.classes)))
        for one, other in zip(dataset.examples, labels, strict=True)
    )


def another_product(dataset: Dataset[Any], other: Path | None) -> Dataset[Any]:
    """Other images under our class ids; or rows from another operating point, with each effect reversed."""
    if other:
        images = read_dataset(other).examples[: len(dataset.examples)]
        return dataset.with_examples(
            replace(one, classes=one.classes % len(dataset.classes)) for one in images
        )
    values = np.stack([row.values for row in dataset.examples])
    centre = 2 * values.mean(axis=0) + values.std(axis=0)
    return dataset.with_examples(replace(row, values=centre - row.values) for row in dataset.examples)


def train(
    task: Any, plants: dict[str, Dataset[Any]], start: Checkpoint, folder: Path, kind: str = ""
) -> Trial:
    table, phase, random = (
        Trial(folder, task, plants, quorum=3),
        task.phases["train"],
        np.random.default_rng(0),
    )
    sound = phase.contribute

    def diverged(step: Step, model: SharedModel, local: Local) -> Contribution:
        if not kind.startswith("diverged") or local.training is not table.participants[BAD].training:
            return sound(step, model, local)
        astray = (3 * model.weights * random.normal(size=len(model.weights))).astype(np.float32)
        own = sound(step, replace(model, weights=model.weights + astray), local)
        return own if kind == "diverged unseen" else replace(own, delta=own.delta + astray[: len(own.delta)])

    with mock.patch.object(phase, "contribute", diverged):
        table.run(start)
    return table


def trials(usecase: Any, dataset: Dataset[Any], seed: int, options: argparse.Namespace, folder: Path) -> Any:
    task = make_task(usecase)
    test, *rest = split(dataset, 5, "iid", seed).values()
    pool = dataset.with_examples(one for part in rest for one in part.examples)
    plants = dict(zip("abcde", split(pool, 5, options.split, seed).values(), strict=True))
    kept = (options.keep or folder) / f"release-{seed}"
    if not kept.exists():
        # A release that is still improving would hide the harm.
        thorough = make_task(
            usecase.with_training(passes=usecase.training.passes and 4 * usecase.training.passes)
        )
        first = (
            train(thorough, plants, Checkpoint.at_start(seed, *task.start(seed)), folder / "first")
            .loop()
            .state
        )
        history = History(first.progress.origin, first.progress.rounds, len(plants), first.progress.metrics)
        Release.write(kept, *assemble_release(thorough, first.model, history))
    release = Release.open(kept)
    current = task.model_of(release)

    def tested(model: SharedModel) -> Scoring:
        step = task.plan()[-1]
        return Scoring(
            model.facts, task.phases[step.phase].contribute(step, model, Local(test, test, ())).statistics
        )

    def candidate(kind: str, datasets: dict[str, Dataset[Any]]) -> dict[str, Any]:
        start = Checkpoint.at_start(seed + 1, current, release.manifest.origin)
        table = train(task, datasets, start, folder / kind, kind)
        votes = table.votes(current, release.manifest.metrics.score)
        figures = task.compare(tested(table.loop().state.model), tested(current))
        return {
            "seed": seed,
            "kind": kind,
            "held": bool(objection(votes)),
            "worse": any(one.current - one.candidate > one.tolerance for one in figures),
            "votes": " ".join(votes.values()),
            "rounds_withheld": sum(BAD in failures for *_, failures in table.done),
            "test": {one.name: [round(one.current, 3), round(one.candidate, 3)] for one in figures},
        }

    spoilers = {
        "shuffled labels": lambda own: shuffled(own, np.random.default_rng(seed)),
        "another product": lambda own: another_product(own, options.other),
    }
    results = []
    for kind in options.kinds:
        own = spoilers.get(kind, lambda own: own)(plants[BAD])
        times = 1 if kind == "clean" else options.times
        results.append(candidate(kind, plants | {BAD: own.with_examples(list(own.examples) * times)}))
        yield results[-1]
    if any(result["held"] and result["kind"] != "clean" for result in results):
        yield candidate("without the bad plant", {name: own for name, own in plants.items() if name != BAD})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the lens moulding table original.csv, or NEU-DET's folder")
    parser.add_argument("--other", type=Path, help="with NEU-DET: labelled images of another product")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--split", default="iid")
    parser.add_argument("--times", type=int, default=1, help="how many times the bad plant's data counts")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep each seed's first release")
    options = parser.parse_args()
    usecase, dataset = (neu_det if options.data.is_dir() else lens_moulding)(options.data)
    totals: dict[str, Counter[str]] = {}
    for seed in options.seeds:
        with tempfile.TemporaryDirectory() as folder:
            for result in trials(usecase, dataset, seed, options, Path(folder)):
                print(json.dumps(result), flush=True)
                outcome = f"{'no ' * (not result['worse'])}worse, {'held' if result['held'] else 'released'}"
                totals.setdefault(result["kind"], Counter())[outcome] += 1
    report(data=options.data.name, **totals)


if __name__ == "__main__":
    main()
