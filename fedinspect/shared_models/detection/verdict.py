"""From what was found in an image to a verdict on the part."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from fedinspect.shared_models.detection.settings import Role
from fedinspect.shared_models.inspection import Verdict

DOUBT = 0.5
"""A class found with this share of its threshold, or more, may be there."""


def verdict_of(
    roles: Mapping[str, Role], strongest: NDArray[np.float64], thresholds: NDArray[np.float64]
) -> tuple[Verdict, float, str]:
    """Return the verdict, a score that is 0.5 at a class's threshold, and the reason.

    `strongest` is each class's highest confidence in the image.
    """
    score, faults, doubts = 0.0, [], []
    for (name, role), confidence, threshold in zip(roles.items(), strongest, thresholds, strict=True):
        if role == "neutral":
            continue
        presence = float(np.interp(confidence, (0, threshold, 1), (0, 0.5, 1)))
        score = max(score, presence if role == "defect" else 1 - presence)
        if DOUBT * threshold <= confidence < threshold:
            doubts.append(f"possibly {name}" if role == "defect" else f"{name} is unclear")
        elif (confidence >= threshold) == (role == "defect"):
            faults.append(name if role == "defect" else f"{name} is missing")
    verdict = Verdict.NOK if faults else Verdict.UNSURE if doubts else Verdict.OK
    return verdict, score, ", ".join(faults or doubts)
