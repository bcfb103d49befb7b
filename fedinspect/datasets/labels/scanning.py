"""What the readers need to know of each image file, from one decoding."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedinspect.datasets.images import BrokenImageError, Picture, Size, read_picture, stated_depth
from fedinspect.progress import tracked
from fedinspect.threads import ahead

_FINGERPRINT_SIZE = (1024, 1024)
_ROBOFLOW_COPY = re.compile(r"(.+)\.rf\.[0-9a-f]{32}")
_AT_ONCE = 16
"""Files for a thread. Handing over a small one takes about as long as reading it."""


@dataclass(frozen=True, slots=True)
class Scan:
    size: Size
    orientation: int
    fingerprint: str
    group: str
    bits: int | None
    """The least depth that holds a 16-bit file."""


Grouping = Callable[[Path, Picture], bytes | None]
"""Returns what an image shares with its copies, if that is not simply its pixels."""


def _roboflow_original(path: Path, _picture: Picture) -> bytes | None:
    copy = _ROBOFLOW_COPY.fullmatch(path.stem)
    return os.fsencode(copy[1]) if copy else None


def _scan(path: Path, grouping: Grouping) -> Scan | BrokenImageError:
    try:
        picture = read_picture(path, enough=_FINGERPRINT_SIZE)
    except BrokenImageError as error:
        return error
    try:
        picture.at_depth(stated_depth())
    except BrokenImageError as error:
        return BrokenImageError(f"{path}: {error}")
    pixels = picture.at_12_or_16_bits().pixels  # so that a file's side of the hold-out rests on it alone
    fingerprint, shared = hashlib.sha256(pixels.data).hexdigest(), grouping(path, picture)
    group = hashlib.sha256(shared).hexdigest() if shared else fingerprint
    return Scan(picture.size, picture.orientation, fingerprint, group, picture.bits)


def scanned(
    paths: Sequence[Path], grouping: Grouping = _roboflow_original
) -> Iterator[tuple[Path, Scan | BrokenImageError]]:
    step = int(np.clip(len(paths) // 100, 1, _AT_ONCE))
    lots = (paths[start : start + step] for start in range(0, len(paths), step))
    done = ahead(lambda lot: [(path, _scan(path, grouping)) for path in lot], lots)
    return tracked((entry for lot in done for entry in lot), "Reading images", len(paths))
