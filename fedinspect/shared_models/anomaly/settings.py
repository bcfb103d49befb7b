"""The use case of an anomaly detector."""

from typing import Annotated, Literal, Self

from pydantic import Field

from fedinspect.shared_models.release import Sha256
from fedinspect.usecase import SquareIfOneSide, Training, UseCase

CELL = 16
REDUCTIONS = (1, 2, 4)
"""The feature model looks at a region at its working size, at half of it and at a quarter."""
Side = Annotated[int, Field(ge=32, le=1024, multiple_of=CELL)]


class AnomalyTraining(Training):
    rounds: int = Field(20, ge=1, le=10_000)
    target: None = None


class AnomalyUseCase(UseCase):
    task: Literal["anomaly"]
    training: AnomalyTraining = AnomalyTraining()
    model: Literal["features", "pixels"] = "features"
    image_size: Annotated[tuple[Side, Side] | None, SquareIfOneSide] = None
    components: int = Field(512, ge=1, le=1024)
    false_reject_rate: float = Field(0.05, gt=0, le=0.5)
    detector: Sha256 | None = None
    regions: int = Field(1, ge=1, le=100)

    def _obstacle(self, earlier: Self) -> str | None:
        same = (earlier.model, earlier.detector) == (self.model, self.detector)
        return None if same else "its model or its detector is another"


USE_CASE = AnomalyUseCase
