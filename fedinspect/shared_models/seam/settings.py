"""The use case of a seam classifier."""

from typing import Literal, Self

from pydantic import Field

from fedinspect.usecase import Training, UseCase

CELL = 16
Model = Literal["full-length", "shrink", "scale"]


class SeamTraining(Training):
    rounds: int = Field(60, ge=1, le=10_000)


class SeamUseCase(UseCase):
    task: Literal["seam"]
    training: SeamTraining = SeamTraining()
    model: Model = "full-length"
    pretrained: bool = True
    height: int | None = Field(None, ge=32, le=1024, multiple_of=CELL)

    def _obstacle(self, earlier: Self) -> str | None:
        return None if earlier.model == self.model else f"its model is {earlier.model}"


USE_CASE = SeamUseCase
