"""Other makers' models, as far as IDTA's AI Model Nameplate and AI Dataset describe them."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict

from fedinspect.aas.names import IDTA, Json, meaning_of
from fedinspect.aas.views import Node
from fedinspect.usecase import name_key

NAMEPLATE = f"{IDTA}/SubmodelTemplate/AIModelNameplate/1/0"
DATASET = f"{IDTA}/SubmodelTemplate/AIDataset/1/0"

_PRODUCT = "0112/2///61987#ABN590#002"
_DATASET_LINK = f"{IDTA}/AIModelNameplate/AIDataset/DatasetReference/1/0"
_CLASS_NAME = f"{IDTA}/AIDataset/labeled/Classification/Labels/Label/ClassName/1/0"


def _values(submodel: Json, meaning: str) -> list[Any]:
    """One of the templates' semantic ids ends in a space."""
    elements = (node.content for node in Node.root(submodel).walk())
    return [e["value"] for e in elements if (meaning_of(e) or "").strip() == meaning and e.get("value")]


class OtherModel(BaseModel):
    """The templates hold neither a task nor signed weights, so it can be found, but not installed."""

    model_config = ConfigDict(frozen=True)

    product: str
    classes: tuple[str, ...]
    submodel: str

    @classmethod
    def of(cls, nameplate: Json, datasets: Mapping[str, Json]) -> Self:
        linked = (datasets.get(link["keys"][0]["value"]) for link in _values(nameplate, _DATASET_LINK))
        classes = [name for dataset in linked if dataset for name in _values(dataset, _CLASS_NAME)]
        product = next(iter(_values(nameplate, _PRODUCT)), nameplate["id"])
        return cls.model_validate({"product": product, "classes": classes, "submodel": nameplate["id"]})

    def matches(self, task: str | None, classes: Iterable[str]) -> bool:
        return not task and set(map(name_key, classes)) <= set(map(name_key, self.classes))
