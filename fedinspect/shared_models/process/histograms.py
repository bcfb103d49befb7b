"""A picture of the parameters that differ most between good and defective parts."""

from collections.abc import Mapping

import cv2
import numpy as np
from numpy.typing import NDArray

from fedinspect.datasets.drawing import captioned, sheet
from fedinspect.datasets.images import Pixels
from fedinspect.shared_models.process.values import Values

_BINS, _BAR, _HEIGHT, _MARGIN = 16, 20, 130, 14
_COLOURS = ((22, 96, 184), (214, 92, 10))
_SHOWN = 12


def _shares(column: Values, defective: NDArray[np.bool_], kind: str) -> tuple[Values, str]:
    """Return the share of good and of defective parts in each bin, and what the bins span."""
    present = np.isfinite(column)
    if not present.any():
        return np.zeros((2, _BINS)), "empty"
    if kind == "number":
        low, high = np.percentile(column[present], (0.5, 99.5))
        places, span = (column[present] - low) / (high - low or 1) * _BINS, f"{low:.4g} to {high:.4g}"
    else:
        distinct, places = np.unique(column[present], return_inverse=True)
        span = f"{len(distinct)} categories"
    bins = places.clip(0, _BINS - 1).astype(int)
    counts = np.stack(
        [np.bincount(bins[defective[present] == side], minlength=_BINS) for side in (False, True)]
    )
    return counts / counts.sum(axis=1, keepdims=True).clip(1), span


def _tile(shares: Values, caption: str) -> Pixels:
    pixels = np.full((_HEIGHT + _MARGIN, _BINS * _BAR + 2 * _MARGIN, 3), 255, np.uint8)
    for side, heights in enumerate(shares / max(shares.max(), 1e-9) * (_HEIGHT - _MARGIN)):
        for at, height in enumerate(heights):
            left, floor = _MARGIN + at * _BAR + side * (_BAR // 2 - 1), len(pixels) - 2
            cv2.rectangle(
                pixels,
                (left, floor - round(height)),
                (left + _BAR // 2 - 2, floor),
                _COLOURS[side],
                cv2.FILLED,
            )
    return captioned(pixels, caption)


def histogram_sheet(features: Mapping[str, str], values: Values, defective: NDArray[np.bool_]) -> Pixels:
    each = {
        name: _shares(column.copy(), defective, kind)
        for (name, kind), column in zip(features.items(), values.T, strict=True)
    }
    ranked = sorted(each, key=lambda name: -np.abs((each[name][0][0] - each[name][0][1]).cumsum()).max())
    tiles = [_tile(each[name][0], f"  {name[:30]}: {each[name][1]}") for name in ranked[:_SHOWN]]
    tiles += [np.full_like(tiles[0], 255)] * (-len(tiles) % 3)
    return captioned(sheet(tiles, 3), "  Blue: good parts. Orange: defective parts.")
