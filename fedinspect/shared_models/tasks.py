"""The list of tasks. Their modules load on demand, so that inspecting needs no torch."""

from collections.abc import Iterable, Mapping
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import ValidationError

from fedinspect.datasets.labelled import Dataset
from fedinspect.errors import UserError, listing
from fedinspect.files import data_folders
from fedinspect.progress import log
from fedinspect.shared_models.release import Release
from fedinspect.shared_models.task import Task
from fedinspect.usecase import UseCase, explain, read_yaml

TASKS = {name: f"fedinspect.shared_models.{name}" for name in ("detection", "anomaly", "seam", "process")}
"""Each package has `settings.USE_CASE`, `task.TASK`, `inspector.INSPECTOR` and `advice`."""
FINE_TUNING = "fine_tuning"
"""A fact that marks a run as too short to settle anew what the weights rest on, such as a scaling."""


def task_module(task: object, module: str) -> ModuleType:
    if not isinstance(task, str) or task not in TASKS:
        raise UserError(f"The task must be one of: {', '.join(TASKS)}; got {task!r:.60}.")
    return import_module(f"{TASKS[task]}.{module}")


def parse_usecase(content: dict[str, Any], source: object = "The use case") -> UseCase:
    content = dict(content)
    if str(content.pop("format", 1)) != "1":
        raise UserError(f"{source} is in a newer format. Upgrade fedinspect.")
    schema: type[UseCase] = task_module(content.get("task"), "settings").USE_CASE
    try:
        return schema.model_validate(content)
    except ValidationError as error:
        raise explain(error, source) from error


def load_usecase(path: Path) -> UseCase:
    if not path.is_file():
        raise UserError(f"{path} is not a use case file. 'fedinspect init' writes one.")
    return parse_usecase(read_yaml(path), path)


def require_continuable(usecase: UseCase, release: Release) -> None:
    if obstacle := usecase.obstacle_to_continuing(parse_usecase(release.manifest.usecase, release.folder)):
        raise UserError(f"Training cannot continue from {release.name}: {obstacle}.")


def make_task(usecase: UseCase) -> Task:
    task: Task = task_module(usecase.task, "task").TASK(usecase)
    return task


def guarded(task: str, data: Iterable[Path]) -> list[Path]:
    """Return the folders that may not be written to. A table of parameters stands for itself alone."""
    return [source for source in data if source.is_dir()] if task == "process" else data_folders(data)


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
