"""Turns a trained model into the manifest and parts of a release."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime

from fedinspect import __version__
from fedinspect.shared_models.release import MODEL_CARD, Manifest, Metrics, Origin, Part
from fedinspect.shared_models.task import SharedModel, Task
from fedinspect.usecase import UseCase

CODE_LICENCE = "AGPL-3.0-only"
_LIMITS_OF_IMAGES = (
    "The thresholds were chosen on the same images, so precision and recall are a little optimistic. The "
    "model knows only the listed classes, and products, cameras and light like those of the plants that "
    "trained it."
)
_LIMITS_OF_ROWS = (
    "The model knows only the listed parameters, in the units and ranges of the plants that trained it. "
    "It finds what goes with defects, which need not be their cause."
)


@dataclass(frozen=True)
class History:
    """How a model came about."""

    origin: Origin
    rounds: int
    plants: int
    metrics: Metrics
    version: int = 1
    parent: str | None = None


def assemble_release(task: Task, model: SharedModel, history: History) -> tuple[Manifest, dict[str, bytes]]:
    export = task.export(model)
    manifest = Manifest(
        usecase=task.usecase.document(),
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        software=f"fedinspect {__version__}",
        code_licence=CODE_LICENCE,
        parameters=export.parameters,
        metric=task.metric,
        inference=dict(export.inference),
        parts={name: Part.of(content) for name, content in export.parts.items()},
        **vars(history),
    )
    card = _model_card(manifest, task.usecase).encode()
    manifest = manifest.model_copy(update={"parts": manifest.parts | {MODEL_CARD: Part.of(card)}})
    return manifest, {**export.parts, MODEL_CARD: card}


def _as_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|#!&])", r"\\\1", " ".join(text.split()))


def _model_card(manifest: Manifest, usecase: UseCase) -> str:
    score, noun = manifest.metrics.score, usecase.noun
    lines = [
        f"# {manifest.name}",
        "",
        _as_text(usecase.description) or f"A {usecase.task} model for quality inspection.",
        "",
        f"- Trained by {manifest.plants} plant(s) in {manifest.rounds} rounds, with {manifest.software}.",
        f"- Parent release: {manifest.parent or 'none'}.",
        f"- Parameters: {manifest.parameters:,}.",
        f"- Started from {_as_text(manifest.origin.weights)} (licence: {manifest.origin.licence}).",
        f"- Licence of the code: {manifest.code_licence}.",
        "",
        "## Scores",
        "",
        f"No {noun} were held out, so there are no scores and the thresholds are defaults."
        if score is None
        else f"{manifest.metric} is {score:.3f} on the {noun} that the plants held out.",
    ]
    if by_class := manifest.metrics.by_class:
        columns = list(next(iter(by_class.values())))
        lines += ["", f"| class | {' | '.join(columns)} |", "|---" * (len(columns) + 1) + "|"]
        for name, values in by_class.items():
            lines.append(f"| {_as_text(name)} | {' | '.join(f'{v:.3f}' for v in values.values())} |")
    lines += [
        "",
        "## Limits",
        "",
        *filter(None, [_as_text(manifest.metrics.caveat)]),
        _LIMITS_OF_ROWS if noun == "rows" else _LIMITS_OF_IMAGES,
        f"Run `fedinspect evaluate` on your own labelled {noun} before it decides on a line.",
    ]
    return "\n".join(lines) + "\n"
