"""How a release learns the depth of its plants' cameras, so that serving scales frames as training did."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from fedinspect.datasets.images import BIT_DEPTHS, BrokenImageError, Picture, stated_depth
from fedinspect.datasets.labelled import LabelledImage, depths_of
from fedinspect.shared_models.task import Arrays

KEY = "bit_depths"
"""In the census, the facts and the manifest's `inference`."""
DEPTH_CENSUS = {KEY: (len(BIT_DEPTHS),)}
_UNUSED_BITS = 4
"""A frame that leaves so many unused would come out all but black, and show no defect."""


def count_depths(images: Iterable[LabelledImage]) -> Arrays:
    return {KEY: np.isin(BIT_DEPTHS, list(depths_of(images))).astype(float)}


def settle_depths(sums: Arrays) -> Arrays:
    return {KEY: np.array(BIT_DEPTHS)[sums[KEY] > 0.5]}


def released_depths(facts: Arrays) -> dict[str, list[int]]:
    return {KEY: [int(bits) for bits in facts[KEY]]} if KEY in facts else {}


class Depths:
    """Scales a release's 16-bit frames."""

    def __init__(self, inference: Mapping[str, Any]) -> None:
        self._stated = stated_depth()
        self._known: Sequence[int] | None = [self._stated] if self._stated else inference.get(KEY)

    def of_frame(self, picture: Picture) -> Picture:
        """Where several depths would hold a frame, it is refused: a guess would go by its content."""
        if picture.deep is None or picture.is_settled:
            return picture
        if self._known is None:  # a release that lists no depths was trained like this
            return picture.at_12_or_16_bits()
        known = self._known or BIT_DEPTHS
        possible = [bits for bits in known if bits >= (picture.bits or 0)] or [max(known)]
        if len(possible) > 1:
            raise BrokenImageError(
                f"this 16-bit file may be from a camera of {' or '.join(map(str, possible))} bits, and the "
                "release cannot tell; set FEDINSPECT_BIT_DEPTH to this camera's"
            )
        if not self._stated and possible[0] - (picture.bits or 0) >= _UNUSED_BITS:
            raise BrokenImageError(
                f"its values reach only {picture.deep.max()}, but a camera of {possible[0]} bits is "
                "expected; check the light, or set FEDINSPECT_BIT_DEPTH to this camera's"
            )
        return picture.at_depth(possible[0])

    def of_labelled(self, picture: Picture, image: LabelledImage) -> Picture:
        """What one frame leaves open, its whole folder tells."""
        by_folder = self._known is not None and (len(self._known) != 1 or image.bits in self._known)
        return picture.at_depth(image.bits) if by_folder else self.of_frame(picture)
