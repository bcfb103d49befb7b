"""What a simulation found."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from fedinspect.server.training.checkpoint import Progress
from fedinspect.shared_models.inspection import Evaluation
from fedinspect.shared_models.release import Release
from fedinspect.simulation.conditions import Attendance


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
    model_sha256: str
    """Of the federated model's weights, statistics and thresholds."""
    curve: list[tuple[int, float]]
    """The round, and the score on the plants' held-out data."""
    simulated_time: float | None = None
    """This and the next two are set where conditions were simulated."""
    slow_plants: list[str] | None = None
    attendance: list[Attendance] | None = None
    folder: Path = Field(exclude=True)

    def to_bytes(self) -> bytes:
        unused = {name for name, field in Results.model_fields.items() if field.default is None}
        unused -= self.model_fields_set
        return self.model_dump_json(indent=2, exclude=unused).encode() + b"\n"
