"""What pseudo-labels gain on car-parts, with labels on a tenth of the training images.

Both runs start alike and take as many steps on the same labels. Called again, it goes on where it stopped.
Settings are chosen on the other training images' withheld labels; `--test` is for the final figure.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.report import report
from fedinspect.api import parse_usecase, show_progress
from fedinspect.datasets.labels.boxed import read_dataset
from fedinspect.datasets.unlabelled import with_unlabelled
from fedinspect.shared_models.detection import coco
from fedinspect.shared_models.tasks import make_task
from fedinspect.simulation.local_run import train_locally


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds train/ and test/")
    parser.add_argument("work", type=Path, help="keeps the runs")
    parser.add_argument("--seed", type=int, default=0, help="also decides which images are labelled")
    parser.add_argument("--side", type=int, default=192)
    parser.add_argument("--steps", type=int, default=800)
    parser.add_argument("--test", action="store_true")
    options = parser.parse_args()
    show_progress()

    whole = read_dataset(options.data / "train").require_sound()
    shuffled = [
        whole.examples[at] for at in np.random.default_rng(options.seed).permutation(len(whole.examples))
    ]
    labelled, withheld = shuffled[: len(shuffled) // 10], shuffled[len(shuffled) // 10 :]
    few = whole.with_examples(labelled)
    mixed = with_unlabelled(replace(few, unlabelled=[image.path for image in withheld]))
    scored = (
        read_dataset(options.data / "test", whole.classes).without(whole).examples
        if options.test
        else withheld
    )

    passes = options.steps * 8 / len(few.held_out(0.15)[0].examples)
    training = {"rounds": 40, "passes": passes, "batch_size": 8, "quantise": False}
    settings = {"id": "car-parts", "task": "detection", "classes": dict.fromkeys(whole.classes, "neutral")}
    scores = {}
    for name, data in (("labels_alone", few), ("pseudo_labelled", mixed)):
        own = {"image_size": options.side, "training": training, "pseudo_labels": data is mixed}
        task = make_task(parse_usecase(settings | own))
        folder = options.work / f"{name}-{options.side}-{options.steps}-{options.seed}"
        model = train_locally(task, {"plant": data}, seed=options.seed, folder=folder, title=name).model
        found = zip(scored, task.phases["score"].detect(model, scored), strict=True)
        matches = [entry for image, boxes in found for entry in coco.match(image, boxes)]
        scores[name] = round(coco.summarise(matches, len(whole.classes))[0]["mAP50"], 4)
    gain = round(100 * (scores["pseudo_labelled"] - scores["labels_alone"]), 1)
    where = "test" if options.test else "withheld labels"
    report(
        scored_on=where, images=len(scored), labelled=len(labelled), seed=options.seed, **scores, points=gain
    )


if __name__ == "__main__":
    main()
