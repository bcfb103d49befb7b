"""`repeat`: trains a recorded simulation again, and says what differs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path

from fedinspect.errors import UserError, listing
from fedinspect.progress import log
from fedinspect.shared_models.strategies import strategy_of
from fedinspect.shared_models.tasks import parse_usecase
from fedinspect.simulation import machine
from fedinspect.simulation.engines import EngineName, open_engine
from fedinspect.simulation.experiment import Experiment
from fedinspect.simulation.record import RECORD, Record, Split, read_split, split_of
from fedinspect.simulation.results import Results
from fedinspect.simulation.setup import Material


@dataclass(frozen=True)
class Repetition:
    same: bool
    """The model is the same to the bit, and so is its score."""
    differences: list[str]
    """In the data, code, versions and hardware."""
    earlier: Record
    results: Results


def repeat(
    run: Path,
    *,
    data: Sequence[Path] = (),
    test: Path | None = None,
    weights: Path | None = None,
    detector: Path | None = None,
    engine: EngineName = "in-process",
    ray_address: str | None = None,
    threads: int | None = None,
    out: Path | None = None,
) -> Repetition:
    """The paths are for files that have moved. A record loads no plugin; that is up to the caller."""
    earlier = Record.read(run)
    if not earlier.model_sha256:
        raise UserError(f"The run in {run} has not ended. Its own command resumes it.")
    usecase = parse_usecase(earlier.usecase, run / RECORD)
    strategy_of(usecase)
    moved = {"data": data, "test": test, "weights": weights, "detector": detector}
    setup = earlier.setup.changed(**{key: path for key, path in moved.items() if path})
    for option in moved:
        for path in filter(None, setup.data if option == "data" else [getattr(setup, option)]):
            if not path.exists():
                raise UserError(f"{path} is not there. Give its new place with --{option}.")

    with open_engine(engine, ray_address, threads or earlier.threads) as opened:
        experiment = Experiment(usecase, setup, Material.read(usecase, setup))
        split = split_of(experiment.plants, usecase.training.validation_share)
        differences = list(_differences(earlier, experiment.record(opened), read_split(run), split))
        if differences:
            log.warning("Not as in %s:\n%s", run, listing(differences))
        if out and (out / "release").exists():
            raise UserError(
                f"{out} holds a model already, so nothing would be trained. Choose another --out."
            )
        results = experiment.run(opened, out or _free_folder(run))
    same = (results.model_sha256, results.federated) == (earlier.model_sha256, earlier.federated)
    return Repetition(same, differences, earlier, results)


def _free_folder(run: Path) -> Path:
    run = run if run.name.strip(".") else run.resolve()
    folders = (run.with_name(f"{run.name}-repeat-{number}") for number in count(1))
    return next(folder for folder in folders if not folder.exists())


def _differences(earlier: Record, now: Record, old_split: Split, split: Split) -> Iterator[str]:
    yield from machine.differences(earlier.surroundings, now.surroundings)
    yield from (f"the first run was resumed when {change}" for change in earlier.resumed_with)
    if added := [key for key in now.usecase if key not in earlier.usecase]:
        yield f"the use case has new settings: {', '.join(added)}"
    old, new = earlier.hashes, now.hashes
    yield from (f"{name} is not the same" for name in old.code if old.code[name] not in new.code.values())
    if old.weights != new.weights:
        yield "the starting weights are others"
    if old.test != new.test:
        yield "the test data is not the same"
    for plant in old.data | new.data:
        if old.data.get(plant) != new.data.get(plant):
            before, after = ({*chain(*one.get(plant, {}).values())} for one in (old_split, split))
            changes = [
                f"{len(names)} {what}, such as {min(names)}"
                for what, names in (("gone", before - after), ("new", after - before))
                if names and old_split
            ]
            yield f"the data of {plant} is not the same: {'; '.join(changes) or 'its content has changed'}"
