"""The contract between plants. Each task extends `UseCase` with its own settings."""

import re
import unicodedata
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, ValidationError

from fedinspect.errors import UserError, listing

MAX_YAML_BYTES = 256 * 1024

NAME_PATTERN = r"^[a-z0-9][a-z0-9_-]{0,62}$"
Name = Annotated[str, StringConstraints(pattern=NAME_PATTERN)]
"""The id of a use case or a plant: safe in a path, a URL and a metric label."""

ClassName = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=100, pattern=r"^[^\x00-\x1f\x7f]+$"),
]


SquareIfOneSide = BeforeValidator(lambda size: (size, size) if isinstance(size, str | int) else size)


class Settings(BaseModel):
    """Immutable, and a key that it does not know is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Training(Settings):
    rounds: int = Field(100, ge=1, le=10_000)
    passes: float | None = Field(None, gt=0, le=10_000)
    batch_size: int | None = Field(None, ge=2, le=1024)
    learning_rate: float = Field(2e-3, gt=0, le=1)
    target: float | None = Field(None, gt=0, le=1)
    quantise: bool = True
    validation_share: float = Field(0.15, ge=0.01, le=0.5)

    def is_reached(self, score: float | None) -> bool:
        return self.target is not None and (score or 0) >= self.target


class UseCase(Settings):
    format: Literal[1] = 1
    id: Name
    task: str
    description: str = Field("", max_length=2000)
    masking: bool = True
    training: Training = Training()

    def document(self) -> dict[str, Any]:
        """Return the form that is stored and sent: with every default, since defaults may change."""
        return self.model_dump(mode="json")

    def with_training(self, **changes: object) -> Self:
        return self.model_copy(update={"training": self.training.model_copy(update=changes)})

    def obstacle_to_continuing(self, earlier: "UseCase") -> str | None:
        """Return why a model of the earlier use case cannot be trained on under this one."""
        return None if earlier == self else "the use case has changed"


def name_key(name: str) -> str:
    """Return the form in which names are compared: `Rolled-in Scale` is `rolled_in_scale`."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFC", name).strip().casefold())


def as_name(text: str) -> str:
    """Return a valid `Name` that resembles the text."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower()
    return re.sub(r"[^a-z0-9_]+", "-", plain).strip("-_")[:63] or "unnamed"


class _TextLoader(yaml.BaseLoader):
    """Leaves every value as text, so that classes named `no` or `010` stay what they are."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            raise yaml.YAMLError("aliases (*name) are not supported")
        return super().compose_node(parent, index)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.YAMLError(f"line {key.start_mark.line + 1} repeats '{key.value}'")
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> dict[str, Any]:
    """Return a YAML file's top-level mapping, with all values as text."""
    if path.stat().st_size > MAX_YAML_BYTES:
        raise UserError(f"{path} is larger than the limit of {MAX_YAML_BYTES // 1024} KB.")
    try:
        content = yaml.load(path.read_bytes(), _TextLoader)  # noqa: S506 - builds only text
    except (yaml.YAMLError, RecursionError) as error:
        cause = " ".join(str(error).replace('in "<byte string>", ', "").split())
        raise UserError(f"{path} is not valid UTF-8 YAML: {cause}") from error
    if not isinstance(content, dict):
        raise UserError(f"{path} should hold lines of the form 'key: value'.")
    return content


def explain(error: ValidationError, source: object) -> UserError:
    """Return the faults of a settings file as one message."""
    plainer = {
        "Extra inputs are not permitted": "no such setting",
        f"String should match pattern '{NAME_PATTERN}'": "use up to 63 of a-z, 0-9, '-' and '_'",
    }
    faults = [
        f"{'.'.join(map(str, fault['loc'])) or 'file'}: "
        + plainer.get(fault["msg"], fault["msg"].removeprefix("Value error, "))
        for fault in error.errors()
    ]
    return UserError(f"{source} needs correcting:\n{listing(faults)}")
