"""YOLO text labels, with class names from the list that came with them."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from fedinspect.datasets.labels.shapes import ImageLabels, LabelError, Shape, enclosing, number
from fedinspect.errors import UserError
from fedinspect.usecase import name_key, read_yaml

_YAML = (".yaml", ".yml")
_NAME_LISTS = ("classes.txt", "labels.txt", "_darknet.labels")
_HEADING = re.compile(r"class(es)?|class[ _]names?|klassen?|labels|names|id\W+(name|label|class)|.+:", re.I)
"""Not `name` or `label`, which may be parts."""
_NUMBERED = re.compile(r"(\d+)(?:\s*[:;,]\s*|\s+)(.+)")
_BETWEEN_FIELDS = re.compile(r'[;|"]|, ')
_LEVELS_ABOVE_DATA = 2
"""An export keeps its names above `data/train`, which users often name alone."""


def _lines(file: Path) -> Iterator[tuple[int, str]]:
    """Yield the numbered lines that are neither comments nor a spreadsheet's empty rows."""
    try:
        text = file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise LabelError(f"{file.name} is not UTF-8 text; save it as UTF-8") from error
    for position, line in enumerate(text.splitlines(), start=1):
        if (line := line.strip(" \t\xa0;,\x1a")) and not line.startswith("#"):
            yield position, line


def _listed_names(file: Path) -> dict[int, str]:
    names = [line for _, line in _lines(file)]
    if len(names) == 1:
        names = re.split(r"\s*[;,\t]\s*", names[0])
    elif names and _HEADING.fullmatch(names[0]):
        del names[0]
    numbered = {int(found[1]): found[2] for name in names if (found := _NUMBERED.fullmatch(name))}
    is_numbered = sorted(numbered) == list(range(len(names))) and len(set(numbered.values())) == len(names)
    listed = numbered if is_numbered else dict(enumerate(names))
    return {index: name.strip('"') for index, name in listed.items()}


def is_name_list(file: Path) -> bool:
    return file.name.lower() in _NAME_LISTS or file.suffix.lower() == ".names"


def _absolute(folder: Path) -> Path:
    return Path(os.path.normpath(folder.absolute()))


class YoloReader:
    """Names a label file's ids by the nearest list in its folder or above."""

    def __init__(self, root: Path) -> None:
        self._root = _absolute(root)
        self._top = [self._root, *self._root.parents][: _LEVELS_ABOVE_DATA + 1][-1]
        self._names: dict[Path, dict[int, str] | None] = {}
        self.notes: list[str] = []

    def read(self, file: Path) -> list[ImageLabels]:
        if (folder := file.parent) not in self._names:
            self._names[folder] = self._names_for(_absolute(folder))
        names = self._names[folder]
        shapes = []
        for position, line in _lines(file):
            try:
                shapes.append(_shape(line, names))
            except LabelError as error:
                raise LabelError(f"line {position}: {error}") from error
        return [ImageLabels(file, "YOLO", (file.stem,), shapes, relative=True)]

    def _names_for(self, folder: Path) -> dict[int, str] | None:
        if folder not in self._names:
            names = self._names_in(folder)
            if names is None and self._top in folder.parents:
                names = self._names_for(folder.parent)
            self._names[folder] = names
        return self._names[folder]

    def _names_in(self, folder: Path) -> dict[int, str] | None:
        files = sorted(
            file
            for file in folder.glob("[!.]*")
            if (is_name_list(file) or file.suffix.lower() in _YAML) and file.is_file()
        )
        lists = {file: names for file in files if (names := _yaml_names(file))}
        lists |= {file: _listed_names(file) for file in filter(is_name_list, files)}
        if not lists:
            return None
        (chosen, names), *others = lists.items()
        if folder in self._root.parents:
            self.notes.append(f"Class ids are named by {chosen}, which lies outside the data.")
        ids = {name_key(name): index for index, name in names.items()}
        for file, other in others:
            if any(ids.get(name_key(name), index) != index for index, name in other.items()):
                raise UserError(f"{chosen} and {file} give a class different ids. Remove the wrong one.")
            if other != names:
                self.notes.append(f"{file} names the classes differently; {chosen.name} is used.")
        return names


def _yaml_names(file: Path) -> dict[int, str] | None:
    if file.suffix.lower() not in _YAML or b"names" not in file.read_bytes().replace(b"\0", b"").lower():
        return None
    names = {key.lower(): value for key, value in read_yaml(file).items()}.get("names")
    if isinstance(names, list):
        return dict(enumerate(map(str, names)))
    if isinstance(names, dict) and all(key.isdecimal() for key in names):
        return {int(key): str(name) for key, name in names.items()}
    return None


def _shape(line: str, names: dict[int, str] | None) -> Shape:
    fields = _BETWEEN_FIELDS.sub(" ", line).split() or [line]
    if len(fields) == 1:
        fields = fields[0].split(",")
    index, *values = map(number, fields)
    if not index.is_integer() or (names is not None and int(index) not in names):
        raise LabelError(f"class id {index:g} is not in the list of class names")
    if len(values) in (4, 5):  # the fifth is a confidence
        x, y, width, height = values[:4]
        corners = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    elif len(values) >= 6 and len(values) % 2 == 0:
        corners = enclosing(zip(values[::2], values[1::2], strict=True))
    else:
        raise LabelError("expected a class id, then a box of 4 numbers or a polygon")
    if max(values) > 1.5:
        raise LabelError("coordinates should be shares of the image from 0 to 1, not pixels")
    # With no list, the id stands as the name; it matches a class only if the plant maps it.
    return Shape(names[int(index)] if names else str(int(index)), corners)
