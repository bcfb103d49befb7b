"""Triangles with their colours, from glTF, OBJ and STL files."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import trimesh
from numpy.typing import NDArray

from fedinspect.datasets.images import Pixels
from fedinspect.errors import UserError

Floats = NDArray[np.float32]
Up = Literal["y", "z"]
MESH_SUFFIXES = (".glb", ".gltf", ".obj", ".stl")
MAX_MESH_BYTES = 256 << 20
_GREY = (170, 170, 170)
_Y_TO_Z_UP = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]], np.float32)


@dataclass(frozen=True)
class Mesh:
    corners: Floats
    """Triangles x 3 corners x (x, y, z), with z up."""
    colours: Floats
    """RGB from 0 to 255 for each triangle; a texture is multiplied by it."""
    texture: Pixels | None = None
    places: Floats | None = None
    """Triangles x 3 corners x (u, v) in the texture."""

    def painted(self, colour: tuple[int, int, int]) -> "Mesh":
        return Mesh(self.corners, np.broadcast_to(np.array(colour, np.float32), self.colours.shape))


def _as_shown(linear: Any) -> Any:
    """glTF states colours as amounts of light."""
    return 255 * (np.asarray(linear, np.float32) / 255) ** (1 / 2.2)


def _mesh_of(shape: Any, *, is_gltf: bool) -> Mesh:
    visual, corners = shape.visual, np.asarray(shape.triangles, np.float32)
    colour: Any = _GREY
    texture = places = None
    if visual.kind == "texture":
        material = visual.material
        image = getattr(material, "baseColorTexture", None) or getattr(material, "image", None)
        if image is not None and visual.uv is not None and max(image.size) > 2:
            texture, places = np.asarray(image.convert("RGB")), visual.uv[shape.faces].astype(np.float32)
        colour = getattr(material, "baseColorFactor" if is_gltf else "diffuse", None)
        colour = (255, 255, 255) if colour is None or (texture is not None and not is_gltf) else colour[:3]
    elif visual.kind:
        colour = visual.face_colors[:, :3]
    colour = _as_shown(colour) if is_gltf and visual.kind else colour
    return Mesh(corners, np.broadcast_to(np.asarray(colour, np.float32), (len(corners), 3)), texture, places)


def read_meshes(file: Path, up: Up | None = None) -> list[Mesh]:
    """Return a file's shapes where it places them. By default z is up in STL, and y in the others."""
    suffix = file.suffix.lower()
    if suffix not in MESH_SUFFIXES:
        raise UserError(f"{file} is not a glTF, OBJ or STL file. Export it as one of these.")
    if not file.is_file():
        raise UserError(f"{file} does not exist.")
    if file.stat().st_size > MAX_MESH_BYTES:
        raise UserError(f"{file} is larger than the limit of {MAX_MESH_BYTES >> 20} MB. Export it coarser.")
    try:
        shapes = trimesh.load_scene(file, process=False).dump()
        meshes = [
            _mesh_of(shape, is_gltf=suffix.startswith(".gl"))
            for shape in shapes
            if isinstance(shape, trimesh.Trimesh) and len(shape.faces)
        ]
    except Exception as error:  # each format's reader fails in its own way
        raise UserError(f"{file} cannot be read as a mesh ({error!r:.100}). Export it again.") from error
    if not meshes or not all(np.isfinite(mesh.corners).all() for mesh in meshes):
        raise UserError(f"{file} holds no usable triangles. Export it again, without compression.")
    if (up or ("z" if suffix == ".stl" else "y")) == "z":
        return meshes
    return [replace(mesh, corners=mesh.corners @ _Y_TO_Z_UP) for mesh in meshes]
