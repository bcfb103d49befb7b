"""`simulate`: trains a simulated federation and, if asked, what it should be compared with."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from fedinspect.datasets.labelled import Dataset
from fedinspect.datasets.unlabelled import for_teacher, with_for_teacher
from fedinspect.files import write_file
from fedinspect.progress import log
from fedinspect.server.training.checkpoint import Checkpoint
from fedinspect.shared_models.inspection import open_inspector
from fedinspect.shared_models.publishing import History, assemble_release
from fedinspect.shared_models.release import Release
from fedinspect.shared_models.schedule import Schedule
from fedinspect.shared_models.strategies import with_strategy
from fedinspect.shared_models.task import Arrays, Sources, Task
from fedinspect.shared_models.tasks import guarded, make_task
from fedinspect.simulation import machine, workspace
from fedinspect.simulation.conditions import IDEAL, Conditions, Rota
from fedinspect.simulation.engines import EngineName, open_engine
from fedinspect.simulation.engines.in_process import Engine
from fedinspect.simulation.engines.plants import is_masked
from fedinspect.simulation.local_run import train_locally
from fedinspect.simulation.record import RECORD, Hashes, Record, model_hash, split_of, write_split
from fedinspect.simulation.report import PLANTS_SCORED, render_report
from fedinspect.simulation.results import Results, ScoredModel
from fedinspect.simulation.setup import Material, Setup
from fedinspect.usecase import FEDAVG, UseCase

RESULTS = "results.json"


def simulate(
    usecase: UseCase,
    data: Sequence[Path],
    *,
    plants: int | None = None,
    split: str | None = None,
    test: Path | None = None,
    compare: bool = False,
    seed: int = 0,
    strategy: str | None = None,
    textbook: bool = False,
    conditions: Conditions = IDEAL,
    engine: EngineName = "in-process",
    ray_address: str | None = None,
    threads: int | None = None,
    weights: Path | None = None,
    detector: Path | None = None,
    renames: Mapping[str, str] | None = None,
    out: Path | None = None,
) -> Results:
    """Train with one folder a plant, or with one folder split over `plants`.

    Called again with the same inputs, it goes on where it stopped.
    """
    usecase = with_strategy(usecase, strategy, textbook=textbook)
    setup = Setup.of(
        data=data,
        plants=plants,
        split=split,
        test=test,
        renames=renames,
        weights=weights,
        detector=detector,
        seed=seed,
        conditions=conditions,
        compare=compare,
    )
    with open_engine(engine, ray_address, threads) as opened:
        experiment = Experiment(usecase, setup, Material.read(usecase, setup))
        if usecase.masking and len(experiment.plants) == 2:
            log.info(
                "Two plants can work out each other's update. On a network, each must give --min-plants 2."
            )
        return experiment.run(opened, out or Path("runs", f"{usecase.id}-{experiment.id[:8]}"))


def _joined(datasets: Sequence[Dataset]) -> Dataset:
    joined = datasets[0].with_examples(example for dataset in datasets for example in dataset.examples)
    return with_for_teacher(joined, [image for dataset in datasets for image in for_teacher(dataset)])


class Experiment:
    """Making one refuses what cannot be trained, and writes nothing."""

    def __init__(self, usecase: UseCase, setup: Setup, material: Material) -> None:
        self.usecase, self.setup, self._test = usecase, setup, material.test
        make_task(usecase)
        self.plants = material.dealt(setup)
        share = usecase.training.validation_share
        self._parts = {name: data.held_out(share) for name, data in self.plants.items()}
        self._able = [name for name, (training, _) in self._parts.items() if training.examples]
        self._rota = Rota(setup.conditions, self.plants, self._able, setup.seed)

    @cached_property
    def hashes(self) -> Hashes:
        return Hashes.of(self.usecase, self.setup, self.plants, self._test)

    @cached_property
    def id(self) -> str:
        """A hash of all that decides the trained model."""
        decisive = [self.usecase.document(), self.hashes.data, self.setup.seed, self.hashes.weights]
        decisive += filter(None, [self.setup.conditions.model_dump(exclude_defaults=True), self.hashes.code])
        return hashlib.sha256(json.dumps(decisive).encode()).hexdigest()

    @cached_property
    def _unseen(self) -> Dataset:
        return self._test or _joined([validation for _, validation in self._parts.values()])

    def record(self, engine: Engine) -> Record:
        return Record(
            usecase=self.usecase.document(),
            setup=self.setup,
            hashes=self.hashes,
            engine=engine.name,
            threads=engine.threads,
            machine=machine.describe(),
        )

    def finished_in(self, out: Path) -> Results | None:
        """Return the results if the folder holds this very experiment, run to its end."""
        if not (workspace.holds(out, self.id) and (out / RECORD).exists() and (out / RESULTS).exists()):
            return None
        record = Record.read(out)
        if not record.model_sha256 or record.hashes != self.hashes:
            return None
        return Results(**json.loads((out / RESULTS).read_bytes()), folder=out)

    def run(self, engine: Engine, out: Path) -> Results:
        sources = [*self.setup.data, *filter(None, [self.setup.test])]
        with workspace.claim(out, self.id, guarded(self.usecase.task, sources)):
            record = self._begin(engine, out)
            federated, state = self._train("federated", "release", self.usecase, self.plants, engine, out)
            if caveat := state.progress.metrics.caveat:
                log.warning("%s", caveat)
            results, models = self._results(federated, state, out), [federated]
            if self.setup.compare:
                models += self._compare(results, state, engine, out)
            report = render_report(self.usecase, self.setup, results, self.plants, models, self._unseen)
            write_file(out / "report.html", report.encode())
            write_file(out / RESULTS, results.to_bytes())
            outcome = results.model_dump(include={"model_sha256", "federated"})
            record.model_copy(update=outcome | {"settled": _settled(state.model.facts)}).write(out)
        return results

    def _begin(self, engine: Engine, out: Path) -> Record:
        """The record names what the run began on, and what had changed when it went on."""
        record = self.record(engine)
        if (out / RECORD).exists() and workspace.has_begun(out):
            earlier, changes = Record.read(out), []
            if (out / "release").exists():
                log.info("%s holds this model already, so it is not trained again.", out)
            elif changes := machine.differences(earlier.surroundings, record.surroundings):
                log.warning("Resuming, but %s. The run will not be repeatable.", "; ".join(changes))
            begun_on = earlier.model_dump(include={"engine", "threads", "machine"})
            resumed_with = list(dict.fromkeys([*earlier.resumed_with, *changes]))
            record = record.model_copy(update=begun_on | {"resumed_with": resumed_with})
        write_split(out, split_of(self.plants, self.usecase.training.validation_share))
        record.write(out)
        return record

    def _results(self, federated: ScoredModel, state: Checkpoint, out: Path) -> Results:
        progress = state.progress
        results = Results(
            metric=federated.overall.headline_name,
            scored_on="test" if self._test else "validation",
            federated=federated.score,
            plants=len(self.plants),
            parameters=federated.release.manifest.parameters,
            masked=is_masked(self.usecase, len(self.plants)),
            model_sha256=model_hash(state.model),
            curve=[(round_, score) for round_, _, score in progress.scores],
            folder=out,
            **progress.model_dump(include={"seconds", "rounds", "upload_bytes", "download_bytes", "seed"}),
        )
        if self.setup.conditions != IDEAL:
            results.attendance = [self._rota.of(round_) for round_ in range(progress.rounds)]
            results.slow_plants = self._rota.slow
            results.simulated_time = round(sum(one.time for one in results.attendance), 3)
        return results

    def _compare(
        self, results: Results, federated: Checkpoint, engine: Engine, out: Path
    ) -> list[ScoredModel]:
        usecase = self.usecase.with_training(quantise=False, strategy=FEDAVG)
        if "schedule" in federated.model.facts:
            usecase = usecase.with_training(passes=self._passes(results, federated))
        everything = {"pooled": _joined(list(self.plants.values()))}
        pooled, _ = self._train("pooled", "pooled", usecase, everything, engine, out)
        alone = {
            name: self._train(
                f"{name} alone", f"alone/{name}", usecase, {name: self.plants[name]}, engine, out
            )[0]
            for name in self._able
        }
        results.pooled, results.alone = pooled.score, {name: model.score for name, model in alone.items()}
        return [pooled, *alone.values()]

    def _passes(self, results: Results, federated: Checkpoint) -> float:
        """Return how often the federation saw each example."""
        schedule, plants = Schedule.of(self.usecase.training, federated.model.facts), float(len(self.plants))
        if results.attendance:
            plants = sum(len(one.counted) for one in results.attendance) / len(results.attendance)
        examples = sum(len(training.examples) for training, _ in self._parts.values())
        return min(schedule.rounds * schedule.steps * schedule.batch * plants / examples, 10_000)

    def _train(
        self,
        title: str,
        name: str,
        usecase: UseCase,
        plants: Mapping[str, Dataset],
        engine: Engine,
        out: Path,
    ) -> tuple[ScoredModel, Checkpoint]:
        task, folder = make_task(usecase), out / workspace.STATE / name
        state = train_locally(
            task,
            plants,
            seed=self.setup.seed,
            sources=Sources(self.setup.weights, self.setup.detector),
            folder=folder,
            title=f"Training {title}",
            engine=engine,
            rota=self._rota if plants is self.plants else None,
        )
        workspace.drop_plant_memory(folder)
        return self._scored(title, task, state, len(plants), out / name), state

    def _scored(self, title: str, task: Task, state: Checkpoint, plants: int, folder: Path) -> ScoredModel:
        progress = state.progress
        if not folder.exists():
            history = History(progress.origin, progress.rounds, plants, progress.metrics)
            Release.write(folder, *assemble_release(task, state.model, history))
        inspector = open_inspector(Release.open(folder), bulk=True)
        overall = inspector.evaluate(self._unseen)
        shown = islice(self._parts.items(), PLANTS_SCORED)
        by_data = {plant: inspector.evaluate(validation).headline for plant, (_, validation) in shown}
        whole = f"test {self._unseen.noun} ({overall.headline_name})" if self._test else "all plants"
        return ScoredModel(title, inspector.release, progress, overall, by_data | {whole: overall.headline})


def _settled(facts: Arrays) -> dict[str, Any]:
    settled = {"image_size": facts["canvas"].tolist()} if "canvas" in facts else {}
    if "schedule" in facts:
        settled |= {"steps_a_round": int(facts["schedule"][0]), "batch_size": int(facts["schedule"][1])}
    return settled
