"""A release: an immutable folder whose manifest lists its parts by hash."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StringConstraints, ValidationError

from fedinspect.errors import NewerFormatError, UserError
from fedinspect.files import new_folder, write_file
from fedinspect.usecase import Settings, explain

MANIFEST = "manifest.json"
SIGNATURE = "manifest.sig"
SIGNING_KEY = "manifest.key"
WEIGHTS = "weights.safetensors"
GRAPH = "model.onnx"
MODEL_CARD = "model-card.md"
MAX_PART_BYTES = 1 << 30

PartName = Annotated[str, StringConstraints(pattern=r"^[a-z0-9-]{1,40}\.(safetensors|onnx|json|md)$")]
Sha256 = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]


class Metrics(Settings):
    """Scores on the plants' validation data together. Holds no counts of classes."""

    score: float | None
    """The task's headline metric; None when nothing was held out."""
    by_class: dict[str, dict[str, float]] = Field(default_factory=dict)
    """Each class's entry starts with the headline metric."""
    unscored: list[str] = Field(default_factory=list)
    """Classes that nothing held out shows."""

    @property
    def caveat(self) -> str:
        names = ", ".join(self.unscored)
        return names and f"Nothing that was held out shows {names}: the model may never find them."


class Origin(Settings):
    """The weights that training started from."""

    weights: str
    licence: str


RANDOM = Origin(weights="random weights", licence="none")


class Part(Settings):
    sha256: Sha256
    size: int = Field(ge=0, le=MAX_PART_BYTES)

    @classmethod
    def of(cls, content: bytes) -> Self:
        return cls(sha256=hashlib.sha256(content).hexdigest(), size=len(content))


class Manifest(Settings):
    format: Literal[1] = 1
    usecase: dict[str, Any]
    version: int = Field(ge=1)
    parent: str | None
    created: str
    software: str
    code_licence: str
    origin: Origin
    rounds: int
    plants: int
    parameters: int
    metric: str
    metrics: Metrics
    inference: dict[str, Any]
    parts: dict[PartName, Part] = Field(max_length=32)

    @property
    def name(self) -> str:
        """Such as `steel-v3-1f0c9a2e`; the end tells apart releases of separate runs."""
        hashes = "".join(part.sha256 for name, part in self.parts.items() if name != MODEL_CARD)
        return f"{self.usecase['id']}-v{self.version}-{hashlib.sha256(hashes.encode()).hexdigest()[:8]}"

    def to_bytes(self) -> bytes:
        return self.model_dump_json(indent=2).encode() + b"\n"

    @classmethod
    def from_bytes(cls, content: bytes, source: object) -> Self:
        try:
            fields = json.loads(content)
            if fields["format"] != 1:
                raise NewerFormatError(source)
            return cls.model_validate(fields)
        except ValidationError as error:
            raise explain(error, source) from error
        except (ValueError, TypeError, KeyError, RecursionError) as error:
            raise UserError(f"{source} is damaged. Copy the release again.") from error


@dataclass(frozen=True)
class Release:
    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, folder: Path) -> Self:
        """Open a release, or the one inside the output folder of a simulation."""
        for candidate in (folder, folder / "release"):
            if (file := candidate / MANIFEST).is_file():
                return cls(candidate, Manifest.from_bytes(file.read_bytes(), file))
        raise UserError(f"{folder} is not a release: it has no {MANIFEST}.")

    @classmethod
    def write(cls, folder: Path, manifest: Manifest, files: Mapping[str, bytes]) -> Self:
        """Create the folder whole or not at all."""
        with new_folder(folder) as scratch:
            for name, content in {MANIFEST: manifest.to_bytes(), **files}.items():
                write_file(scratch / name, content)
        return cls(folder, manifest)

    @cached_property
    def name(self) -> str:
        return self.manifest.name

    def part(self, name: str) -> bytes:
        """Return a part, checked against the manifest."""
        file = self.folder / name
        content = file.read_bytes() if file.is_file() and file.stat().st_size <= MAX_PART_BYTES else b""
        if Part.of(content) != self.manifest.parts.get(name):
            raise UserError(f"{file} is missing or was changed. Copy the release again.")
        return content
