"""What people and programs write where a value is missing, and beside the sums of a table."""

import re

GAP = "(?i)^(|-+|\u2013|\\?|n\\.?/?a\\.?|nan|null|k\\.a\\.|#[a-z/0]+[!?]|#n/?[av])$"
_TOTAL = re.compile(
    r"(?i)^((grand |sub)?totals?|sum|(zwischen)?summe|gesamt(summe|ergebnis|wert|menge|(an)?zahl)?"
    r"|average|mean|mittelwert|durchschnitt)( \(.*\))? ?:?$"
)
_GAP = re.compile(GAP)


def is_gap(cell: str) -> bool:
    return bool(_GAP.match(cell))


def is_total(cell: str) -> bool:
    return bool(_TOTAL.match(cell))
