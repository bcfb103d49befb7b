"""How the coordinator turns the plants' changes of the weights into the shared model's."""

import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fedinspect.errors import UserError
from fedinspect.shared_models.task import Arrays, Vector
from fedinspect.usecase import FEDADAM, FEDAVG, FEDPROX, STRATEGY_NAME, Training, UseCase

TEXTBOOK = "textbook"


class DivergedError(UserError):
    """These settings do not train, though others may."""


class Strategy:
    """FedAvg. A subclass needs only the plants' sum, so it works with masking.

    The number after its name, if one is given, is the constructor's one argument.
    """

    def step(self, change: Vector, memory: Arrays) -> Vector:
        """Return how far the shared weights move, given the plants' combined change.

        What must outlast a round goes into `memory`, which is saved with the checkpoint.
        """
        return change


@dataclass(frozen=True)
class Updates:
    """One round's, from the plants that trained. The arrays may be changed in place."""

    plants: Sequence[str]
    changes: NDArray[np.float32]
    """A row for each plant: its weights after training, less the shared ones."""
    weights: NDArray[np.float64]
    """How much FedAvg would count each plant. They add up to 1."""


class PlantwiseStrategy(Strategy, ABC):
    """A rule that looks at each plant's change, which masking would hide."""

    @abstractmethod
    def combine(self, updates: Updates, memory: Arrays) -> Vector:
        """Return what takes the place of the weighted mean."""


@dataclass(frozen=True)
class FedProx(Strategy):
    """Li et al. 2020. The plants add its term to their loss, and the coordinator averages."""

    mu: float


@dataclass(frozen=True)
class FedAdam(Strategy):
    """Reddi et al. 2021: Adam on the mean change, with no correction of its bias."""

    rate: float

    BETAS = (0.9, 0.99)
    TAU = 1e-3

    def step(self, change: Vector, memory: Arrays) -> Vector:
        first, second = self.BETAS
        memory["mean"] = first * memory.get("mean", np.float32(0)) + (1 - first) * change
        memory["square"] = second * memory.get("square", np.float32(self.TAU**2)) + (1 - second) * change**2
        return np.asarray(self.rate * memory["mean"] / (np.sqrt(memory["square"]) + self.TAU))


_BUILT_IN: dict[str, type[Strategy]] = {FEDAVG: Strategy, FEDPROX: FedProx, FEDADAM: FedAdam}
OUTSIDE_STRATEGIES: dict[str, type[Strategy]] = {}


def register_strategy(name: str, strategy: type[Strategy]) -> None:
    """Let this process train with a strategy of your own."""
    if name in (*_BUILT_IN, TEXTBOOK) or not re.fullmatch(STRATEGY_NAME, name):
        raise UserError(f"A strategy cannot be called '{name}'. Use a new name of a-z, 0-9 and '-'.")
    OUTSIDE_STRATEGIES[name] = strategy


def _class_of(training: Training) -> type[Strategy]:
    known = _BUILT_IN | OUTSIDE_STRATEGIES
    if training.strategy_name not in known:
        raise UserError(
            f"There is no strategy '{training.strategy_name}', but: {', '.join(known)}. "
            "Load one of your own with --plugin."
        )
    return known[training.strategy_name]


def strategy_of(usecase: UseCase) -> Strategy:
    kind, name = _class_of(usecase.training), usecase.training.strategy_name
    if issubclass(kind, PlantwiseStrategy) and usecase.masking:
        raise UserError(f"'{name}' needs each plant's update, which masking hides. Set 'masking: false'.")
    numbers = [] if (number := usecase.training.strategy_number) is None else [number]
    try:
        inspect.signature(kind).bind(*numbers)
    except TypeError as error:
        fault = "takes no number" if numbers else f"needs a number, as in {name}:0.1"
        raise UserError(f"The strategy '{name}' {fault}.") from error
    return kind(*numbers)


def with_strategy(usecase: UseCase, strategy: str | None, *, textbook: bool = False) -> UseCase:
    """Return the use case with another strategy. `textbook` names FedAvg with that switch.

    Unless the use case says otherwise, a rule that looks at each plant sees it unmasked and unquantised.
    """
    if strategy and strategy.strip().lower() == TEXTBOOK:
        strategy, textbook = FEDAVG, True
    if textbook:
        usecase = usecase.with_training(textbook=True, quantise=False)
    if strategy is not None:
        usecase = usecase.with_training(strategy=strategy)
        if issubclass(_class_of(usecase.training), PlantwiseStrategy):
            if "masking" not in usecase.model_fields_set:
                usecase = usecase.model_copy(update={"masking": False})
            if "quantise" not in usecase.training.model_fields_set:
                usecase = usecase.with_training(quantise=False)
    strategy_of(usecase)
    return usecase


def next_change(strategy: Strategy, mean: Vector, each: Updates | None, memory: Arrays) -> Vector:
    """Apply a strategy, and refuse a result that would spoil the model."""
    combined = strategy.combine(each, memory) if each and isinstance(strategy, PlantwiseStrategy) else mean
    change = np.ascontiguousarray(strategy.step(combined, memory), np.float32)
    if change.shape != mean.shape or not np.isfinite(change).all():
        raise DivergedError(
            f"{type(strategy).__name__} must return {len(mean)} finite numbers, one a weight."
        )
    return change
