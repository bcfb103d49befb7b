"""The list of tasks. Their modules load on demand, so that inspecting needs no torch."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

from pydantic import ValidationError

from fedinspect.datasets.labelled import Dataset
from fedinspect.errors import NewerFormatError, UserError, listing
from fedinspect.files import data_folders
from fedinspect.progress import log
from fedinspect.shared_models.release import Release
from fedinspect.shared_models.strategies import strategy_of
from fedinspect.shared_models.task import Task
from fedinspect.usecase import NAME_PATTERN, UseCase, as_meant, explain, name_key, read_yaml

TASKS = {name: f"fedinspect.shared_models.{name}" for name in ("detection", "anomaly", "seam", "process")}
"""Each package has `settings.USE_CASE`, `task.TASK`, `inspector.INSPECTOR` and `advice`."""
FINE_TUNING = "fine_tuning"
"""A fact that marks a run as too short to settle anew what the weights rest on, such as a scaling."""


@dataclass(frozen=True)
class OutsideTask:
    """Stands in for each module of a task's package."""

    USE_CASE: type[UseCase]
    TASK: type[Task]
    INSPECTOR: type
    reader: Callable[[Any, Path], Dataset[Any]]

    def read(self, usecase: UseCase, source: Path, renames: Mapping[str, str], *, to_test: bool) -> Dataset:
        if renames:
            raise UserError(f"The {usecase.task} task takes no --map.")
        return self.reader(usecase, source)

    def draft(self, data: object, classes: object, renames: object) -> str:
        if classes or renames:
            raise UserError("A task from a plugin takes no --classes or --map.")
        return ""

    def describe(self, usecase: UseCase, dataset: Dataset) -> list[str]:
        return []

    def picture(self, usecase: UseCase, dataset: Dataset) -> NoReturn:
        raise UserError(f"The {usecase.task} task has no preview of its rows.")


OUTSIDE_TASKS: dict[str, OutsideTask] = {}


def register_task(
    name: str,
    usecase: type[UseCase],
    task: type[Task],
    inspector: type,
    read: Callable[[Any, Path], Dataset[Any]],
) -> None:
    """Let this process train and run a task of your own. `read` gets the use case and one plant's data."""
    if name in TASKS or not re.fullmatch(NAME_PATTERN, name):
        raise UserError(f"A task cannot be called '{name}'. Use a new name of a-z, 0-9, '-' and '_'.")
    OUTSIDE_TASKS[name] = OutsideTask(usecase, task, inspector, read)


def task_module(task: object, module: str) -> Any:
    """A name only ever picks from these lists, so a use case or a release cannot bring code."""
    if not isinstance(task, str) or task not in (*TASKS, *OUTSIDE_TASKS):
        raise UserError(
            f"The task must be one of: {', '.join((*TASKS, *OUTSIDE_TASKS))}; got {task!r:.60}. "
            "Load one of your own with --plugin."
        )
    return OUTSIDE_TASKS.get(task) or import_module(f"{TASKS[task]}.{module}")


def parse_usecase(content: dict[str, Any], source: object = "The use case") -> UseCase:
    content = dict(content)
    if str(content.pop("format", 1)) != "1":
        raise NewerFormatError(source)
    schema: type[UseCase] = task_module(content.get("task"), "settings").USE_CASE
    try:
        return schema.model_validate(content)
    except ValidationError as error:
        raise explain(error, source) from error


def load_usecase(path: Path) -> UseCase:
    if not path.is_file():
        raise UserError(f"{path} is not a use case file. 'fedinspect init' writes one.")
    content = read_yaml(path)
    task = next((str(value).lower() for key, value in content.items() if name_key(key) == "task"), None)
    schema = task_module(task, "settings").USE_CASE
    usecase = parse_usecase(as_meant(content, schema, path), path)
    strategy_of(usecase)
    return usecase


def require_continuable(usecase: UseCase, release: Release) -> None:
    if obstacle := usecase.obstacle_to_continuing(parse_usecase(release.manifest.usecase, release.folder)):
        raise UserError(f"Training cannot continue from {release.name}: {obstacle}.")


def make_task(usecase: UseCase) -> Task:
    task: Task = task_module(usecase.task, "task").TASK(usecase)
    if usecase.training.proximal_weight and not any(phase.proximal for phase in task.phases.values()):
        raise UserError(f"The {usecase.task} task's training has no proximal term. Choose another strategy.")
    return task


def guarded(task: str, data: Iterable[Path]) -> list[Path]:
    """Return the folders that may not be written to. A table of parameters stands for itself alone."""
    of_rows = task_module(task, "settings").USE_CASE.noun == "rows"
    return [source for source in data if source.is_dir()] if of_rows else data_folders(data)


def read_data(
    usecase: UseCase, source: Path, renames: Mapping[str, str] | None = None, *, to_test: bool = False
) -> Dataset:
    dataset: Dataset = task_module(usecase.task, "advice").read(
        usecase, source, renames or {}, to_test=to_test
    )
    return dataset


def read_sound_data(
    usecase: UseCase, source: Path, renames: Mapping[str, str] | None = None, *, to_test: bool = False
) -> Dataset:
    """Refuse data with problems, and say what is left out."""
    dataset = read_data(usecase, source, renames, to_test=to_test).require_sound()
    if dataset.notes:
        log.warning("In %s:\n%s", source, listing(dataset.notes))
    if unlabelled := dataset.unlabelled:
        log.warning(
            "%s: %d images have no labels and are left out, such as %s.",
            source,
            len(unlabelled),
            unlabelled[0].name,
        )
    return dataset
