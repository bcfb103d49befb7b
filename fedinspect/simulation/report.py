"""One HTML file that shows a simulation."""

import base64
from collections.abc import Mapping, Sequence

from fedinspect.datasets.drawing import captioned, resized, sheet, varied_sample, with_labels
from fedinspect.datasets.images import encode, read_picture
from fedinspect.datasets.labelled import Dataset
from fedinspect.pages import page_templates
from fedinspect.shared_models.inspection import open_inspector
from fedinspect.shared_models.tasks import task_module
from fedinspect.simulation.results import Results, ScoredModel
from fedinspect.usecase import UseCase

_TILE, _STRIP = (300, 300), (1100, 200)
_PICTURES = 6
_MODELS_SHOWN = 5
"""In charts and pictures; the tables list all."""


def render_report(
    usecase: UseCase,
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
        results=results,
        classes=unseen.classes,
        noun=unseen.noun,
        holdings=holdings,
        most_boxes=max(1, *(max(counts) for _, counts in holdings.values())),
        models=models,
        scores={model.title: model.progress.scores for model in shown},
        losses={model.title: model.progress.losses for model in shown},
        pictures=_parameters(usecase, unseen) if unseen.noun == "rows" else _pictures(shown, unseen),
    )


def _parameters(usecase: UseCase, unseen: Dataset) -> list[str]:
    picture = task_module(usecase.task, "advice").picture(usecase, unseen)
    return [base64.b64encode(encode(picture)).decode()]


def _pictures(models: Sequence[ScoredModel], unseen: Dataset) -> list[str]:
    inspectors = {model.title: open_inspector(model.release) for model in models}
    rows = []
    for image in varied_sample(unseen.examples, _PICTURES):
        is_strip = image.size[0] > 3 * image.size[1]
        tile = _STRIP if is_strip else _TILE
        picture = resized(read_picture(image.path, enough=tile), tile)
        tiles = [captioned(with_labels(image, unseen.classes, tile), "labels")]
        for title, inspector in inspectors.items():
            inspection = inspector.inspect(image.path)
            tiles.append(captioned(inspector.draw(picture, inspection), f"{title}: {inspection.verdict}"))
        rows.append(base64.b64encode(encode(sheet(tiles, 1 if is_strip else len(tiles)))).decode())
    return rows
