"""Draws meshes with a depth buffer, and knows of each pixel which part it shows. Needs no graphics card."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedinspect.datasets.images import Pixels, Size
from fedinspect.datasets.scenes.meshes import Floats, Mesh

_PIXELS_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class Camera:
    position: Floats
    target: Floats
    focal: float
    """In widths of the picture."""
    roll: float = 0

    def axes(self) -> Floats:
        """Return right, down and forward as rows."""
        forward = _unit(self.target - self.position)
        right = _unit(np.cross(forward, (0, 0, 1)))
        down, cos, sin = np.cross(forward, right), np.cos(self.roll), np.sin(self.roll)
        return np.array([cos * right + sin * down, cos * down - sin * right, forward], np.float32)


@dataclass(frozen=True)
class Light:
    direction: Floats
    """Towards the lamp."""
    ambient: float
    strength: float
    gloss: float = 0


@dataclass(frozen=True)
class Drawn:
    box: NDArray[np.float64]
    """Around the pixels that can be seen: x1, y1, x2, y2 as shares of the picture."""
    visible: float
    """The share of the part that is neither hidden nor outside the picture."""


def _unit(vectors: Any) -> Floats:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-30), np.float32)


def _runs(starts: Any, counts: Any) -> Any:
    """Return start, start + 1, ... for each of the counts, one run after the other."""
    return np.arange(counts.sum()) + np.repeat(starts - (counts.cumsum() - counts), counts)


def _planes(screen: Floats, values: Floats) -> Any:
    """Return a, b, c for each triangle, so that a x + b y + c takes the values at its corners."""
    (x1, x2), (y1, y2), (v1, v2) = (
        (one[:, 1:] - one[:, :1]).T.astype(np.float64) for one in (screen[..., 0], screen[..., 1], values)
    )
    area = x1 * y2 - x2 * y1
    area[area == 0] = np.inf
    a, b = (v1 * y2 - v2 * y1) / area, (x1 * v2 - x2 * v1) / area
    return a, b, values[:, 0] - a * screen[:, 0, 0] - b * screen[:, 0, 1]


def _spans(screen: Floats, size: Size) -> Iterator[tuple[Any, Any, Any, Any]]:
    """Yield triangle, row, first column and length of each run of pixels, in batches of bounded memory."""
    ys = screen[..., 1]
    top, end = (np.ceil(y).clip(0, size[1]).astype(np.int64) for y in (ys.min(axis=1), ys.max(axis=1)))
    cost = ((end - top) * (np.ptp(screen[..., 0], axis=1).clip(0, size[0]) + 8)).cumsum()
    cuts = np.searchsorted(cost, np.arange(_PIXELS_AT_ONCE, cost[-1], _PIXELS_AT_ONCE))
    for batch in np.split(np.arange(len(screen)), cuts):
        heights = (end - top)[batch]
        triangles, rows = np.repeat(batch, heights), _runs(top[batch], heights)
        corners = screen[triangles]
        ordered = np.take_along_axis(corners, corners[..., 1].argsort(axis=1)[..., None], axis=1)
        upper = (rows < ordered[:, 1, 1])[:, None]
        short = np.where(upper, ordered[:, 0], ordered[:, 1]), np.where(upper, ordered[:, 1], ordered[:, 2])
        crossings = [
            p[:, 0] + (rows - p[:, 1]) * (q[:, 0] - p[:, 0]) / (q[:, 1] - p[:, 1]).clip(1e-9)
            for p, q in ((ordered[:, 0], ordered[:, 2]), short)
        ]
        first, last = np.ceil(np.sort(crossings, axis=0)).clip(0, size[0]).astype(np.int64)
        yield triangles, rows, first, last - first


def _shading(corners: Floats, camera: Camera, light: Light) -> tuple[Floats, Floats]:
    """Return each triangle's brightness and glint. Either face is lit, since CAD exports wind both ways."""
    normals = _unit(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]))
    to_eye = _unit(camera.position - corners.mean(axis=1))
    facing = (normals * to_eye).sum(axis=1, keepdims=True)
    normals *= np.sign(facing)
    lit = (
        light.ambient
        + 0.2 * np.abs(facing[:, 0])
        + light.strength * (normals @ _unit(light.direction)).clip(0)
    )
    glint = (normals * _unit(to_eye + _unit(light.direction))).sum(axis=1).clip(0) ** 12
    return lit[:, None], 255 * light.gloss * glint[:, None]


def _area(screen: Floats) -> float:
    return float(np.ptp(screen.reshape(-1, 2), axis=0).prod())


def draw(
    parts: Sequence[Sequence[Mesh]], camera: Camera, light: Light, background: Pixels
) -> tuple[Pixels, list[Drawn | None]]:
    """Return the picture, and where each part is in it; None if nothing of it can be seen."""
    height, width = background.shape[:2]
    meshes = [mesh for part in parts for mesh in part]
    corners = np.concatenate([mesh.corners for mesh in meshes])
    owners = np.repeat(np.arange(len(parts)), [sum(len(mesh.corners) for mesh in part) for part in parts])
    seen = (corners - camera.position).astype(np.float32) @ camera.axes().T
    in_front = (seen[..., 2] > 1e-3 * np.linalg.norm(camera.target - camera.position)).all(axis=1)
    nearness: Any = 1 / np.where(in_front[:, None], seen[..., 2], np.inf)
    screen = (
        seen[..., :2] * nearness[..., None] * camera.focal * width
        + np.array([width - 1, height - 1], np.float32) / 2
    )

    # The nearest triangle wins a pixel: its nearness is in the key's upper half, and its number in the lower.
    keys = np.full(height * width, -1, np.int64)
    outlines = np.zeros((len(parts), height * width), bool)
    a, b, c = _planes(screen, nearness / max(nearness.max(), 1e-30) * 2**30)
    for triangles, rows, first, lengths in _spans(screen, (width, height)):
        columns, each = _runs(first, lengths), np.repeat(triangles, lengths)
        depth = a[each] * columns + np.repeat(b[triangles] * rows + c[triangles], lengths)
        places = columns + np.repeat(rows * width, lengths)
        np.maximum.at(keys, places, depth.clip(0, 2**30).astype(np.int64) << 32 | each)
        outlines[owners[each], places] = True

    covered = np.flatnonzero(keys >= 0)
    shown, (rows, columns) = keys[covered] & 0xFFFFFFFF, np.divmod(covered, width)
    lit, glint = _shading(corners, camera, light)
    surfaces = np.concatenate([mesh.colours for mesh in meshes]) * lit
    pixels = background.reshape(-1, 3).copy()
    pixels[covered] = (surfaces + glint).clip(0, 255).astype(np.uint8)[shown]
    start = 0
    for mesh in meshes:
        own = slice(start, start := start + len(mesh.corners))
        if mesh.texture is not None:
            at = np.flatnonzero((own.start <= shown) & (shown < own.stop))
            texels = _texels(mesh, screen[own], nearness[own], shown[at] - own.start, columns[at], rows[at])
            pixels[covered[at]] = (texels * surfaces[shown[at]] / 255 + glint[shown[at]]).clip(0, 255)

    drawn: list[Drawn | None] = []
    owner_of_pixel = owners[shown]
    for part, outline in enumerate(outlines):
        mine = owner_of_pixel == part
        x, y, whole = columns[mine], rows[mine], screen[(owners == part) & in_front]
        if not len(x):
            drawn.append(None)
            continue
        inside = _area(whole.clip(-0.5, (width - 0.5, height - 0.5))) / max(_area(whole), 1e-9)
        box = np.array([x.min(), y.min(), x.max() + 1, y.max() + 1]) / (width, height, width, height)
        drawn.append(Drawn(box, inside * len(x) / np.count_nonzero(outline)))
    return pixels.reshape(height, width, 3), drawn


def _texels(mesh: Mesh, screen: Floats, nearness: Floats, triangles: Any, x: Any, y: Any) -> Any:
    """What varies evenly across the screen is u and v over the distance."""
    assert mesh.texture is not None
    assert mesh.places is not None
    planes = (
        _planes(screen, nearness * part) for part in (mesh.places[..., 0], mesh.places[..., 1], np.float32(1))
    )
    u, v, whole = (a[triangles] * x + b[triangles] * y + c[triangles] for a, b, c in planes)
    height, width = mesh.texture.shape[:2]
    return mesh.texture[
        ((1 - v / whole) * height).astype(int) % height, (u / whole * width).astype(int) % width
    ]
