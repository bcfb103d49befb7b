"""`simulate`: trains a federation on one machine and, if asked, what it should be compared with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from fedinspect.datasets.labelled import Dataset
from fedinspect.datasets.unlabelled import for_teacher, with_for_teacher
from fedinspect.errors import UserError
from fedinspect.federation.ring import MAX_PLANTS
from fedinspect.files import write_file
from fedinspect.progress import log
from fedinspect.server.checkpoint import Checkpoint
from fedinspect.shared_models.inspection import open_inspector
from fedinspect.shared_models.publishing import History, assemble_release
from fedinspect.shared_models.release import Release
from fedinspect.shared_models.schedule import Schedule
from fedinspect.shared_models.task import Sources
from fedinspect.shared_models.tasks import guarded, make_task, read_sound_data
from fedinspect.simulation import splits, workspace
from fedinspect.simulation.local_run import is_masked, train_locally
from fedinspect.simulation.report import render_report
from fedinspect.simulation.results import Results, ScoredModel
from fedinspect.usecase import UseCase, as_name


def simulate(
    usecase: UseCase,
    data: Sequence[Path],
    *,
    plants: int | None = None,
    split: str | None = None,
    test: Path | None = None,
    compare: bool = False,
    seed: int = 0,
    weights: Path | None = None,
    detector: Path | None = None,
    renames: Mapping[str, str] | None = None,
    out: Path | None = None,
) -> Results:
    """Train with one folder a plant, or with one folder split over `plants`.

    Called again with the same inputs, it goes on where it stopped.
    """
    if (plants or split) and (len(data) != 1 or not plants):
        raise UserError("To split data, name one folder and give --plants.")
    if not 1 <= (plants or len(data)) <= MAX_PLANTS:
        raise UserError(f"A federation has 1 to {MAX_PLANTS} plants.")
    datasets = [read_sound_data(usecase, source, renames) for source in data]
    unseen = read_sound_data(usecase, test, renames, to_test=True) if test else None
    if unseen:
        datasets = [_without(dataset, unseen) for dataset in datasets]
    held = _dealt(datasets[0], plants, split or "iid", seed) if plants else _named(datasets)

    if usecase.masking and len(held) == 2:
        log.info("Two plants can work out each other's update. On a network, each must give --min-plants 2.")

    sources = Sources(weights, detector)
    experiment = workspace.experiment_id(usecase, held, seed, weights)
    out = out or Path("runs", f"{usecase.id}-{experiment[:8]}")
    with workspace.claim(out, experiment, guarded(usecase.task, [*data, *filter(None, [test])])):
        return _Experiment(usecase, held, unseen, seed, sources, out).run(compare=compare)


def _dealt(dataset: Dataset, plants: int, rule: str, seed: int) -> dict[str, Dataset]:
    """Unlabelled images have no class to go by, and are dealt evenly."""
    hands = enumerate(splits.split(dataset, plants, rule, seed).items())
    return {name: with_for_teacher(hand, for_teacher(dataset)[at::plants]) for at, (name, hand) in hands}


def _without(dataset: Dataset, test: Dataset) -> Dataset:
    """A test image that was trained on would flatter the model."""
    kept = dataset.without(test)
    if not kept.examples and not for_teacher(kept):
        raise UserError(f"Every {dataset.noun[:-1]} of {dataset.source} is also a test {dataset.noun[:-1]}.")
    if dropped := len(dataset.examples) - len(kept.examples):
        log.warning(
            "%s: %d %s are also in the test data, and are not trained on.",
            dataset.source,
            dropped,
            dataset.noun,
        )
    return kept


def _named(datasets: Sequence[Dataset]) -> dict[str, Dataset]:
    """Name plants after their folders, going up where those are called alike."""
    sources = [dataset.source.absolute() for dataset in datasets]
    paths = [(path.with_suffix("") if path.is_file() else path).parts for path in sources]
    for depth in range(1, max(map(len, paths))):
        names = [as_name("-".join(parts[-depth:])) for parts in paths]
        if len(set(names)) == len(names):
            return dict(zip(names, datasets, strict=True))
    return {f"plant-{number}": dataset for number, dataset in enumerate(datasets, start=1)}


def _joined(datasets: Sequence[Dataset]) -> Dataset:
    joined = datasets[0].with_examples(image for dataset in datasets for image in dataset.examples)
    return with_for_teacher(joined, [image for dataset in datasets for image in for_teacher(dataset)])


@dataclass(frozen=True)
class _Experiment:
    usecase: UseCase
    plants: Mapping[str, Dataset]
    test: Dataset | None
    seed: int
    sources: Sources
    out: Path

    @cached_property
    def _parts(self) -> dict[str, tuple[Dataset, Dataset]]:
        return {
            name: data.held_out(self.usecase.training.validation_share) for name, data in self.plants.items()
        }

    @cached_property
    def _unseen(self) -> Dataset:
        return self.test or _joined([validation for _, validation in self._parts.values()])

    def run(self, *, compare: bool) -> Results:
        federated, state = self._train("federated", "release", self.usecase, self.plants)
        if caveat := state.progress.metrics.caveat:
            log.warning("%s", caveat)
        results = Results(
            metric=federated.overall.headline_name,
            scored_on="test" if self.test else "validation",
            federated=federated.score,
            plants=len(self.plants),
            parameters=federated.release.manifest.parameters,
            masked=is_masked(self.usecase, len(self.plants)),
            folder=self.out,
            **state.progress.model_dump(
                include={"seconds", "rounds", "upload_bytes", "download_bytes", "seed"}
            ),
        )
        models = [federated]
        if compare:
            usecase = self._for_one_party(state)
            pooled, _ = self._train(
                "pooled", "pooled", usecase, {"pooled": _joined(list(self.plants.values()))}
            )
            alone = {
                name: self._train(f"{name} alone", f"alone/{name}", usecase, {name: data})[0]
                for name, data in self.plants.items()
                if self._parts[name][0].examples
            }
            models += [pooled, *alone.values()]
            results.pooled, results.alone = (
                pooled.score,
                {name: model.score for name, model in alone.items()},
            )
        report = render_report(self.usecase, results, self.plants, models, self._unseen)
        write_file(self.out / "report.html", report.encode())
        document = results.model_dump_json(indent=2, exclude=None if compare else {"pooled", "alone"})
        write_file(self.out / "results.json", document.encode() + b"\n")
        return results

    def _for_one_party(self, federated: Checkpoint) -> UseCase:
        """Return settings for as many passes over each image as the federation made, unquantised."""
        schedule = Schedule.of(self.usecase.training, federated.model.facts)
        examples = sum(len(training.examples) for training, _ in self._parts.values())
        passes = schedule.rounds * schedule.steps * schedule.batch * len(self.plants) / examples
        return self.usecase.with_training(passes=min(passes, 10_000), quantise=False)

    def _train(
        self, title: str, name: str, usecase: UseCase, plants: Mapping[str, Dataset]
    ) -> tuple[ScoredModel, Checkpoint]:
        task, folder = make_task(usecase), self.out / workspace.STATE / name
        state = train_locally(
            task, plants, seed=self.seed, sources=self.sources, folder=folder, title=f"Training {title}"
        )
        workspace.drop_plant_memory(folder)
        progress = state.progress
        if not (self.out / name).exists():
            history = History(progress.origin, progress.rounds, len(plants), progress.metrics)
            Release.write(self.out / name, *assemble_release(task, state.model, history))
        release = Release.open(self.out / name)
        inspector = open_inspector(release, bulk=True)
        overall = inspector.evaluate(self._unseen)
        by_data = {
            plant: inspector.evaluate(validation).headline for plant, (_, validation) in self._parts.items()
        }
        by_data[f"test {self._unseen.noun} ({overall.headline_name})" if self.test else "all plants"] = (
            overall.headline
        )
        return ScoredModel(title, release, progress, overall, by_data), state
