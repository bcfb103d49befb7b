"""Where a run stands. It is saved before plants learn that a step was counted."""

import secrets
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self

import numpy as np
import safetensors
from pydantic import BaseModel, Field, ValidationError

from fedinspect.errors import UserError
from fedinspect.federation.array_files import write_arrays
from fedinspect.federation.messages import full_copy, model_in
from fedinspect.files import replacing
from fedinspect.shared_models.release import Metrics, Origin
from fedinspect.shared_models.task import Arrays, SharedModel, Vector

_MEMORY = "strategy."


class Progress(BaseModel):
    format: Literal[1] = 1
    seed: int
    token: str = Field(default_factory=lambda: secrets.token_hex(8))
    """The name under which plants record the steps that they helped unmask."""
    origin: Origin
    position: int = 0
    """The next step of the task's plan."""
    finished: bool = False
    rounds: int = 0
    counted: dict[str, str] = {}
    """Each plant's last counted receipt."""
    losses: list[tuple[int, float]] = []
    scores: list[tuple[int, float, float]] = []
    """Round, seconds and score."""
    metrics: Metrics = Metrics(score=None)
    seconds: float = 0
    upload_bytes: int = 0
    download_bytes: int = 0


@dataclass
class Checkpoint:
    progress: Progress
    model: SharedModel
    carry: Vector = field(default_factory=lambda: np.empty(0, np.float32))
    """What rounding kept out of the last broadcast."""
    memory: Arrays = field(default_factory=dict)
    """The strategy's."""

    @classmethod
    def at_start(cls, seed: int, model: SharedModel, origin: Origin) -> Self:
        return cls(Progress(seed=seed, origin=origin), model)

    def save(self, file: Path) -> None:
        arrays = full_copy(self.model) | {"carry": self.carry}
        arrays |= {_MEMORY + name: np.asarray(array, order="C") for name, array in self.memory.items()}
        with replacing(file) as scratch:
            write_arrays(scratch, arrays, {"progress": self.progress.model_dump_json()})

    @classmethod
    def load(cls, file: Path) -> Self:
        try:
            with safetensors.safe_open(file, "numpy") as stored:
                progress = Progress.model_validate_json(stored.metadata()["progress"])
                arrays = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
        except (safetensors.SafetensorError, ValidationError, KeyError, TypeError) as error:
            raise UserError(f"The checkpoint {file} is damaged, or from a newer version.") from error
        memory = {name.removeprefix(_MEMORY): one for name, one in arrays.items() if name.startswith(_MEMORY)}
        return cls(progress, model_in(arrays), arrays["carry"], memory)
