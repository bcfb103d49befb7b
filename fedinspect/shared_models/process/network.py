"""Logistic regression, with a hidden layer beside it if the model is neural. Small enough for NumPy alone."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from fedinspect.shared_models.grading import chance_of
from fedinspect.shared_models.task import Arrays, Vector

HIDDEN = 64

Inputs = NDArray[np.float32]


class Network:
    """Knows the shapes. Weights come as one vector, or as named views of it."""

    def __init__(self, inputs: int, *, neural: bool) -> None:
        self.shapes: dict[str, tuple[int, ...]] = {"bias": (1,), "direct": (inputs,)}
        if neural:
            self.shapes |= {"hidden": (inputs, HIDDEN), "hidden_bias": (HIDDEN,), "out": (HIDDEN,)}
        self.size = sum(map(math.prod, self.shapes.values()))

    def named(self, vector: Vector) -> Arrays:
        parts = np.split(vector, np.cumsum([math.prod(shape) for shape in self.shapes.values()])[:-1])
        return {
            name: part.reshape(shape) for (name, shape), part in zip(self.shapes.items(), parts, strict=True)
        }

    def vector(self, weights: Mapping[str, NDArray[np.floating]]) -> Vector:
        return np.concatenate([weights[name].ravel() for name in self.shapes], dtype=np.float32)

    def at_random(self, seed: int) -> Vector:
        vector, random = np.zeros(self.size, np.float32), np.random.default_rng(seed)
        if "out" in (weights := self.named(vector)):
            for name, fan_in in (("hidden", len(weights["direct"])), ("hidden_bias", 4), ("out", HIDDEN)):
                weights[name][:] = random.uniform(-1, 1, weights[name].shape) / fan_in**0.5
        return vector


def _hidden(weights: Arrays, inputs: Inputs) -> Inputs:
    return np.asarray(np.maximum(inputs @ weights["hidden"] + weights["hidden_bias"], 0))


def logits_of(weights: Arrays, inputs: Inputs) -> NDArray[np.float64]:
    logits = inputs @ weights["direct"] + weights["bias"]
    return np.asarray(
        logits + _hidden(weights, inputs) @ weights["out"] if "out" in weights else logits, float
    )


def pushes(weights: Arrays, inputs: Inputs) -> Inputs:
    """Return how much each input raises the logit, against an average part."""
    slopes = weights["direct"]
    if "out" in weights:
        slopes = slopes + ((_hidden(weights, inputs) > 0) * weights["out"]) @ weights["hidden"].T
    return np.asarray(slopes * inputs)


def loss_and_gradient(
    weights: Arrays, inputs: Inputs, defective: NDArray[np.bool_], *, shift: float, prior: float
) -> tuple[float, Arrays]:
    """Return the mean cross-entropy of the shifted logits, plus `prior` times a penalty on the weights.

    The penalty is the length of each input's weights, which switches off signals that tell nothing.
    """
    logits = logits_of(weights, inputs) + shift
    errors = ((chance_of(logits) - defective) / len(inputs)).astype(np.float32)
    loss = float((np.logaddexp(0, logits) - logits * defective).mean())
    squares = weights["direct"] ** 2 + ((weights["hidden"] ** 2).sum(axis=1) if "out" in weights else 0)
    lengths = np.sqrt(squares + 1e-4)
    gradient = {
        "bias": errors.sum(keepdims=True),
        "direct": errors @ inputs + prior * weights["direct"] / lengths,
    }
    if "out" in weights:
        hidden, out = _hidden(weights, inputs), weights["out"]
        back = errors[:, None] * out * (hidden > 0)
        gradient["hidden"] = inputs.T @ back + prior * weights["hidden"] / lengths[:, None]
        gradient |= {"hidden_bias": back.sum(axis=0), "out": errors @ hidden + prior * out}
        loss += prior * float(out @ out) / 2
    return loss + prior * float(lengths.sum()), gradient
