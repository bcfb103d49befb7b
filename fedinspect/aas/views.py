"""The forms in which the AAS API shows a submodel or an element, for the element types of our shells."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from fedinspect.aas.names import Json

_CHILDREN = {
    "Submodel": "submodelElements",
    "SubmodelElementCollection": "value",
    "SubmodelElementList": "value",
}
_NUMBERS = {"xs:integer": int, "xs:double": float}
_STEP = re.compile(r"\[(\d{1,9})\]|(?:^|\.)([^.\[\]]+)")


def value_only(element: Json) -> Any:
    kind, content = element["modelType"], element.get("value")
    if kind == "Property":
        return _NUMBERS.get(element["valueType"], str)(content) if content is not None else None
    if kind == "SubmodelElementList":
        return [value_only(item) for item in content or ()]
    if kind in _CHILDREN:
        return {child["idShort"]: value_only(child) for child in element.get(_CHILDREN[kind], ())}
    if kind == "MultiLanguageProperty":
        return [{text["language"]: text["text"]} for text in content or ()]
    if kind == "File":
        return {"contentType": element.get("contentType"), "value": content}
    return content


def _without(element: Json, *keys: str | None) -> Json:
    return {key: content for key, content in element.items() if key not in keys}


@dataclass(frozen=True)
class Node:
    """A shell, a submodel or an element, and the way to it."""

    content: Json
    keys: tuple[Json, ...]
    path: str = ""

    @classmethod
    def root(cls, identifiable: Json) -> Self:
        return cls(identifiable, ({"type": identifiable["modelType"], "value": identifiable["id"]},))

    @property
    def kind(self) -> str:
        return str(self.content["modelType"])

    @property
    def can_have_children(self) -> bool:
        return self.kind in _CHILDREN

    def children(self) -> list["Node"]:
        found = []
        for index, child in enumerate(self.content.get(_CHILDREN.get(self.kind, ""), ())):
            if self.kind == "SubmodelElementList":
                name, path = str(index), f"{self.path}[{index}]"
            else:
                name, path = child["idShort"], f"{self.path}.{child['idShort']}".lstrip(".")
            found.append(Node(child, (*self.keys, {"type": child["modelType"], "value": name}), path))
        return found

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children():
            yield from child.walk()

    def find(self, path: str) -> "Node | None":
        """Follow an idShortPath, such as `MetricsByClass[2].Value`."""
        node: Node | None = self
        for step in _STEP.finditer(path):
            wanted = path[: step.end()]
            node = node and next((child for child in node.children() if child.path == wanted), None)
        return node if node and node.path == path else None

    def normal(self, *, deep: bool = True) -> Json:
        """Unless deep, its children come without theirs."""
        if deep or not (children := self.children()):
            return self.content
        shallow = [_without(child.content, _CHILDREN.get(child.kind)) for child in children]
        return self.content | {_CHILDREN[self.kind]: shallow}

    def metadata(self) -> Json:
        return _without(self.content, "submodelElements", "value", "contentType")

    def value(self, *, deep: bool = True) -> Any:
        """An element comes under its name, as version 3.0 of the API has it."""
        content = value_only(self.normal(deep=deep))
        return {self.keys[-1]["value"]: content} if self.path else content

    def reference(self) -> Json:
        return {"type": "ModelReference", "keys": list(self.keys)}

    def paths(self, *, deep: bool = True) -> Iterator[str]:
        return (node.path for node in (self.walk() if deep else (self, *self.children())) if node.path)
