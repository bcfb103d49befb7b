"""What a catalog offers: the gist of a Federation submodel."""

from collections.abc import Iterable
from typing import Self

from pydantic import AliasPath, AwareDatetime, BaseModel, ConfigDict, Field

from fedinspect.aas.names import FEDERATION, SUBMODELS, Json, meaning_of
from fedinspect.aas.views import value_only
from fedinspect.usecase import Name, name_key


class Offer(BaseModel):
    """The catalog's own word. Only the signed manifest, which an install checks, is the publisher's."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, validate_by_name=True)

    release: str = Field(validation_alias="Release")
    usecase: Name = Field(validation_alias="UseCaseId")
    task: str = Field(validation_alias="Task")
    version: int = Field(validation_alias="Version")
    created: AwareDatetime = Field(validation_alias="Created")
    description: str = Field("", validation_alias="Description")
    classes: tuple[str, ...] = Field((), validation_alias="Classes")
    features: tuple[str, ...] = Field((), validation_alias="Features")
    metric: str = Field("", validation_alias="Metric")
    score: float | None = Field(None, validation_alias="Score")
    plants: int = Field(validation_alias="Plants")
    licence: str = Field("", validation_alias="Licence")
    weights_sha256: str = Field(validation_alias="WeightsSha256")
    publisher: str | None = Field(None, validation_alias=AliasPath("Publisher", "Fingerprint"))
    settings: str = Field(validation_alias="UseCase", repr=False)
    """The whole use case, as JSON."""
    submodel: str

    @classmethod
    def of(cls, federation: Json) -> Self:
        return cls.model_validate(value_only(federation) | {"submodel": federation["id"]})

    def matches(self, task: str | None, classes: Iterable[str]) -> bool:
        """Tell whether it is for the task, and knows all the classes or features."""
        wanted = set(map(name_key, classes))
        return task in (None, self.task) and (
            not wanted or wanted <= set(map(name_key, (*self.classes, *self.features)))
        )


def federation_in(environment: Json) -> Json:
    (federation,) = (found for found in environment[SUBMODELS] if meaning_of(found) == FEDERATION)
    return dict(federation)


def newest_first(offers: Iterable[Offer]) -> list[Offer]:
    """Order by use case, and each one's releases from the newest."""
    by_age = sorted(offers, key=lambda offer: (offer.version, offer.created), reverse=True)
    return sorted(by_age, key=lambda offer: offer.usecase)


def newest(offers: Iterable[Offer]) -> list[Offer]:
    """Keep each publisher's newest release of each use case."""
    kept: dict[tuple[str, str | None], Offer] = {}
    for offer in newest_first(offers):
        kept.setdefault((offer.usecase, offer.publisher), offer)
    return list(kept.values())
