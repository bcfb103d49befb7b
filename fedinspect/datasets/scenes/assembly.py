"""A product as the meshes of its parts' variants, from a list of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path, PureWindowsPath

import numpy as np
from PIL.ImageColor import getrgb

from fedinspect.datasets.scenes.meshes import Floats, Mesh, Up, read_meshes
from fedinspect.datasets.tables.cells import TableError
from fedinspect.datasets.tables.table import read_table
from fedinspect.errors import UserError
from fedinspect.usecase import name_key

BODY = "body"
"""The part that is always there, and never labelled."""
MAX_TRIANGLES = 2_000_000
_NOT_IN_A_NAME = frozenset('/\\:*?"<>|')

Unit = Mapping[str, str]
"""The variant of each part that is fitted."""


@dataclass(frozen=True)
class Assembly:
    parts: Mapping[str, Mapping[str, list[Mesh]]]
    """By part and variant."""

    @property
    def classes(self) -> list[str]:
        return [part for part in self.parts if part != BODY]

    @cached_property
    def bounds(self) -> Floats:
        """The lowest and the highest corner."""
        meshes = [mesh for variants in self.parts.values() for shapes in variants.values() for mesh in shapes]
        corners = np.concatenate([mesh.corners for mesh in meshes]).reshape(-1, 3)
        return np.stack([corners.min(axis=0), corners.max(axis=0)])

    def random_unit(self, random: np.random.Generator, left_out: float = 0) -> dict[str, str]:
        chosen = {
            part: list(variants)[random.integers(len(variants))] for part, variants in self.parts.items()
        }
        fitted = {
            part: variant for part, variant in chosen.items() if part == BODY or random.random() >= left_out
        }
        return fitted or chosen


def read_assembly(source: Path, up: Up | None = None) -> Assembly:
    """Read a table of `part`, `variant`, `mesh` and perhaps `colour`. A variant may take several rows."""
    table = read_table(source)
    part, variant, mesh = table.find("part"), table.find("variant"), table.find("mesh", "file")
    if not (part and variant and mesh):
        raise TableError(source, "it needs the columns part, variant and mesh")
    colours = table.texts(column) if (column := table.find("colour", "color")) else [""] * len(table)
    read = cache(lambda file: read_meshes(file, up))
    parts: dict[str, dict[str, list[Mesh]]] = {}
    spelling: dict[tuple[str, ...], str] = {(BODY,): BODY}
    rows = zip(table.lines, *map(table.texts, (part, variant, mesh)), colours, strict=True)
    for line, name, kind, file, colour in rows:
        try:
            name, kind = _checked(name), _checked(kind or "standard")
            if not file:
                raise UserError("it names no mesh")
            shapes = read(source.parent / PureWindowsPath(file).as_posix())
            shapes = [shape.painted(_rgb(colour)) for shape in shapes] if colour else shapes
        except UserError as error:
            raise TableError(source, f"row {line}: {str(error).rstrip('.')}") from error
        name = spelling.setdefault((name_key(name),), name)
        kind = spelling.setdefault((name, name_key(kind)), kind)
        parts.setdefault(name, {}).setdefault(kind, []).extend(shapes)
    assembly = Assembly(parts)
    if not assembly.classes or not np.ptp(assembly.bounds, axis=0).any():
        raise TableError(source, "it lists no part besides the body")
    triangles = sum(
        max(sum(len(m.corners) for m in shapes) for shapes in kinds.values()) for kinds in parts.values()
    )
    if triangles > MAX_TRIANGLES:
        raise UserError(
            f"A unit has {triangles:,} triangles, and the limit is {MAX_TRIANGLES:,}. Export it coarser."
        )
    return assembly


def _checked(name: str) -> str:
    """Parts and variants become folders of the gallery."""
    if (
        not (0 < len(name) <= 100 and name.isprintable())
        or name.startswith(".")
        or _NOT_IN_A_NAME & set(name)
    ):
        raise UserError(f"'{name}' cannot be a folder's name; use up to 100 letters, digits, spaces, - and _")
    return name


def _rgb(colour: str) -> tuple[int, int, int]:
    try:
        return getrgb(colour)[:3]
    except ValueError as error:
        raise UserError(f"'{colour}' is no colour such as silver or #c0c0c0") from error
