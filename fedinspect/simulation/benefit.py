"""`client compare`: does joining help this plant? Everything here stays at the plant."""

import tempfile
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fedinspect.client.connection import Connection
from fedinspect.client.home import PlantHome
from fedinspect.client.releases import current_release
from fedinspect.client.training_data import training_data
from fedinspect.datasets.labelled import Dataset
from fedinspect.errors import UserError
from fedinspect.federation.documents import RefusedError
from fedinspect.files import write_file
from fedinspect.server.training.checkpoint import Checkpoint
from fedinspect.shared_models.release import MAX_PART_BYTES, Release
from fedinspect.shared_models.task import Local, SharedModel, Task
from fedinspect.shared_models.tasks import FINE_TUNING, make_task
from fedinspect.simulation.local_run import CHECKPOINT, train_locally
from fedinspect.usecase import FEDAVG

FEWEST_IMAGES = 20
"""Held-out images with a label on them."""
RESAMPLES = 400
MOST_LOTS = 500
"""More held-out examples than this are resampled in lots."""


@dataclass(frozen=True)
class Estimate:
    """With a 95% bootstrap interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, scores: NDArray[np.float64]) -> "Estimate":
        """The first score is on the images as they are, the others on resamples."""
        low, high = np.nanpercentile(scores[1:], (2.5, 97.5))
        return cls(round(float(scores[0]), 4), round(float(low), 4), round(float(high), 4))


@dataclass(frozen=True)
class Benefit:
    answer: str
    metric: str
    held_out_images: int
    scores: dict[str, Estimate]
    """Of `alone`, `shared` and `fine_tuned`; empty if there are too few labels."""
    gain: Estimate | None = None
    """Shared less alone, on the same resamples."""


def compare(home: PlantHome, name: str) -> Benefit:
    """Score a model trained alone, the shared one, and that fine-tuned here, on held-out images."""
    agreement, release = home.agreement(name), current_release(home, name)
    if not release:
        raise UserError(f"This plant has no release of '{name}' yet. The agent fetches it after a run.")
    usecase = agreement.usecase
    task, dataset = make_task(usecase), training_data(home, agreement)
    validation = dataset.held_out(usecase.training.validation_share)[1]
    if (labelled := sum(bool(len(image.classes)) for image in validation.examples)) < FEWEST_IMAGES:
        needed = round(FEWEST_IMAGES / usecase.training.validation_share)
        answer = (
            f"There are too few labels to tell: {labelled} held-out {dataset.noun} show a class, and "
            f"{FEWEST_IMAGES} are needed (about {needed} in all)."
        )
        return Benefit(answer, task.metric, len(validation.examples), {})

    shared = task.model_of(release)
    with tempfile.TemporaryDirectory(dir=home.folder) as scratch:
        alone, tuned = Path(scratch, "alone"), Path(scratch, "tuned")
        _fetch_start(home, release, alone / CHECKPOINT)
        Checkpoint.at_start(
            0, replace(shared, facts=shared.facts | {FINE_TUNING: np.ones(1)}), release.manifest.origin
        ).save(tuned / CHECKPOINT)
        as_agreed = usecase.with_training(quantise=False, target=None, strategy=FEDAVG)
        gently = as_agreed.with_training(
            rounds=5,
            passes=min(5, usecase.training.passes or 5),
            learning_rate=usecase.training.learning_rate / 10,
        )
        own = {home.name: dataset}
        models = {
            "alone": train_locally(make_task(as_agreed), own, folder=alone, title="Training alone").model,
            "shared": shared,
            "fine_tuned": train_locally(make_task(gently), own, folder=tuned, title="Fine-tuning").model,
        }

    count = min(len(validation.examples), MOST_LOTS)
    draws = np.vstack(
        [np.ones(count), np.random.default_rng(0).multinomial(count, [1 / count] * count, RESAMPLES)]
    )
    scores = {title: _resampled_scores(task, model, validation, draws) for title, model in models.items()}
    gain = Estimate.of(scores["shared"] - scores["alone"])
    answer = (
        f"Joining helps: on this plant's own {dataset.noun}, the shared model beats one trained alone."
        if gain.low > 0
        else f"On this plant's own {dataset.noun}, a model trained alone beats the shared one."
        if gain.high < 0
        else f"On this plant's own {dataset.noun}, the shared model and one trained alone cannot be "
        "told apart."
    )
    return Benefit(
        answer,
        task.metric,
        len(validation.examples),
        {title: Estimate.of(own) for title, own in scores.items()},
        gain,
    )


def _fetch_start(home: PlantHome, release: Release, file: Path) -> None:
    """A fair comparison starts from the weights that the shared model started from."""
    missing = UserError(
        "The coordinator does not hold this release's starting weights. Compare after its next release."
    )
    with closing(Connection.of(home)) as connection:
        connection.greet()
        try:
            path = f"/v1/usecases/{release.manifest.usecase['id']}/start"
            write_file(file, connection.request(path, most_bytes=MAX_PART_BYTES))
        except RefusedError as error:
            raise missing if error.refusal == "not-found" else error from None
    if Checkpoint.load(file).progress.origin != release.manifest.origin:
        raise missing


def _resampled_scores(
    task: Task, model: SharedModel, validation: Dataset, draws: NDArray[np.float64]
) -> NDArray[np.float64]:
    """A score is made of sums, so each image is scored once and a resample only weights it."""
    step = task.plan()[-1]
    phase, nothing = task.phases[step.phase], validation.with_examples([])
    lots = (
        validation.with_examples(validation.examples[at :: draws.shape[1]]) for at in range(draws.shape[1])
    )
    each = [phase.contribute(step, model, Local(nothing, lot, ())).statistics for lot in lots]
    stacked = {key: np.stack([statistics[key] for statistics in each]) for key in each[0]}
    outcomes = (
        phase.absorb(
            step, model.facts, {key: np.tensordot(draw, arrays, 1) for key, arrays in stacked.items()}
        )
        for draw in draws
    )
    return np.array([outcome.metrics.score if outcome.metrics else None for outcome in outcomes], float)
