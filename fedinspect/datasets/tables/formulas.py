"""Keeps a spreadsheet from running text in an export as a formula."""

import re

FORMULA = r"(?s)^(\s*[=+@-].|[\t\r])"
SIGNED_NUMBER = r"^[+-][\d.,]+([eE][+-]?\d+)?$"


def as_spreadsheet_text(cell: str) -> str:
    return f"'{cell}" if re.match(FORMULA, cell) and not re.fullmatch(SIGNED_NUMBER, cell) else cell
