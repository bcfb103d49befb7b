"""What a simulation found."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from fedinspect.server.checkpoint import Progress
from fedinspect.shared_models.inspection import Evaluation
from fedinspect.shared_models.release import Release


@dataclass(frozen=True)
class ScoredModel:
    title: str
    release: Release
    progress: Progress
    overall: Evaluation
    by_data: dict[str, float | None]

    @property
    def score(self) -> float | None:
        return self.overall.headline


class Results(BaseModel):
    """The content of `results.json`."""

    format: Literal[1] = 1
    metric: str
    scored_on: Literal["test", "validation"]
    federated: float | None
    pooled: float | None = None
    alone: dict[str, float | None] | None = None
    seconds: float
    rounds: int
    plants: int
    parameters: int
    masked: bool
    upload_bytes: int
    download_bytes: int
    seed: int
    folder: Path = Field(exclude=True)
