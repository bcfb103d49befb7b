"""`predict`, `evaluate` and `calibrate`."""

import math
from json import JSONEncoder
from pathlib import Path
from typing import Annotated

import typer

from fedinspect.cli.options import ClassMap, Data, Json, ReleaseFolder, renames
from fedinspect.cli.output import cell, say, say_json, say_table
from fedinspect.errors import UserError
from fedinspect.terminal import one_line

_ROWS_AT_ONCE = 1000
"""Printing each row by itself would take longer than judging it."""


def predict(
    release: ReleaseFolder,
    inputs: Annotated[
        list[Path], typer.Argument(metavar="INPUT...", help="Images, videos, tables and folders.")
    ],
    json: Json = False,
    min_confidence: Annotated[
        float | None,
        typer.Option(min=0, max=1, help="List detections from this confidence. The verdict does not change."),
    ] = None,
    beside: Annotated[
        list[Path] | None, typer.Option(help="Another release to run side by side. Repeatable.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="A folder for copies with the findings drawn in.")] = None,
    map: ClassMap = None,
) -> None:
    """Give a verdict for each image, video frame or row of parameters."""
    from fedinspect.shared_models import predicting

    def as_line(found: predicting.Prediction) -> str:
        answer = found.inspection
        place = str(found.input) + "".join(f" {name} {number}" for name, number in found.place.items())
        columns = (f"{answer.verdict:6}", f"{cell(answer.score):5}", place, found.release * bool(beside))
        return one_line("  ".join(filter(None, (*columns, answer.reason))))

    errors, lines, as_json = 0, [], JSONEncoder(allow_nan=False).encode
    try:
        for found in predicting.predict(
            [release, *(beside or ())], inputs, min_confidence=min_confidence, out=out, renames=renames(map)
        ):
            errors += found.inspection.verdict == "error"
            lines.append(as_json(found.fields()) if json else as_line(found))
            if found.row is None or len(lines) == _ROWS_AT_ONCE:
                text, lines = "\n".join(lines), []
                say(text)
    finally:
        if lines:
            say("\n".join(lines))
    if errors:
        raise UserError(f"{errors} of the inputs could not be judged; their verdict is 'error'.")


def evaluate(release: ReleaseFolder, data: Data, json: Json = False, map: ClassMap = None) -> None:
    """Score a release on labelled data: COCO's AP and AR, or AUROC, escapes and false rejects."""
    from fedinspect.shared_models import inspection

    evaluation = inspection.evaluate(release, data, renames(map))
    if json:
        say_json(evaluation.metrics | {"by_class": evaluation.by_class})
        return
    say_table(("metric", "value"), evaluation.metrics.items())
    if by_class := evaluation.by_class:
        say()
        rows = ([name, *values.values()] for name, values in by_class.items())
        say_table(("class", *next(iter(by_class.values()))), rows)


def calibrate(
    release: ReleaseFolder,
    data: Data,
    false_reject_rate: Annotated[
        float | None, typer.Option(help="Such as 0.01. [default: the use case's]")
    ] = None,
    unseen: Annotated[
        bool, typer.Option("--unseen", help="Use all images: training never saw them.")
    ] = False,
    map: ClassMap = None,
) -> None:
    """Set this plant's threshold for an anomaly release, from its held-out good parts."""
    from fedinspect.shared_models.anomaly import calibration

    done = calibration.calibrate(
        release, data, false_reject_rate=false_reject_rate, unseen=unseen, renames=renames(map)
    )
    say(
        f"Threshold {done.score:.3f}, from {done.good_parts} good parts: at most "
        f"{done.false_reject_rate:.1%} false rejects on average."
    )
    if done.false_reject_rate > done.asked_rate + 1e-9:
        say(
            f"They cannot vouch for {done.asked_rate:.1%}; that takes {math.ceil(1 / done.asked_rate) - 1} "
            "good parts."
        )
    say("'predict' and 'evaluate' now use it. It is kept beside the release.")
