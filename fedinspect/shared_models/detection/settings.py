"""The use case of a detector."""

import re
from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from fedinspect.shared_models.backbones import BACKBONES
from fedinspect.usecase import ClassName, SquareIfOneSide, UseCase, name_key

Role = Literal["defect", "required", "neutral"]
STRIDE = 32
MAX_SIDE = 4096
Side = Annotated[int, Field(ge=64, le=MAX_SIDE, multiple_of=STRIDE)]

YOLOS = tuple(f"{family}{scale}" for family in ("yolov5", "yolov8", "yolo11", "yolo26") for scale in "nsmlx")

_SIDES = re.compile(
    r"left|(?<!b)right|(?<!b)link|recht|gauche|droit|izquierd|derech|sinistr|destr|左|右"
    r"|(^|_)([lr](hs?)?|li|re|[fr][lr])(_|$)"
)
_WORD_BREAK = re.compile(r"[\W\d]+|(?<=[a-z])(?=[A-Z])")
_LEVELS = re.compile(r"top|bottom|upper|lower|oben|unten|upside|上|下|(^|_)(up|down)(_|$)")


class DetectionUseCase(UseCase):
    task: Literal["detection"]
    classes: dict[ClassName, Role] = Field(min_length=1, max_length=1000)
    network: str = "mobilenetv3-large"
    pretrained: bool = True
    image_size: Annotated[tuple[Side, Side] | None, SquareIfOneSide] = None
    mirror: Literal["none", "horizontal", "both"] | None = None
    pseudo_labels: bool = False
    """Also learn from a plant's unlabelled images, as a mean teacher labels them."""
    pseudo_threshold: float = Field(0.7, gt=0, lt=1)
    pseudo_weight: float = Field(2, gt=0, le=100)

    @field_validator("classes", mode="before")
    @classmethod
    def _distinct_names(cls, classes: Any) -> Any:
        """A plain list names defects."""
        if not isinstance(classes, list | dict):
            raise ValueError("give a list of defects, or 'name: role' for each class")
        keys = Counter(name_key(str(name)) for name in classes)
        if repeated := {key for key, count in keys.items() if count > 1}:
            raise ValueError(f"named more than once: {', '.join(sorted(repeated))}")
        if isinstance(classes, list):
            return {str(name): "defect" for name in classes}
        return {name: str(role).lower() for name, role in classes.items()}

    @field_validator("network")
    @classmethod
    def _listed_network(cls, network: str) -> str:
        if network.lower() not in (*BACKBONES, *YOLOS):
            raise ValueError(f"choose one of {', '.join((*BACKBONES, *YOLOS))}")
        return network.lower()

    @model_validator(mode="after")
    def _teachable(self) -> Self:
        if self.pseudo_labels and self.training.textbook:
            raise ValueError(
                "pseudo_labels need frozen BatchNorm, which training.textbook turns off; drop one"
            )
        return self

    def _obstacle(self, earlier: Self) -> str | None:
        if earlier.network != self.network:
            return f"its network is {earlier.network}"
        old, new = ([*map(name_key, usecase.classes)] for usecase in (earlier, self))
        return None if new[: len(old)] == old else "classes may only be appended"

    def flips(self) -> tuple[bool, bool]:
        """Return whether training mirrors sideways and upside down. Either swaps left and right."""
        mirror = self.mirror
        if mirror is None:
            keys = [name_key(_WORD_BREAK.sub("_", name)) for name in self.classes]
            only_defects = set(self.classes.values()) == {"defect"}
            if any(map(_SIDES.search, keys)):
                mirror = "none"
            else:
                mirror = "both" if only_defects and not any(map(_LEVELS.search, keys)) else "horizontal"
        return mirror != "none", mirror == "both"


USE_CASE = DetectionUseCase
