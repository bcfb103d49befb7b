"""The contract between plants. Each task extends `UseCase` with its own settings."""

import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, get_args, get_origin

import yaml
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    field_validator,
    model_validator,
)

from fedinspect.errors import UserError, listing

MAX_YAML_BYTES = 256 * 1024
MAX_YAML_DEPTH = 20

FEDAVG, FEDPROX, FEDADAM = "fedavg", "fedprox", "fedadam"
_USUAL_NUMBERS = {FEDPROX: 0.01, FEDADAM: 0.003}
STRATEGY_NAME = "[a-z][a-z0-9-]{0,39}"
_STRATEGY = re.compile(rf"({STRATEGY_NAME})(?: *: *([0-9]*[.,]?[0-9]+(?:e[-+]?[0-9][0-9]?)?))?")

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
    # Stored only where they are set, since their absence will never mean anything else.
    strategy: str = Field(FEDAVG, max_length=64, exclude_if=lambda strategy: strategy == FEDAVG)
    """A name, and after a colon its one number."""
    textbook: bool = Field(False, exclude_if=lambda textbook: not textbook)
    """No quantising, no freezing and no class weights."""

    @field_validator("strategy")
    @classmethod
    def _name_and_number(cls, strategy: str) -> str:
        if not (parts := _STRATEGY.fullmatch(strategy.strip().lower())):
            raise ValueError("give a name, or a name and a number, such as fedprox:0.01")
        name, number = parts[1], float(_with_point(parts[2])) if parts[2] else _USUAL_NUMBERS.get(parts[1])
        if name == FEDAVG and number is not None:
            raise ValueError("fedavg takes no number")
        if name in _USUAL_NUMBERS and not number:
            raise ValueError(f"{name}'s number must be above 0")
        return name if number is None else f"{name}:{number:.12g}"

    @model_validator(mode="after")
    def _textbook_is_unquantised(self) -> Self:
        if self.textbook and self.quantise:
            if "quantise" in self.model_fields_set:
                raise ValueError("textbook does not quantise; leave out 'quantise'")
            vars(self)["quantise"] = False
        return self

    @property
    def strategy_name(self) -> str:
        return self.strategy.partition(":")[0]

    @property
    def strategy_number(self) -> float | None:
        number = self.strategy.partition(":")[2]
        return float(number) if number else None

    @property
    def proximal_weight(self) -> float | None:
        """FedProx's mu."""
        return self.strategy_number if self.strategy_name == FEDPROX else None

    def is_reached(self, score: float | None) -> bool:
        return self.target is not None and (score or 0) >= self.target


class UseCase(Settings):
    noun: ClassVar[Literal["images", "rows"]] = "images"
    """What the task learns from."""
    trains_at_plants: ClassVar[bool] = True
    """False if plants only send gradients, which leaves a strategy nothing to work on."""

    format: Literal[1] = 1
    id: Name
    task: str
    description: str = Field("", max_length=2000)
    masking: bool = True
    training: Training = Training()

    @model_validator(mode="after")
    def _strategy_has_an_effect(self) -> Self:
        if not self.trains_at_plants and (self.training.strategy != FEDAVG or self.training.textbook):
            raise ValueError(
                f"the {self.task} task adds the plants' gradients, which gives the pooled model; "
                "it takes no strategy and no textbook"
            )
        return self

    def document(self) -> dict[str, Any]:
        """Return the form that is stored and sent: with every default, since defaults may change."""
        return self.model_dump(mode="json")

    def with_training(self, **changes: object) -> Self:
        stated = self.model_dump(exclude_unset=True)
        try:
            return self.model_validate(stated | {"training": stated.get("training", {}) | changes})
        except ValidationError as error:
            raise explain(error, "The use case") from error

    def obstacle_to_continuing(self, earlier: "UseCase") -> str | None:
        """Return why a model of the earlier use case cannot be trained on under this one."""
        return self._obstacle(earlier) if isinstance(earlier, type(self)) else "it is for another task"

    def _obstacle(self, earlier: Self) -> str | None:
        return None if earlier.document() == self.document() else "the use case has changed"


def name_key(name: str) -> str:
    """Return the form in which names are compared: `Rolled-in Scale` is `rolled_in_scale`."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFC", name).strip().casefold())


def as_name(text: str) -> str:
    """Return a valid `Name` that resembles the text."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower()
    return re.sub(r"[^a-z0-9_]+", "-", plain).strip("-_")[:63] or "unnamed"


class _TextLoader(yaml.BaseLoader):
    """Leaves every value as text, so that classes named `no` or `010` stay what they are."""

    _depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            raise yaml.YAMLError("aliases (*name) are not supported")
        if self._depth == MAX_YAML_DEPTH:
            raise yaml.YAMLError(f"it is nested deeper than the limit of {MAX_YAML_DEPTH} levels")
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node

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
    text = path.read_bytes()
    try:
        content = yaml.load(text, _TextLoader)  # noqa: S506 - builds only text
    except yaml.reader.ReaderError as error:
        raise UserError(
            f"{path} is not UTF-8 text, at position {error.position}. Save it as UTF-8."
        ) from error
    except yaml.YAMLError as error:
        cause = " ".join(str(error).replace('in "<byte string>", ', "").split())
        hint = "\nUse plain spaces, not tabs or no-break spaces." if re.search(rb"\t|\xc2\xa0", text) else ""
        raise UserError(f"{path} is not valid YAML: {cause}{hint}") from error
    if not isinstance(content, dict):
        raise UserError(f"{path} should hold lines of the form 'key: value'.")
    return content


def as_meant(content: dict[str, Any], schema: type[BaseModel], source: object) -> dict[str, Any]:
    """Return typed settings in the schema's spelling.

    Keys and choices may be in any letter case, a number may have a decimal comma, and a setting
    with no value takes its default.
    """
    meant: dict[str, Any] = {}
    for key, value in content.items():
        name = name_key(key) if name_key(key) in schema.model_fields else key
        if name in meant:
            raise UserError(f"{source} gives '{name}' twice.")
        if not (field := schema.model_fields.get(name)):
            meant[name] = value
        elif value not in ("", "~", "null", "Null", "NULL") or (value and field.is_required()):
            try:
                meant[name] = _value_as_meant(value, list(_kinds(field.annotation)), source)
            except ValueError as error:
                raise UserError(f"{source} needs correcting:\n  {name}: {error}") from error
    return meant


def _kinds(annotation: Any) -> Iterator[Any]:
    """Yield the types and the choices that an annotation names, however deep."""
    yield annotation
    for argument in get_args(annotation):
        yield from _kinds(argument)


def _value_as_meant(value: Any, kinds: list[Any], source: object) -> Any:
    if isinstance(value, dict):
        model = next((kind for kind in kinds if isinstance(kind, type) and issubclass(kind, BaseModel)), None)
        if model and get_origin(kinds[0]) is not dict:
            return as_meant(value, model, source)
        return {
            key: _value_as_meant(item, [model] if model else kinds, source) for key, item in value.items()
        }
    if not isinstance(value, str):
        return value
    if int in kinds and re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", value):
        raise ValueError(f"write {value} with no separator")
    if float in kinds:
        return _with_point(value)
    return value.lower() if value.lower() in kinds else value


def _with_point(number: str) -> str:
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", number):
        raise ValueError(f"{number} could be {number.replace(',', '')} or {number.replace(',', '.')}")
    return number.replace(",", ".")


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
