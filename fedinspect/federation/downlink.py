"""The shared model's change as 4 bits a weight. The model is what this says, after dequantising."""

import hashlib

import numpy as np

from fedinspect.federation.ring import Ring
from fedinspect.federation.uplink import CHUNK
from fedinspect.shared_models.task import Arrays, Vector

BLOCK = 1024
"""Weights that share one scale."""

_RING = Ring(bits=4, levels=7)


def weights_hash(weights: Vector) -> str:
    return hashlib.sha256(weights.data).hexdigest()


def encode_change(change: Vector, carry: Vector, *, quantise: bool) -> tuple[Arrays, Vector]:
    """Return the arrays to broadcast, and the rounding error to add to the next change."""
    if not quantise:
        return {"change": change}, carry[:0]
    wanted = np.zeros(-(-len(change) // BLOCK) * BLOCK, np.float32)
    wanted[: len(change)] = change
    wanted[: len(carry)] += carry
    blocks = wanted.reshape(-1, BLOCK)
    scales, integers = np.empty(len(blocks), np.float32), np.empty(blocks.shape, np.int8)
    for first in range(0, len(blocks), CHUNK // BLOCK):
        rows = slice(first, first + CHUNK // BLOCK)
        scales[rows] = (np.abs(blocks[rows]).max(axis=1) / _RING.levels).clip(1e-30)
        integers[rows] = levels = np.rint(blocks[rows] / scales[rows, None])
        blocks[rows] -= levels * scales[rows, None]
    return {"change": _RING.pack(integers.ravel()), "scales": scales}, wanted[: len(change)]


def apply_change(weights: Vector, broadcast: Arrays) -> Vector:
    """Return the new weights. Single float32 operations give the same bits on every machine."""
    change = broadcast["change"]
    if (scales := broadcast.get("scales")) is not None:
        blocks = _RING.unpack(change, len(scales) * BLOCK).reshape(-1, BLOCK)
        change = np.multiply(blocks, scales[:, None], dtype=np.float32).ravel()
    moving = min(len(change), len(weights))
    changed = np.empty_like(weights)
    np.add(weights[:moving], change[:moving], out=changed[:moving])
    changed[moving:] = weights[moving:]
    return changed
