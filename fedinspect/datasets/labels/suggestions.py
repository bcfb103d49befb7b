"""Predicted boxes in the forms that CVAT and Label Studio import, for people to correct."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from fedinspect.datasets.images import Size

IMAGE_FOLDER = "images"


@dataclass(frozen=True)
class Suggestion:
    name: str
    """The file's, in `IMAGE_FOLDER`."""
    size: Size
    boxes: Sequence[tuple[str, Sequence[float]]]
    """A class, with x1, y1, x2, y2 in the upright image's pixels."""


def _xml(root: Element) -> bytes:
    indent(root)
    return tostring(root, encoding="unicode").encode() + b"\n"


def _json(content: object) -> bytes:
    return json.dumps(content, indent=1).encode() + b"\n"


def _for_cvat(images: Sequence[Suggestion], classes: Sequence[str], model: str) -> dict[str, bytes]:
    root = Element("annotations")
    SubElement(root, "version").text = "1.1"
    task = SubElement(SubElement(root, "meta"), "task")
    for tag, text in {"name": model, "size": str(len(images)), "mode": "annotation"}.items():
        SubElement(task, tag).text = text
    labels = SubElement(task, "labels")
    for name in classes:
        SubElement(SubElement(labels, "label"), "name").text = name
    for number, image in enumerate(sorted(images, key=lambda image: image.name)):  # as CVAT orders them
        width, height = map(str, image.size)
        entry = SubElement(root, "image", id=str(number), name=image.name, width=width, height=height)
        for name, box in image.boxes:
            corners = {
                key: f"{value:.2f}" for key, value in zip(("xtl", "ytl", "xbr", "ybr"), box, strict=True)
            }
            SubElement(entry, "box", corners, label=name, source="auto", occluded="0", z_order="0")
    listed = [{"name": name, "type": "rectangle", "attributes": []} for name in classes]
    return {"annotations.xml": _xml(root), "labels.json": _json(listed)}


def _for_label_studio(images: Sequence[Suggestion], classes: Sequence[str], model: str) -> dict[str, bytes]:
    def region(number: int, name: str, box: Sequence[float], size: Size) -> dict[str, object]:
        x1, y1, x2, y2 = (100 * value / side for value, side in zip(box, size * 2, strict=True))
        value = {
            "x": x1,
            "y": y1,
            "width": x2 - x1,
            "height": y2 - y1,
            "rotation": 0,
            "rectanglelabels": [name],
        }
        where = {
            "from_name": "label",
            "to_name": "image",
            "original_width": size[0],
            "original_height": size[1],
        }
        return {"id": f"box{number}", "type": "rectanglelabels", "value": value} | where

    tasks = [
        {
            "data": {"image": f"/data/local-files/?d={IMAGE_FOLDER}/{quote(image.name)}"},
            "annotations": [],
            "predictions": [
                {
                    "model_version": model,
                    "result": [region(n, *box, image.size) for n, box in enumerate(image.boxes)],
                }
            ],
        }
        for image in images
    ]
    view = Element("View")
    SubElement(view, "Image", name="image", value="$image")
    labels = SubElement(view, "RectangleLabels", name="label", toName="image")
    for name in classes:
        SubElement(labels, "Label", value=name)
    return {"tasks.json": _json(tasks), "interface.xml": _xml(view)}


FORMATS: dict[str, Callable[[Sequence[Suggestion], Sequence[str], str], dict[str, bytes]]] = {
    "cvat": _for_cvat,
    "label-studio": _for_label_studio,
}
"""From the images, the classes and the model's name to files by name."""
