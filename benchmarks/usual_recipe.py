"""The baseline: Ultralytics' `YOLO.train()` at each plant each round, then FedAvg.

It gets our network, starting weights, image size, training images and all cores, and is scored
by our evaluator. Its settings are its defaults, without plots and per-epoch validation.
"""

import copy
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.neu_det import CLASSES, Steel, arguments
from benchmarks.report import report
from fedinspect.datasets.labelled import Dataset
from fedinspect.shared_models.detection.canvas import choose_canvas, count_sizes
from fedinspect.shared_models.task import SharedModel
from fedinspect.threads import usable_cores

from ultralytics import YOLO  # isort: skip - after fedinspect, which stops its calls home
from ultralytics.models.yolo.detect import DetectionTrainer  # isort: skip


class SameNetworkTrainer(DetectionTrainer):
    """The stock trainer rebuilds its network from a YAML file, which cannot name a timm backbone."""

    def get_model(self, cfg: Any = None, weights: Any = None, verbose: bool = True) -> Any:
        return weights

    def validate(self) -> tuple[dict[str, float], float]:
        return {}, 0.0

    def final_eval(self) -> None:
        pass


def as_ultralytics(network: Any, file: Path) -> YOLO:
    """Return one of our networks as Ultralytics would load it."""
    network = copy.deepcopy(network)
    network.names, network.args = dict(enumerate(CLASSES)), {}
    for tensor in (*network.parameters(), *network.buffers()):
        tensor.data, tensor.grad = tensor.data.clone(), None
    torch.save({"model": network, "train_args": {"task": "detect"}}, file)
    return YOLO(file)


def write_yolo(dataset: Dataset, folder: Path) -> Path:
    for name in ("images", "labels"):
        (folder / name).mkdir(parents=True)
    for image in dataset.examples:
        shutil.copy(image.path, folder / "images")
        boxes = np.hstack(
            [
                (image.boxes[:, :2] + image.boxes[:, 2:]) / 2,
                np.diff(image.boxes.reshape(-1, 2, 2), axis=1)[:, 0],
            ]
        )
        np.savetxt(
            folder / "labels" / f"{image.path.stem}.txt", np.column_stack([image.classes, boxes]), "%g"
        )
    (folder / "data.yaml").write_text(f"path: {folder}\ntrain: images\nval: images\nnames: {CLASSES}\n")
    return folder / "data.yaml"


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--epochs", type=int, default=4)
    options = parser.parse_args()
    steel = Steel.read(options.data)
    share = steel.task.usecase.training.validation_share
    plants = [dataset.held_out(share)[0] for dataset in steel.plants.values()]
    sizes = [len(plant.examples) for plant in plants]
    canvas = choose_canvas(count_sizes(plants[0].examples, len(CLASSES)))
    network = steel.task.network()
    network.load(steel.task.start(seed=0)[0])
    shared = network.module.yolo

    seconds, in_epochs, curve = 0.0, [], []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        descriptions = [write_yolo(plant, folder / str(index)) for index, plant in enumerate(plants)]
        for round_ in range(options.rounds):
            started, states = time.perf_counter(), []
            for description in descriptions:
                model = as_ultralytics(shared, folder / "shared.pt")
                model.add_callback("on_train_start", lambda _: torch.set_num_threads(usable_cores()))
                model.add_callback("on_train_epoch_start", lambda _: in_epochs.append(-time.perf_counter()))
                model.add_callback("on_train_epoch_end", lambda _: in_epochs.append(time.perf_counter()))
                model.train(
                    trainer=SameNetworkTrainer, data=description, epochs=options.epochs, imgsz=max(canvas),
                    device="cpu", val=False, plots=False, seed=round_, project=folder / "runs", exist_ok=True,
                )  # fmt: skip
                states.append(model.trainer.model.state_dict())
            mean = {
                name: sum(state[name] * size for state, size in zip(states, sizes, strict=True)) / sum(sizes)
                for name in states[0]
            }
            shared.load_state_dict(mean)
            seconds += time.perf_counter() - started
            averaged = network.snapshot()
            score = steel.test_score(
                SharedModel(averaged.weights, averaged.facts | {"canvas": np.array(canvas)})
            )
            curve.append((round(seconds), score))
            print(f"round {round_ + 1}: {seconds:.0f} s, mAP50 {score}", flush=True)

    images = options.rounds * options.epochs * sum(sizes)
    report(
        test_map50=curve[-1][1],
        seconds=round(seconds),
        images_a_second=round(images / seconds, 1),
        images_a_second_within_epochs=round(images / sum(in_epochs), 1),
        curve=curve,
    )


if __name__ == "__main__":
    main()
