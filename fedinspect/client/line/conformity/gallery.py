"""Example pictures of each part's variants, and which of them a crop shows."""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from fedinspect.client.line.conformity.drawer import Drawer, Match, Vector
from fedinspect.datasets.crops import LONGEST_SIDE
from fedinspect.datasets.folders import files_under, with_suffix
from fedinspect.datasets.images import IMAGE_SUFFIXES, OTHER_PICTURES, BrokenImageError, Pixels, read_picture
from fedinspect.errors import UserError
from fedinspect.progress import log
from fedinspect.threads import ahead
from fedinspect.usecase import name_key


@dataclass(frozen=True)
class Example:
    part: str
    variant: str
    key: Hashable
    """Changes when the picture does."""
    read: Callable[[], Pixels] = field(compare=False)


def _pixels_of(file: Path) -> Pixels:
    return read_picture(file, enough=(LONGEST_SIDE, LONGEST_SIDE)).pixels


def examples_in(folder: Path) -> Iterator[Example]:
    """Read the layout PART/VARIANT/picture. Pictures of a kind that is not read are warned of later, once."""
    depth = len(folder.parts)
    for file in with_suffix(files_under(folder), IMAGE_SUFFIXES | OTHER_PICTURES):
        if len(place := file.parts[depth:]) < 3:
            raise UserError(f"{file} is in no variant's folder. Move it to {folder}/PART/VARIANT/.")
        try:
            status = file.stat()
        except FileNotFoundError:  # someone is tidying the gallery
            continue
        key = (str(file), status.st_mtime_ns, status.st_size)
        yield Example(place[0], place[1], key, partial(_pixels_of, file))


@dataclass(frozen=True)
class _Part:
    examples: Sequence[Example]
    drawer: Drawer
    reach: float


class Gallery:
    """Safe to use from several threads."""

    def __init__(self, embed: Callable[[Pixels], Vector]) -> None:
        self._embed, self._updating = embed, threading.Lock()
        self._vectors: dict[Hashable, Vector | None] = {}
        self._parts: dict[str, _Part] = {}

    def _vector_of(self, example: Example) -> Vector | None:
        try:
            return self._embed(example.read())
        except BrokenImageError as error:
            log.warning("The gallery leaves out %s.", error)
            return None

    def update(self, examples: Iterable[Example]) -> None:
        """Hold just these from now on. Only pictures that are new are read."""
        with self._updating:
            by_key = {example.key: example for example in examples}
            if by_key.keys() == self._vectors.keys():
                return
            new = [example for key, example in by_key.items() if key not in self._vectors]
            known = self._vectors | dict(
                zip((one.key for one in new), ahead(self._vector_of, new), strict=True)
            )
            self._vectors = {key: known[key] for key in by_key}
            self._parts = self._sorted(one for key, one in by_key.items() if known[key] is not None)

    def _sorted(self, examples: Iterable[Example]) -> dict[str, _Part]:
        held: dict[str, list[Example]] = defaultdict(list)
        for example in examples:
            held[name_key(example.part)].append(example)
        drawers = {part: self._drawer_of(part, own) for part, own in held.items()}
        usual = np.concatenate([np.empty(0, np.float32), *(drawer.own for drawer in drawers.values())])
        return {part: _Part(held[part], drawer, drawer.reach(usual)) for part, drawer in drawers.items()}

    def _drawer_of(self, part: str, examples: Sequence[Example]) -> Drawer:
        if (earlier := self._parts.get(part)) and list(earlier.examples) == examples:
            return earlier.drawer
        vectors = [vector for one in examples if (vector := self._vectors[one.key]) is not None]
        return Drawer([one.variant for one in examples], vectors)

    def match(self, part: str, crop: Pixels) -> Match | None:
        """None if the part has no examples."""
        held = self._parts.get(name_key(part))
        return held.drawer.match(self._embed(crop), held.reach) if held else None

    def variants(self, part: str) -> dict[str, Example]:
        """Return the first example of each variant, by the key of its name."""
        held = self._parts.get(name_key(part))
        first = {example.variant: example for example in reversed(held.examples if held else ())}
        return {name_key(variant): example for variant, example in first.items()}
