"""Short ways to make submodel elements. One with nothing to say is None, and is left out."""

import re
from collections.abc import Iterable
from datetime import date, datetime
from typing import Any

from basyx.aas import model
from basyx.aas.model import datatypes

from fedinspect.aas.names import FILES, media_type, submodel_id

Element = model.SubmodelElement | None

_LONGEST_TEXT = 1023
_NOT_IN_XML = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
_TYPES: dict[type, Any] = {
    str: datatypes.String,
    bool: datatypes.Boolean,
    int: datatypes.Integer,
    float: datatypes.Double,
    datetime: datatypes.DateTime,
    date: datatypes.Date,
    datatypes.AnyURI: datatypes.AnyURI,
}


def plain(text: str) -> str:
    return _NOT_IN_XML.sub("\ufffd", text)


def external(meaning: str) -> model.ExternalReference:
    return model.ExternalReference((model.Key(model.KeyTypes.GLOBAL_REFERENCE, meaning),))


def pointing_to(release: str, submodel: str, *collections: str) -> model.ModelReference[Any]:
    keys = (
        model.Key(model.KeyTypes.SUBMODEL, submodel_id(release, submodel)),
        *(model.Key(model.KeyTypes.SUBMODEL_ELEMENT_COLLECTION, name) for name in collections),
    )
    return model.ModelReference(keys, model.SubmodelElementCollection if collections else model.Submodel)


def numbered(name: str, index: int) -> str:
    """Return the idShort of one of several elements that share a semantic id."""
    return f"{name}{index + 1:02}"


def value(name: str | None, meaning: str | None, content: str | float | date | None) -> Element:
    if content is None or content == "":
        return None
    kind = _TYPES[type(content)]
    shown: Any = plain(content) if type(content) is str else content
    return model.Property(name, kind, shown, semantic_id=external(meaning) if meaning else None)


def prose(name: str, meaning: str, text: str) -> Element:
    text = plain(text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 1] + "…")
    return model.MultiLanguageProperty(
        name, model.MultiLanguageTextType({"en": text}), semantic_id=external(meaning)
    )


def attachment(name: str, meaning: str, file: str) -> Element:
    return model.File(name, media_type(file), FILES + file, semantic_id=external(meaning))


def link(name: str | None, meaning: str | None, target: model.Reference) -> Element:
    return model.ReferenceElement(name, target, semantic_id=external(meaning) if meaning else None)


def _present(elements: Iterable[Element]) -> list[model.SubmodelElement]:
    return [element for element in elements if element is not None]


def group(name: str | None, meaning: str, *children: Element) -> Element:
    if not (present := _present(children)):
        return None
    return model.SubmodelElementCollection(name, present, semantic_id=external(meaning))


def sequence(name: str, meaning: str, items: Iterable[Element]) -> Element:
    """The items are of one type, and have no names."""
    if not (present := _present(items)):
        return None
    return model.SubmodelElementList(
        name,
        type(present[0]),
        present,
        value_type_list_element=getattr(present[0], "value_type", None),
        semantic_id=external(meaning),
    )


def submodel(release: str, name: str, meaning: str, *children: Element) -> model.Submodel:
    return model.Submodel(
        submodel_id(release, name), _present(children), id_short=name, semantic_id=external(meaning)
    )
