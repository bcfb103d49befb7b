"""`sampling pick`: which photos of a folder to label next."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from fedinspect.client.sampling import Why
from fedinspect.client.sampling.ranking import rank
from fedinspect.datasets.folders import pictures_under
from fedinspect.datasets.images import size_in
from fedinspect.datasets.labels.suggestions import FORMATS, IMAGE_FOLDER, Suggestion
from fedinspect.errors import UserError, listing
from fedinspect.files import data_folders, new_folder, require_outside, write_file
from fedinspect.progress import log, tracked
from fedinspect.shared_models.inspection import Inspection, Inspector, open_inspector
from fedinspect.shared_models.tasks import read_sound_data
from fedinspect.threads import ahead


@dataclass(frozen=True)
class Pick:
    photo: Path
    why: Why
    inspection: Inspection


def pick(
    release: Path,
    photos: Path,
    *,
    count: int = 50,
    labelled: Path | None = None,
    renames: Mapping[str, str] | None = None,
    out: Path | None = None,
    tool: str = "cvat",
) -> list[Pick]:
    """Return the photos most worth labelling. With `out`, copy them there with a detector's boxes."""
    if tool not in FORMATS:
        raise UserError(f"--format must be {' or '.join(FORMATS)}, not '{tool}'.")
    if out:
        require_outside(out, data_folders(filter(None, [photos, labelled])))
        if out.exists() and (out.is_file() or any(out.iterdir())):
            raise UserError(f"{out} is not empty. Remove it, or choose another folder with --out.")
    inspector = open_inspector(release, bulk=True)
    if inspector.takes != "image":
        raise UserError(f"{inspector.release.name} judges parameters, not photos.")
    files = pictures_under(photos) if photos.is_dir() else []
    if not files:
        raise UserError(f"{photos} is not a folder with photos.")
    known = (
        [image.path for image in read_sound_data(inspector.usecase, labelled, renames).examples]
        if labelled
        else []
    )

    def look(file: Path) -> Inspection:
        return replace(inspector.inspect(file), heatmaps=())

    found = list(tracked(ahead(look, files + known), "Inspecting", len(files + known)))
    pile = found[: len(files)]
    if faults := [
        f"{file}: {one.reason}" for file, one in zip(files, pile, strict=True) if one.score is None
    ]:
        log.warning("These could not be judged, and are left out:\n%s", listing(faults))
    picks = [Pick(files[at], why, pile[at]) for at, why in islice(rank(pile, found[len(files) :]), count)]
    if out and not picks:
        raise UserError(
            f"Each photo in {photos} is like a labelled one, or cannot be judged. Add new photos."
        )
    if out:
        _export(picks, inspector, out, tool)
    return picks


def _export(picks: list[Pick], inspector: Inspector, out: Path, tool: str) -> None:
    """Names start with the rank, which also keeps apart photos of one name from different folders."""
    suggestions = []
    with new_folder(out) as scratch:
        (scratch / IMAGE_FOLDER).mkdir()
        for number, one in enumerate(picks, start=1):
            plain = "".join(c if c.isprintable() else "_" for c in os.fsdecode(one.photo.name))
            name = f"{number:0{len(str(len(picks)))}}-{plain[-100:]}"
            shutil.copyfile(one.photo, scratch / IMAGE_FOLDER / name)
            boxes = [
                (found["class"], found["box"]) for found in one.inspection.findings.get("detections", ())
            ]
            suggestions.append(Suggestion(name, size_in(one.photo.read_bytes()), boxes))
        if classes := list(inspector.release.manifest.usecase.get("classes", ())):
            for name, content in FORMATS[tool](suggestions, classes, inspector.release.name).items():
                write_file(scratch / name, content)
