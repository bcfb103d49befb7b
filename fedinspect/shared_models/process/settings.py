"""The use case of a model that predicts quality from production parameters."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from fedinspect.usecase import ClassName, Training, UseCase, name_key

MAX_FEATURES = 1000

Kind = Literal["number", "category"]
Heading = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=200, pattern=r"^[^\x00-\x1f\x7f]+$"),
]


class ProcessTraining(Training):
    rounds: int = Field(100, ge=1, le=10_000)
    learning_rate: float = Field(0.05, gt=0, le=1)
    batch_size: None = None
    quantise: bool = False


class ProcessUseCase(UseCase):
    noun: ClassVar[Literal["images", "rows"]] = "rows"
    trains_at_plants: ClassVar[bool] = False

    task: Literal["process"]
    training: ProcessTraining = ProcessTraining()
    model: Literal["neural", "linear"] = "neural"
    result: Heading
    results: dict[ClassName, Literal["ok", "nok", ""]] = Field(default_factory=dict, max_length=100)
    """What the result column's own words and numbers mean."""
    features: dict[Heading, Kind] = Field(min_length=1, max_length=MAX_FEATURES)

    @model_validator(mode="after")
    def _columns_differ(self) -> Self:
        if name_key(self.result) in map(name_key, self.features):
            raise ValueError(f"the result '{self.result}' cannot also be a feature")
        return self

    def _obstacle(self, earlier: Self) -> str | None:
        same = (earlier.model, list(earlier.features.items())) == (self.model, list(self.features.items()))
        return None if same else "its model or its features are others"


USE_CASE = ProcessUseCase
