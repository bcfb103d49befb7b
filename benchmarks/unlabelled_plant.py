"""What a plant with no labels adds to a federation with one that has the demo's translated scenes.

The two go on from the demo's first detector, masked, for as many steps as 'translated' did alone.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import yaml

from benchmarks.report import report
from fedinspect.api import Release, open_inspector, parse_usecase, show_progress
from fedinspect.api import conformity as api
from fedinspect.datasets.scenes.van_plant import read_built
from fedinspect.server.training.checkpoint import Checkpoint
from fedinspect.shared_models.publishing import History, assemble_release
from fedinspect.shared_models.task import WEIGHT, Local, Step
from fedinspect.shared_models.tasks import make_task, read_sound_data
from fedinspect.simulation.local_run import CHECKPOINT, train_locally


def f1_of_parts(release: Release, demo: Path) -> float:
    """Example-based, with the station's fixed cameras."""
    views = yaml.safe_load((demo / "stations.yaml").read_bytes())["stations"]["final"]["conformity"]["views"]
    units, scores = demo / "generated/test", []
    checker = api.Checker(
        open_inspector(release), api.Conformity(parts=str(units / "parts.csv"), views=views)
    )
    for unit, built in read_built(units).items():
        found = {
            box["class"] for view in checker.look(api.read_views([units / unit])) for box in view.detections
        }
        scores.append(2 * len(found & built["parts"].keys()) / (len(found) + len(built["parts"])))
    return round(sum(scores) / len(scores), 4)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("demo", type=Path)
    parser.add_argument("work", type=Path, help="keeps the run")
    options = parser.parse_args()
    show_progress()
    demo, work = options.demo.absolute(), options.work
    first, alone = (Release.open(demo / name / "release") for name in ("first", "translated"))
    usecase = parse_usecase(alone.manifest.usecase | {"pseudo_labels": True})
    # Passes count the mean of the plants that have labels, so the steps stay the same.
    task = make_task(usecase)
    plants = {
        "studio": read_sound_data(usecase, demo / "translation/scenes"),
        "hall": read_sound_data(usecase, demo / "generated/unlabelled"),
    }
    if not (work / CHECKPOINT).exists():
        Checkpoint.at_start(0, task.model_of(first), first.manifest.origin).save(work / CHECKPOINT)
    state = train_locally(task, plants, folder=work)
    if not (work / "release").exists():
        history = History(state.progress.origin, state.progress.rounds, len(plants), state.progress.metrics)
        Release.write(work / "release", *assemble_release(task, state.model, history))
    start = replace(task.model_of(first), facts=state.model.facts | task.model_of(first).facts)
    local = Local(*plants["hall"].held_out(usecase.training.validation_share), seed=(0, 0))
    weight = task.phases["train"].contribute(Step("train", 0), start, local).statistics[WEIGHT]
    report(
        weight_in_the_first_round=round(float(weight[0]), 2),
        alone=f1_of_parts(alone, demo),
        together=f1_of_parts(Release.open(work / "release"), demo),
    )


if __name__ == "__main__":
    main()
