"""`init` and `check`."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from fedinspect.cli.options import ClassMap, Data, Detector, UseCaseFile, renames
from fedinspect.cli.output import say, say_table
from fedinspect.errors import UserError, listing


def init(
    task: Annotated[str, typer.Argument(help="The kind of model: detection, anomaly, seam or process.")],
    data: Annotated[
        list[Path] | None, typer.Argument(help="Folders of images and labels, or tables.")
    ] = None,
    classes: Annotated[
        str | None, typer.Option(metavar="A,B", help="The classes, if not those of the data.")
    ] = None,
    out: Annotated[Path, typer.Option(help="The file to write. Another name is also the id.")] = Path(
        "usecase.yaml"
    ),
    detector: Detector = None,
    result_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="For process: the column that says ok or nok.")
    ] = None,
    map: ClassMap = None,
) -> None:
    """Write a use case: what the plants agree to train."""
    from fedinspect.shared_models import preparing

    names = [name.strip() for name in classes.split(",") if name.strip()] if classes else None
    preparing.init(
        task,
        data or [],
        out,
        classes=names,
        renames=renames(map),
        detector=detector,
        result_column=result_column,
    )
    say(f"Wrote {out}:\n\n{out.read_text(encoding='utf-8')}")


def check(
    usecase: UseCaseFile,
    data: Data,
    out: Annotated[Path | None, typer.Option(help="The label preview. [default: label-preview.jpg]")] = None,
    map: ClassMap = None,
) -> None:
    """Count a plant's data, list its problems and draw a label preview."""
    from fedinspect.files import is_inside, require_outside, write_file
    from fedinspect.shared_models import preparing
    from fedinspect.shared_models.tasks import guarded, load_usecase

    agreed = load_usecase(usecase)
    if out:
        require_outside(out, guarded(agreed.task, [data]))
    checkup = preparing.check(agreed, data, renames(map))
    dataset, training, validation = checkup.dataset, checkup.training, checkup.validation
    if dataset.examples:
        copies = len(dataset.examples) - len({example.group for example in dataset.examples})
        boxless = ""
        if agreed.task == "detection":
            boxless = f"{sum(not len(image.classes) for image in dataset.examples)} with no box, "
        formats = ", ".join(dataset.formats)
        say(f"{len(dataset.examples)} labelled {dataset.noun} ({formats}): {boxless}{copies} copies")
        say(f"{len(training.examples)} for training, {len(validation.examples)} held out\n")
        counts = zip(dataset.classes, training.class_counts(), validation.class_counts(), strict=True)
        say_table(("class", "for training", "held out"), counts)
        say("\n" + "\n".join(checkup.treatment))
        folder = (
            Path(tempfile.mkdtemp())
            if not out and is_inside(Path(), guarded(agreed.task, [data]))
            else Path()
        )
        out = out or folder / "label-preview.jpg"
        write_file(out, checkup.preview())
        say(f"Label preview: {out}")
    if dataset.unlabelled:
        say(f"\n{len(dataset.unlabelled)} images have no labels and are left out:")
        say(listing([str(path) for path in dataset.unlabelled]))
    for title, lines in (("Notes", dataset.notes), ("Problems", dataset.problems)):
        if lines:
            say(f"\n{title}:\n{listing(lines, most=1000)}")
    if dataset.problems:
        raise UserError(f"{data} cannot be used until the problems listed above are corrected.")
    dataset.require_sound()
