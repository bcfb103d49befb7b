"""Generated inputs of any size for `commands`: images with labels in each format, and tables."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import polars as pl

from fedinspect.datasets.scenes.moulding import FAULTS, moulded_parts, write_parts

Size = tuple[int, int]


@dataclass(frozen=True)
class Photo:
    name: str
    size: Size
    boxes: list[tuple[int, int, int, int, int]]
    """The class, x, y, width and height."""


def write_photos(folder: Path, count: int, size: Size, classes: int = 1, bits: int = 8) -> list[Photo]:
    """Grainy JPEGs with three patches each; with more than 8 bits, grey PNGs."""
    folder.mkdir(parents=True)
    random, photos = np.random.default_rng(count), []
    grain = cv2.blur(random.integers(60, 140, (size[1] + 64, size[0] + 64, 3), np.uint8), (3, 3))
    for number in range(count):
        left, top = random.integers(64, size=2)
        pixels, boxes = grain[top : top + size[1], left : left + size[0]].copy(), []
        for place in range(3):
            x, y, width, height = (random.uniform(0.1, 0.45, 4) * (size * 2)).astype(int).tolist()
            boxes.append(((3 * number + place) % classes, x, y, width, height))
            pixels[y : y + height, x : x + width] += random.integers(1, 35, 3, np.uint8)
        name = f"{number:06}-photo.{'jpg' if bits == 8 else 'png'}"
        cv2.imwrite(str(folder / name), pixels if bits == 8 else pixels[..., 0].astype(np.uint16) << bits - 8)
        photos.append(Photo(name, size, boxes))
    return photos


def _yolo(photos: list[Photo]) -> dict[str, str]:
    def line(size: Size, label: int, x: int, y: int, width: int, height: int) -> str:
        shares = np.array([x + width / 2, y + height / 2, width, height]) / (size * 2)
        return " ".join([str(label), *(f"{share:.6f}" for share in shares)])

    classes = 1 + max(box[0] for photo in photos for box in photo.boxes)
    files = {f"{p.name[:-4]}.txt": "\n".join(line(p.size, *box) for box in p.boxes) for p in photos}
    return files | {"classes.txt": "\n".join(f"c{label}" for label in range(classes))}


def _voc(photos: list[Photo]) -> dict[str, str]:
    def document(photo: Photo) -> str:
        objects = "".join(
            f"<object><name>c{label}</name><bndbox><xmin>{x}</xmin><ymin>{y}</ymin><xmax>{x + width}</xmax>"
            f"<ymax>{y + height}</ymax></bndbox></object>"
            for label, x, y, width, height in photo.boxes
        )
        size = "<size><width>{}</width><height>{}</height></size>".format(*photo.size)
        return f"<annotation><filename>{photo.name}</filename>{size}{objects}</annotation>"

    return {f"{photo.name[:-4]}.xml": document(photo) for photo in photos}


def _coco(photos: list[Photo]) -> dict[str, str]:
    boxes = [(at, box) for at, photo in enumerate(photos) for box in photo.boxes]
    content = {
        "images": [{"id": at, "file_name": photo.name} for at, photo in enumerate(photos)],
        "annotations": [{"image_id": at, "category_id": box[0], "bbox": box[1:]} for at, box in boxes],
        "categories": [{"id": label, "name": f"c{label}"} for label in {box[0] for _, box in boxes}],
    }
    return {"instances.json": json.dumps(content)}


def _cvat(photos: list[Photo]) -> dict[str, str]:
    def image(photo: Photo) -> str:
        boxes = "".join(
            f'<box label="c{label}" xtl="{x}" ytl="{y}" xbr="{x + width}" ybr="{y + height}"/>'
            for label, x, y, width, height in photo.boxes
        )
        return f'<image name="{photo.name}" width="{photo.size[0]}" height="{photo.size[1]}">{boxes}</image>'

    return {"annotations.xml": f"<annotations>{''.join(map(image, photos))}</annotations>"}


def _label_studio(photos: list[Photo]) -> dict[str, str]:
    def task(photo: Photo) -> dict[str, object]:
        regions = [
            dict(zip(("x", "y", "width", "height"), 100 * np.array(box) / (photo.size * 2), strict=True))
            | {"rectanglelabels": [f"c{label}"]}
            for label, *box in photo.boxes
        ]
        result = [{"value": region} for region in regions]
        return {
            "data": {"image": f"/data/upload/1/0a1b2c3d-{photo.name}"},
            "annotations": [{"result": result}],
        }

    return {"export.json": json.dumps([task(photo) for photo in photos])}


def _labelme(photos: list[Photo]) -> dict[str, str]:
    def document(photo: Photo) -> str:
        shapes = [
            {"label": f"c{label}", "points": [[x, y], [x + width, y + height]]}
            for label, x, y, width, height in photo.boxes
        ]
        return json.dumps({"shapes": shapes, "imagePath": photo.name})

    return {f"{photo.name[:-4]}.json": document(photo) for photo in photos}


def _grades(photos: list[Photo]) -> dict[str, str]:
    rows = (f"{photo.name};{'ok' if at % 4 else 'nok'}" for at, photo in enumerate(photos))
    return {"labels.csv": "\n".join(["file;result", *rows])}


LABELS: dict[str, Callable[[list[Photo]], dict[str, str]]] = {
    "yolo": _yolo,
    "voc": _voc,
    "coco": _coco,
    "cvat": _cvat,
    "label-studio": _label_studio,
    "labelme": _labelme,
    "grades": _grades,
}


def write_export(folder: Path, form: str, photos: list[Photo], images: Path) -> None:
    """The images are linked, so that all forms share them."""
    (folder / "labels").mkdir(parents=True)
    (folder / "images").symlink_to(images.absolute(), target_is_directory=True)
    for name, text in LABELS[form](photos).items():
        (folder / "labels" / name).write_text(text, encoding="utf-8")


def write_rows(stem: Path, count: int) -> Path:
    """Thirty parameters, as a German spreadsheet saves them."""
    noise = np.random.default_rng(0).normal(size=(22, count)).round(3)
    signals = (pl.Series(f"s{at}", signal) for at, signal in enumerate(noise))
    return write_parts(stem, moulded_parts(FAULTS, count, seed=0).with_columns(signals), style=1)
