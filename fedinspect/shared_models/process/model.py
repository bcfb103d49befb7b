"""A trained model on NumPy alone: for one row, a graph runtime would cost more than the arithmetic."""

import numpy as np
from numpy.typing import NDArray

from fedinspect.shared_models.task import Arrays

STATISTICS = "statistics.safetensors"
STORED_FACTS = ("unit", "scaling", "gaps", "categories", "centres", "leeway", "whitening", "limits")
UNSURE = (0.3, 0.7)
"""Scores between these are too near the threshold of 0.5 to tell."""

Inputs = NDArray[np.float32]


def logits_of(weights: Arrays, inputs: Inputs) -> NDArray[np.float64]:
    logits = inputs @ weights["direct.weight"][0] + weights["direct.bias"]
    if "out.weight" in weights:
        logits += (
            np.maximum(inputs @ weights["hidden.weight"].T + weights["hidden.bias"], 0)
            @ weights["out.weight"][0]
        )
    return np.asarray(logits, float)


def pushes(weights: Arrays, inputs: Inputs) -> Inputs:
    """Return how much each input raises the logit, against an average part."""
    slopes = weights["direct.weight"]
    if "out.weight" in weights:
        active = inputs @ weights["hidden.weight"].T + weights["hidden.bias"] > 0
        slopes = slopes + (active * weights["out.weight"]) @ weights["hidden.weight"]
    return np.asarray(slopes * inputs)
