"""The words by which plants call a part good or defective."""

from collections.abc import Mapping

from fedinspect.datasets.labels.class_names import GOOD_NAMES, IGNORED, word_key
from fedinspect.usecase import name_key

GRADES = ("good", "defective")
GOOD, DEFECTIVE = 0, 1

_BAD_NAMES = frozenset(
    """nok not_ok ng bad fail failed defect defects defective faulty reject rejected anomaly scrap waste
    nio schlecht ausschuss""".split()  # noqa: SIM905
)


def grade_of(word: str, renames: Mapping[str, str] | None = None) -> int | None:
    """Return `GOOD`, `DEFECTIVE`, `IGNORED` for no word, or None. `renames` goes by `name_key`."""
    key = word_key((renames or {}).get(name_key(word), word))
    return GOOD if key in GOOD_NAMES else DEFECTIVE if key in _BAD_NAMES else None if key else IGNORED
