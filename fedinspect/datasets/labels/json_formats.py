"""COCO, LabelMe and Label Studio."""

import json
import math
import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from fedinspect.datasets.labels.shapes import (
    ImageLabels,
    LabelError,
    Shape,
    enclosing,
    number,
    stated_size,
    turned,
)

Json = dict[str, Any]


def read_json(file: Path) -> list[ImageLabels]:
    """Return nothing for JSON of another kind."""
    try:
        content = json.loads(file.read_bytes())
    except RecursionError as error:
        raise LabelError("it is nested too deeply for a label file") from error
    except UnicodeDecodeError as error:
        raise LabelError("not UTF-8 text; save it as UTF-8") from error
    except json.JSONDecodeError as error:
        raise LabelError(f"not valid JSON ({error})") from error
    if isinstance(content, dict) and {"images", "annotations"} <= content.keys():
        return _coco(file, content)
    if isinstance(content, dict) and "shapes" in content:
        return [_labelme(file, content)]
    tasks = content if isinstance(content, list) else [content]
    if tasks and all(isinstance(task, dict) for task in tasks):
        if {"data", "annotations"} <= tasks[0].keys():
            return [labels for task in tasks if (labels := _label_studio(file, task))]
        if "annotation_id" in tasks[0]:
            raise LabelError("this is Label Studio's 'JSON-MIN'; export it as 'JSON'")
    return []


def _name(stated: object) -> str:
    return "" if stated is None else str(stated)


def _coco(file: Path, content: Json) -> list[ImageLabels]:
    names = {str(category["id"]): _name(category["name"]) for category in content["categories"]}
    shapes: dict[str, list[Shape]] = {str(image["id"]): [] for image in content["images"]}
    if len(shapes) != len(content["images"]):
        raise LabelError("two images share one id")
    # CVAT marks every brushed mask as a crowd. A class with no single objects has no crowds either.
    with_singles = {
        str(item["category_id"]) for item in content["annotations"] if not int(item.get("iscrowd") or 0)
    }
    for item in content["annotations"]:
        image, category = str(item["image_id"]), str(item["category_id"])
        if image not in shapes or category not in names:
            raise LabelError(f"annotation {item.get('id')} names an image or category that is not listed")
        if item.get("bbox"):
            x, y, width, height = map(number, item["bbox"])
            corners = enclosing([(x, y), (x + width, y + height)])
        else:
            outline = [value for polygon in item["segmentation"] for value in polygon]
            corners = enclosing(zip(outline[::2], outline[1::2], strict=True))
        crowd = bool(int(item.get("iscrowd") or 0)) and category in with_singles
        shapes[image].append(Shape(names[category], corners, crowd))
    return [
        ImageLabels(
            file,
            "COCO",
            (image["file_name"],),
            shapes[str(image["id"])],
            stated_size(image.get("width"), image.get("height")),
        )
        for image in content["images"]
    ]


def _labelme(file: Path, content: Json) -> ImageLabels:
    shapes = []
    for item in content["shapes"]:
        points = item["points"]
        if item.get("shape_type") == "circle":
            (x, y), rim = ([number(value) for value in point] for point in points)
            radius = math.dist((x, y), rim)
            points = [(x - radius, y - radius), (x + radius, y + radius)]
        shapes.append(Shape(_name(item["label"]), enclosing(points)))
    size = stated_size(content.get("imageWidth"), content.get("imageHeight"))
    return ImageLabels(file, "LabelMe", (file.stem, content.get("imagePath") or ""), shapes, size)


def _label_studio(file: Path, task: Json) -> ImageLabels | None:
    """Read a task's latest annotation. A task that was skipped or never opened has no labels."""
    done = [item for item in task["annotations"] if not item.get("was_cancelled")]
    if not done:
        return None
    latest = max(done, key=lambda item: (item.get("updated_at") or "", item.get("id") or 0))
    regions = latest["result"]
    shapes = [shape for region in regions for shape in _label_studio_shapes(region)]
    named = {region.get("id") for region in regions if _label_studio_names(region)}
    if any(
        {"x", "points"} & region.get("value", {}).keys() and region.get("id") not in named
        for region in regions
    ):
        raise LabelError(f"task {task.get('id')} has a region with no label")
    tags = tuple(str(choice) for region in regions for choice in region.get("value", {}).get("choices", ()))
    url = task["data"].get("image") or next(iter(task["data"].values()))
    path = unquote(url.partition("?d=")[2] or url.partition("?")[0])
    as_uploaded = re.sub(r"(^|/)[0-9a-f]{8}-(?=[^/]+$)", r"\1", path)
    return ImageLabels(file, "Label Studio", (path, as_uploaded), shapes, relative=True, tags=tags)


def _label_studio_names(region: Json) -> list[str]:
    return next((names for key, names in region.get("value", {}).items() if key.endswith("labels")), [])


def _label_studio_shapes(region: Json) -> list[Shape]:
    value, names = region.get("value", {}), _label_studio_names(region)
    if not names:
        return []
    # Percentages of two different lengths: a turn needs them in pixels.
    across, down = (number(region.get(f"original_{side}", 100)) / 100 for side in ("width", "height"))
    if "points" in value:
        corners = enclosing((number(x) * across, number(y) * down) for x, y in value["points"])
    elif "x" in value:
        x, y = number(value["x"]) * across, number(value["y"]) * down
        if "radiusX" in value:
            wide, high = number(value["radiusX"]) * across, number(value["radiusY"]) * down
            corners = (x - wide, y - high, x + wide, y + high)
        else:
            corners = (x, y, x + number(value["width"]) * across, y + number(value["height"]) * down)
        corners = turned(corners, number(value.get("rotation", 0)), (x, y))
    else:
        raise LabelError(f"a '{region.get('type')}' region cannot be turned into a box")
    x1, y1, x2, y2 = (corner / 100 for corner in corners)
    return [Shape(_name(name), (x1 / across, y1 / down, x2 / across, y2 / down)) for name in names]
