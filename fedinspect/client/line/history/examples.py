"""The line's labelled parts as training data."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl

from fedinspect.client.line.history.pictures import LABELLED
from fedinspect.client.line.home import LineHome
from fedinspect.client.line.updates.shelf import usecase_at
from fedinspect.errors import UserError
from fedinspect.files import replacing, write_file
from fedinspect.progress import log
from fedinspect.shared_models.process.values import values_of_row
from fedinspect.shared_models.tasks import parse_usecase
from fedinspect.usecase import UseCase, name_key


def labelled_parts(home: LineHome, usecase: UseCase) -> list[dict[str, Any]]:
    """Of several labels on the same input, only the last part's counts. Nothing unreadable is learnt from."""
    rows = home.database.rows(
        "SELECT id, input_sha256, label, boxes, file, parameters FROM verdicts "
        "WHERE label IS NOT NULL AND label != 'void' AND usecase = ? AND verdict != 'error' ORDER BY id",
        usecase.id,
    )
    return list({row["input_sha256"]: row for row in rows}.values())


def write_label_file(home: LineHome, usecase: UseCase) -> Path | None:
    """Write the labels beside their pictures, as a labelling tool would. None if there are none."""
    folder, labelled, document = (
        home.folder / LABELLED / usecase.id,
        labelled_parts(home, usecase),
        usecase.document(),
    )
    if features := document.get("features"):
        return _rows_file(folder / "labels.parquet", labelled, features, document["result"])
    parts = {
        file.name: row
        for row in labelled
        if row["file"] and (file := home.folder / row["file"]).parent == folder and file.exists()
    }
    if roles := document.get("classes"):
        return _coco_file(folder / "labels.json", parts, roles)
    if not parts:
        return None
    lines = ["file,label", *(f"{name},{row['label']}" for name, row in parts.items())]
    write_file(folder / "labels.csv", "\n".join(lines).encode())
    return folder / "labels.csv"


def station_examples(home: LineHome, station: str) -> Path:
    """Return the label file of the station's use case."""
    document = usecase_at(home, home.station(station)["name"])
    if not document or not (file := write_label_file(home, parse_usecase(document))):
        raise UserError(f"Nothing that can be trained on has been labelled at '{station}'.")
    return file


def _rows_file(
    file: Path, labelled: list[dict[str, Any]], features: dict[str, str], result: str
) -> Path | None:
    """Numbers are written as the model read them, however they were spelled."""
    rows = []
    for row in labelled:
        given = json.loads(row["parameters"] or "{}")
        with suppress(UserError):  # the use case has gained a parameter since
            cells: dict[str, object] = dict(
                zip(features, values_of_row(features, given).tolist(), strict=True)
            )
            words = {
                name_key(name): str(cell).encode(errors="replace").decode()
                for name, cell in given.items()
                if cell is not None
            }
            cells |= {
                name: words.get(name_key(name), "") for name, kind in features.items() if kind != "number"
            }
            rows.append(cells | {result: row["label"]})
    if not rows:
        return None
    with replacing(file) as scratch:
        pl.DataFrame(rows).fill_nan(None).write_parquet(scratch)
    return file


def _coco_file(file: Path, parts: dict[str, dict[str, Any]], roles: dict[str, str]) -> Path | None:
    """A result without boxes teaches a detector only where it means that there is nothing to find."""
    only_defects, names = set(roles.values()) == {"defect"}, list(roles)
    images, annotations = [], []
    for name, row in parts.items():
        boxes = json.loads(row["boxes"] or "[]")
        has_defect = any(roles.get(box["class"]) == "defect" for box in boxes)
        shows_why = has_defect or "required" in roles.values() or "defect" not in roles.values()
        complete = only_defects if row["boxes"] is None else True
        if not complete or (row["label"] == "nok" and not shows_why):
            continue
        images.append({"id": row["id"], "file_name": name})
        for box in boxes:
            x1, y1, x2, y2 = box["box"]
            if box["class"] in roles:
                place = {"image_id": row["id"], "bbox": [x1, y1, x2 - x1, y2 - y1]}
                annotations.append(place | {"category_id": names.index(box["class"]) + 1})
    if left_out := len(parts) - len(images):
        log.warning(
            "%d labelled parts are not trained on until their boxes are drawn on their pages.", left_out
        )
    if not images:
        return None
    content = {
        "images": images,
        "annotations": [annotation | {"id": at} for at, annotation in enumerate(annotations, start=1)],
        "categories": [{"id": at, "name": name} for at, name in enumerate(names, start=1)],
    }
    write_file(file, json.dumps(content).encode())
    return file
