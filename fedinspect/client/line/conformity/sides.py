"""What a class's name says about its place on the unit."""

import re
from collections.abc import Iterable

_WORDS = {
    "left": {"left", "l", "lh", "links", "li"},
    "right": {"right", "r", "rh", "rechts", "re"},
    "front": {"front", "vorn", "vorne"},
    "back": {"back", "rear", "hinten"},
    "top": {"top", "roof", "oben", "dach"},
}
SIDES = ("front", "left", "back", "right", "top", "other")
"""In the order of a walk around the unit."""
_BREAK = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")


def _words(name: str) -> list[str]:
    return [word.casefold() for word in _BREAK.split(name) if word]


def side_of(name: str) -> str:
    """`front_left_door` is on the left."""
    return next((side for side, words in _WORDS.items() if words.intersection(_words(name))), "other")


def twins(names: Iterable[str]) -> dict[str, str]:
    """Pair the classes whose names differ only in left and right, both ways."""
    hands = _WORDS["left"] | _WORDS["right"]
    pairs: dict[tuple[str, ...], dict[str, str]] = {}
    for name in names:
        if (side := side_of(name)) in ("left", "right"):
            pairs.setdefault(tuple(word for word in _words(name) if word not in hands), {})[side] = name
    both = [(pair["left"], pair["right"]) for pair in pairs.values() if len(pair) == 2]
    return dict(both) | {right: left for left, right in both}
