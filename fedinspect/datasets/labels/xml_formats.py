"""Pascal VOC and CVAT for images."""

from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from fedinspect.datasets.labels.shapes import (
    ImageLabels,
    LabelError,
    Shape,
    enclosing,
    number,
    stated_size,
    turned,
)


def _parsed(content: bytes) -> Element:
    """Return the root, with all tags in lower case and without their namespace."""
    if b"<!ENTITY" in content.replace(b"\0", b""):
        raise LabelError("it declares XML entities, which are not read; export it again")
    try:
        root = ElementTree.fromstring(content.lstrip())  # noqa: S314 - it has no entities
    except ElementTree.ParseError as error:
        raise LabelError(f"not valid XML ({error}); if it was edited, save it as UTF-8") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return root


def read_xml(file: Path) -> list[ImageLabels]:
    """Return nothing for XML of another kind."""
    root = _parsed(file.read_bytes())
    if root.tag == "annotation":
        return [_voc(file, root)]
    if root.tag == "annotations":
        if root.find("track") is not None:
            raise LabelError("this is 'CVAT for video'; export it as 'CVAT for images'")
        return [_cvat(file, image) for image in root.iter("image")]
    return []


def _voc(file: Path, root: Element) -> ImageLabels:
    shapes = []
    for item in root.iterfind("object"):
        name = (item.findtext("name") or "").strip()
        if not name or (box := item.find("bndbox")) is None:
            raise LabelError("an <object> lacks its <name> or <bndbox>")
        corners = [[box.findtext(axis + end) for axis in "xy"] for end in ("min", "max")]
        shapes.append(Shape(name, enclosing(corners)))
    size = stated_size(root.findtext("size/width"), root.findtext("size/height"))
    # The file's own name comes first: <filename> goes stale when images are renamed.
    references = (file.stem, (root.findtext("filename") or "").strip())
    return ImageLabels(file, "Pascal VOC", references, shapes, size)


def _cvat(file: Path, image: Element) -> ImageLabels:
    shapes = [_cvat_shape(item) for item in image if item.tag != "tag"]
    size = stated_size(image.get("width"), image.get("height"))
    tags = tuple(tag.attrib["label"] for tag in image.iterfind("tag"))
    return ImageLabels(file, "CVAT", (image.attrib["name"],), shapes, size, tags=tags)


def _cvat_shape(item: Element) -> Shape:
    def numbers(*names: str) -> list[float]:
        return [number(item.get(name)) for name in names]

    if item.tag == "box":
        corners = enclosing([numbers("xtl", "ytl"), numbers("xbr", "ybr")])
    elif item.tag == "ellipse":
        x, y, across, down = numbers("cx", "cy", "rx", "ry")
        corners = (x - across, y - down, x + across, y + down)
    elif item.tag == "mask":
        x, y, width, height = numbers("left", "top", "width", "height")
        corners = (x, y, x + width, y + height)
    elif item.tag in ("polygon", "polyline", "points"):
        corners = enclosing(point.split(",") for point in item.attrib["points"].split(";"))
    else:
        raise LabelError(f"a <{item.tag}> cannot be turned into a box")
    if degrees := number(item.get("rotation", 0)):
        centre = (corners[0] + corners[2]) / 2, (corners[1] + corners[3]) / 2
        corners = turned(corners, degrees, centre)
    return Shape(item.attrib["label"], corners)
