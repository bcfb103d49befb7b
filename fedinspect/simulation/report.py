"""One HTML file that shows a simulation."""

import base64
from collections.abc import Iterable, Mapping, Sequence

from fedinspect.datasets.drawing import captioned, resized, sheet, varied_sample, with_labels
from fedinspect.datasets.images import encode
from fedinspect.datasets.labelled import Dataset
from fedinspect.pages import page_templates
from fedinspect.shared_models.inspection import open_inspector
from fedinspect.shared_models.tasks import OUTSIDE_TASKS, task_module
from fedinspect.simulation.results import Results, ScoredModel
from fedinspect.simulation.setup import Setup
from fedinspect.usecase import UseCase

_TILE, _STRIP = (300, 300), (1100, 200)
_PICTURES = 6
_MODELS_SHOWN = 5
"""In charts and pictures; the tables list all."""
PLANTS_SCORED = 12
"""Every model on every plant's data would grow with the square of the plants."""
_ROUNDS_SHOWN = 200


def data_url(picture: bytes, kind: str = "jpeg") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"


def render_report(
    usecase: UseCase,
    setup: Setup,
    results: Results,
    plants: Mapping[str, Dataset],
    models: Sequence[ScoredModel],
    unseen: Dataset,
) -> str:
    holdings = {name: (len(data.examples), data.class_counts().tolist()) for name, data in plants.items()}
    shown = models[:_MODELS_SHOWN]
    template = page_templates("fedinspect.simulation").get_template("report.html")
    return template.render(
        usecase=usecase,
        conditions=setup.conditions.model_dump(exclude_defaults=True),
        results=results,
        parts_taken=_parts_taken(results, plants),
        rounds_shown=min(results.rounds, _ROUNDS_SHOWN),
        plants_scored=PLANTS_SCORED,
        classes=unseen.classes,
        noun=unseen.noun,
        holdings=holdings,
        most_boxes=max(1, *(max(counts, default=0) for _, counts in holdings.values())),
        models=models,
        scores={model.title: model.progress.scores for model in shown},
        losses={model.title: model.progress.losses for model in shown},
        pictures=_parameters(usecase, unseen) if unseen.noun == "rows" else _pictures(shown, unseen),
    )


def _parts_taken(results: Results, plants: Iterable[str]) -> dict[str, list[str]]:
    """Return what became of each plant in each round."""
    fates = [
        {plant: fate for fate in ("counted", "dropped", "late") for plant in getattr(attendance, fate)}
        for attendance in results.attendance or ()
    ]
    return {plant: [fate.get(plant, "") for fate in fates] for plant in plants if fates}


def _parameters(usecase: UseCase, unseen: Dataset) -> list[str]:
    if usecase.task in OUTSIDE_TASKS:
        return []
    picture = task_module(usecase.task, "advice").picture(usecase, unseen)
    return [data_url(encode(picture))]


def _pictures(models: Sequence[ScoredModel], unseen: Dataset) -> list[str]:
    inspectors = {model.title: open_inspector(model.release) for model in models}
    rows = []
    for image in varied_sample(unseen.examples, _PICTURES):
        is_strip = image.size[0] > 3 * image.size[1]
        tile = _STRIP if is_strip else _TILE
        picture = resized(image.picture(tile), tile)
        tiles = [captioned(with_labels(image, unseen.classes, tile), "labels")]
        for title, inspector in inspectors.items():
            inspection = inspector.inspect(inspector.picture(image))
            tiles.append(captioned(inspector.draw(picture, inspection), f"{title}: {inspection.verdict}"))
        rows.append(data_url(encode(sheet(tiles, 1 if is_strip else len(tiles)))))
    return rows
