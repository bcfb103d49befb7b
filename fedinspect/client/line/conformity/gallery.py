"""Example pictures of each part's variants, and which of them a crop shows."""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fedinspect.datasets.crops import LONGEST_SIDE
from fedinspect.datasets.folders import files_under
from fedinspect.datasets.images import IMAGE_SUFFIXES, BrokenImageError, Pixels, read_picture
from fedinspect.errors import UserError
from fedinspect.progress import log
from fedinspect.threads import ahead
from fedinspect.usecase import name_key

VOTERS = 3
_USUAL = 0.95
"""The share of a part's examples that must count as like another of their own variant."""

Vector = NDArray[np.float32]


@dataclass(frozen=True)
class Example:
    part: str
    variant: str
    key: Hashable
    """Changes when the picture does."""
    read: Callable[[], Pixels]


@dataclass(frozen=True)
class Match:
    variant: str
    distance: float
    """To the nearest example."""
    familiar: bool
    """If not, the crop is unlike any example, and `variant` is only the least unlike."""


def _pixels_of(file: Path) -> Pixels:
    return read_picture(file, enough=(LONGEST_SIDE, LONGEST_SIDE)).pixels


def examples_in(folder: Path) -> Iterator[Example]:
    """Read the layout PART/VARIANT/picture."""
    for file in files_under(folder):
        if file.suffix.lower() in IMAGE_SUFFIXES:
            place, status = file.parts[len(folder.parts) :], file.stat()
            if len(place) < 3:
                raise UserError(f"{file} is in no variant's folder. Move it to {folder}/PART/VARIANT/.")
            key = (file, status.st_mtime_ns, status.st_size)
            yield Example(place[0], place[1], key, partial(_pixels_of, file))


class _Drawer:
    """The examples of one part."""

    def __init__(self, examples: Sequence[Example], vectors: Sequence[Vector]) -> None:
        self.examples, self._vectors = examples, np.stack(vectors)
        self._variants = np.array([name_key(example.variant) for example in examples])
        sample = slice(None, None, 1 + len(examples) // 500)
        distances = self._distances(self._vectors[sample])
        distances[distances < 0.01] = np.inf  # itself, and copies
        same = self._variants[sample, None] == self._variants
        own, other = (np.where(kin, distances, np.inf).min(axis=1) for kin in (same, ~same))
        self.own, self.other = own[np.isfinite(own)], other[np.isfinite(other)]
        """From examples to the nearest of their own variant, and of another."""

    def _distances(self, vectors: Vector) -> Vector:
        return np.asarray(np.sqrt((2 - 2 * vectors @ self._vectors.T).clip(0)))

    def reach(self, elsewhere: Sequence["_Drawer"]) -> float:
        """Return the distance beyond which a crop is unlike an example.

        A variant that the gallery lacks would be about as far away as the known ones are from each other.
        What this part's few examples cannot tell is taken from the other parts.
        """
        own = self.own if len(self.own) else np.concatenate([drawer.own for drawer in elsewhere])
        usual = float(np.quantile(own, _USUAL)) if len(own) else 0.1
        other = float(np.median(self.other)) if len(self.other) else 2 * usual
        return max(usual, (usual + other) / 2) if len(self.own) else min(other, usual + other) / 2

    def match(self, vector: Vector, reach: float) -> Match:
        """Nearer examples have more say, so that a new variant's only picture is not outvoted."""
        distances = self._distances(vector)
        nearest = np.argsort(distances)[:VOTERS]
        votes: dict[str, float] = defaultdict(float)
        for at in nearest:
            votes[self._variants[at]] += 1 / (distances[at] ** 2 + 1e-6)
        winner = next(at for at in nearest if votes[self._variants[at]] == max(votes.values()))
        return Match(
            self.examples[winner].variant, float(distances[nearest[0]]), bool(distances[winner] <= reach)
        )


class Gallery:
    """Safe to use from several threads."""

    def __init__(self, embed: Callable[[Pixels], Vector]) -> None:
        self._embed, self._updating = embed, threading.Lock()
        self._vectors: dict[Hashable, Vector | None] = {}
        self._drawers: dict[str, tuple[_Drawer, float]] = {}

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
            held: dict[str, list[tuple[Example, Vector]]] = defaultdict(list)
            for key, example in by_key.items():
                if (vector := known[key]) is not None:
                    held[name_key(example.part)].append((example, vector))
            drawers = {
                part: _Drawer([example for example, _ in pairs], [vector for _, vector in pairs])
                for part, pairs in held.items()
            }
            self._drawers = {part: (one, one.reach([*drawers.values()])) for part, one in drawers.items()}
            self._vectors = {key: known[key] for key in by_key}

    def match(self, part: str, crop: Pixels) -> Match | None:
        """None if the part has no examples."""
        entry = self._drawers.get(name_key(part))
        return entry[0].match(self._embed(crop), entry[1]) if entry else None

    def variants(self, part: str) -> dict[str, Example]:
        """Return the first example of each variant, by the key of its name."""
        entry = self._drawers.get(name_key(part))
        return {
            name_key(example.variant): example for example in reversed(entry[0].examples if entry else ())
        }
