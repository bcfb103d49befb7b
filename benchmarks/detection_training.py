"""Accuracy, time and traffic of one default run on neu-det.

The curve gives test mAP50 against wall time, counted from before the data is read. The models
on it are scored after the run, so scoring costs no time and steers nothing.
"""

import tempfile
import time
from pathlib import Path

from benchmarks.neu_det import Steel, arguments
from benchmarks.report import report
from fedinspect.progress import show_progress
from fedinspect.server.training.checkpoint import Checkpoint
from fedinspect.shared_models.publishing import History, assemble_release
from fedinspect.shared_models.release import Release
from fedinspect.shared_models.schedule import Schedule
from fedinspect.simulation.local_run import train_locally


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--mode", choices=["federated", "unquantised", "pooled"], default="federated")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--network", help="another than the default")
    parser.add_argument("--release", type=Path, help="keep the model here")
    options = parser.parse_args()
    show_progress()

    started = time.perf_counter()
    settings = {"network": options.network} if options.network else {}
    steel = Steel.read(options.data, training={"quantise": options.mode == "federated"}, **settings)
    plants = steel.plants
    if options.mode == "pooled":
        plants = {"pooled": steel.test.with_examples(i for plant in plants.values() for i in plant.examples)}
    models = {}

    def keep(state: Checkpoint) -> None:
        if state.progress.rounds and state.progress.rounds % (steel.task.usecase.training.rounds // 20) == 0:
            models.setdefault(state.progress.rounds, (time.perf_counter() - started, state.model))

    with tempfile.TemporaryDirectory() as folder:
        state = train_locally(steel.task, plants, seed=options.seed, folder=Path(folder), watcher=keep)
    seconds, progress = time.perf_counter() - started, state.progress

    schedule = Schedule.of(steel.task.usecase.training, state.model.facts)
    messages = progress.rounds * len(plants)
    fp32_bytes = 4 * sum(weight.numel() for weight in steel.task.network().module.parameters())
    report(
        mode=options.mode,
        device=str(steel.task.network().device),
        seed=options.seed,
        network=steel.task.usecase.network,
        test_map50=steel.test_score(state.model),
        validation_map50=progress.metrics.score,
        seconds=round(seconds),
        images_a_second=round(messages * schedule.steps * schedule.batch / seconds, 1),
        fp32_bytes=fp32_bytes,
        upload_share=round(progress.upload_bytes / messages / fp32_bytes, 4),
        download_share=round(progress.download_bytes / messages / fp32_bytes, 4),
        curve=[(round(at), steel.test_score(model)) for at, model in models.values() if options.release],
    )
    if options.release:
        history = History(progress.origin, progress.rounds, len(plants), progress.metrics)
        Release.write(options.release, *assemble_release(steel.task, state.model, history))


if __name__ == "__main__":
    main()
