"""`predict` beside Ultralytics with the same network and weights, from JPEG files to boxes.

Both are warmed up, take turns, and the median of several passes counts. Loading is not timed,
except in the whole commands at the end.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import torch

from benchmarks.report import report
from benchmarks.usual_recipe import YOLO, as_ultralytics
from fedinspect.api import Release, open_inspector, parse_usecase, predict
from fedinspect.shared_models.tasks import make_task
from fedinspect.threads import usable_cores

PASSES = 3


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def ours_on_folder(release: Release, folder: Path) -> float:
    """Return the seconds for all images, without loading the model."""
    predictions = predict([release.folder], [folder])
    next(predictions)
    count = len(list(folder.iterdir()))
    # A few more are finished by the time that the first is, so they do not count.
    return timed(lambda: list(predictions)) * count / (count - 2 * usable_cores() - 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", type=Path)
    parser.add_argument("images", type=Path, help="a folder of JPEG files")
    options = parser.parse_args()
    release = Release.open(options.release)
    task = make_task(parse_usecase(release.manifest.usecase))
    task.network().load(task.model_of(release))
    inspector = open_inspector(release)
    side = list(reversed(inspector.enough))

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        peers = {"ultralytics": as_ultralytics(task.network().module.yolo, folder / "model.pt")}
        for name, settings in {"fp32": {}, "fp16": {"half": True}}.items():
            model = as_ultralytics(task.network().module.yolo, folder / f"{name}.pt")
            peers[f"ultralytics_openvino_{name}"] = YOLO(
                model.export(format="openvino", imgsz=side, **settings), "detect"
            )

        for size, count in ((None, 200), ((1280, 720), 100), ((5472, 3648), 20)):
            images = folder / str(size)
            images.mkdir()
            for file in sorted(options.images.iterdir())[:count]:
                pixels = cv2.imread(str(file))
                cv2.imwrite(str(images / file.name), cv2.resize(pixels, size) if size else pixels)
            files = sorted(images.iterdir())

            def peer_pass(peer: YOLO, images: Path = images) -> float:
                torch.set_num_threads(usable_cores())
                return timed(
                    lambda: [
                        r.boxes.xyxy for r in peer.predict(images, imgsz=side, stream=True, verbose=False)
                    ]
                )

            seconds: dict[str, list[float]] = {
                name: [] for name in ("ours_folder", "ours_one_by_one", *peers)
            }
            for peer in peers.values():
                peer.predict(files[0], imgsz=side, verbose=False)
            for _ in range(PASSES):
                seconds["ours_folder"].append(ours_on_folder(release, images))
                seconds["ours_one_by_one"].append(
                    timed(lambda files=files: [inspector.inspect(f) for f in files])
                )
                for name, peer in peers.items():
                    seconds[name].append(peer_pass(peer))
            report(
                size=size or "as given",
                **{
                    f"{name}_ms": round(1000 * statistics.median(s) / len(files), 2)
                    for name, s in seconds.items()
                },
            )

        script = f"import fedinspect, ultralytics; ultralytics.YOLO({str(folder / 'model.pt')!r})"
        commands = {
            "ours": ["-m", "fedinspect", "predict", str(release.folder), str(folder / "None")],
            "ultralytics": ["-c", f"{script}.predict({str(folder / 'None')!r}, imgsz={side}, verbose=False)"],
            "help": ["-m", "fedinspect", "--help"],
        }
        report(
            **{
                f"{name}_command_s": round(
                    statistics.median(
                        timed(
                            lambda c=command: subprocess.run(
                                [sys.executable, *c], check=True, capture_output=True
                            )
                        )
                        for _ in range(PASSES)
                    ),
                    2,
                )
                for name, command in commands.items()
            }
        )


if __name__ == "__main__":
    main()
