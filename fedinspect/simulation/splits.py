"""Deals one data set out to simulated plants, evenly or not."""

import math
from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from fedinspect.datasets.labelled import Dataset, LabelledImage
from fedinspect.errors import UserError

_FORMS = "iid, dirichlet:A, classes:K or quantity:A, with A and K above 0"
_LARGEST = 1e9


def split(dataset: Dataset, plants: int, rule: str, seed: int) -> dict[str, Dataset]:
    """Give each image, with its copies, to one plant. It goes by the rarest class that it shows."""
    random = np.random.default_rng(seed)
    shares = _shares(rule, plants, len(dataset.classes), random)
    groups: dict[str, list[LabelledImage]] = defaultdict(list)
    for image in dataset.examples:
        groups[image.group].append(image)
    if len(groups) < plants:
        raise UserError(f"{len(groups)} distinct {dataset.noun} cannot be split over {plants} plants.")

    counts = dataset.class_counts()
    by_class: dict[int, list[list[LabelledImage]]] = defaultdict(list)
    for copies in groups.values():
        by_class[min(copies[0].classes.tolist(), key=lambda label: counts[label], default=-1)].append(copies)
    hands: list[list[list[LabelledImage]]] = [[] for _ in range(plants)]
    for label, members in sorted(by_class.items()):
        marks = (random.permutation(len(members)) + random.random()) / len(members)
        owners = np.searchsorted(shares[label].cumsum(), marks).clip(max=plants - 1)
        for owner, copies in zip(owners, members, strict=True):
            hands[owner].append(copies)
    for hand in hands:
        if not hand:
            hand.append(max(hands, key=len).pop())
    return {
        f"plant-{number:0{len(str(plants))}}": dataset.with_examples(
            image for copies in hand for image in copies
        )
        for number, hand in enumerate(hands, start=1)
    }


def _parsed(rule: str) -> tuple[str, float]:
    kind, _, text = (part.strip() for part in rule.lower().partition(":"))
    if kind == "iid" and not text:
        return kind, 0
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        value = math.nan
    is_whole = kind == "classes" and value.is_integer()
    if not (0 < value <= _LARGEST and (is_whole or kind in ("dirichlet", "quantity"))):
        raise UserError(f"--split is '{rule}', but must be {_FORMS}.")
    return kind, value


def normal_form(rule: str) -> str:
    kind, value = _parsed(rule)
    return f"{kind}:{value:.12g}" if value else kind


def _shares(rule: str, plants: int, classes: int, random: np.random.Generator) -> NDArray[np.float64]:
    """Return each plant's share of each class; the last row is for images with no boxes."""
    kind, value = _parsed(rule)
    shares = np.full((classes + 1, plants), 1 / plants)
    if kind == "iid":
        return shares
    if kind == "dirichlet":
        return random.dirichlet([value] * plants, classes + 1)
    if kind == "quantity":
        return np.tile(random.dirichlet([value] * plants), (classes + 1, 1))
    if not classes:
        raise UserError("This data has no classes to split by. Use iid or quantity:A.")
    each = min(int(value), classes)
    if each * plants < classes:
        raise UserError(f"{plants} plants with {each} classes each cannot hold all {classes} classes.")
    held = np.zeros((classes, plants))
    held[
        random.permutation(classes)[np.arange(each * plants) % classes], np.arange(each * plants) // each
    ] = 1
    shares[:-1] = held / held.sum(axis=1, keepdims=True)
    return shares
