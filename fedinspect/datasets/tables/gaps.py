"""What people and programs write where a value is missing."""

import re

GAP = "(?i)^(|-+|\u2013|\\?|n\\.?/?a\\.?|nan|null|k\\.a\\.|#[a-z/0]+[!?]|#n/?[av])$"
_GAP = re.compile(GAP)


def is_gap(cell: str) -> bool:
    return bool(_GAP.match(cell))
