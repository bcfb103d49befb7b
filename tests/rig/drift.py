"""A generated process that runs well, and then drifts into making scrap."""

import numpy as np
from numpy.typing import NDArray

PARAMETERS = 10
STEADY = 600
"""No drift starts before this part."""


def drifting_process(seed: int, parts: int = 2000) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Return each part's parameters, and whether it is defective.

    Quality hangs on one hidden quantity, which one to three correlated parameters show through noise. It
    starts to wander at a random part, by one standard deviation in 30 to 300 parts. A part is defective
    where it passes 4.5, so the steady parts show no defect to learn from.
    """
    random = np.random.default_rng(seed)
    start, pace = random.integers(STEADY, STEADY + 300), 30 * 10 ** random.random()
    hidden = random.normal(size=parts) + ((np.arange(parts) - start) / pace).clip(0, 6)
    common = random.normal(size=(parts, 2)) @ random.normal(0, 0.5, (2, PARAMETERS))
    values = random.normal(size=(parts, PARAMETERS)) + common
    shown = random.choice(PARAMETERS, random.integers(1, 4), replace=False)
    values[:, shown] = hidden[:, None] * random.choice([-1, 1], len(shown)) + 0.4 * values[:, shown]
    units = 10 ** random.uniform(-1, 2, PARAMETERS)
    return (values + random.uniform(20, 100, PARAMETERS)) * units, hidden + random.normal(0, 0.4, parts) > 4.5
