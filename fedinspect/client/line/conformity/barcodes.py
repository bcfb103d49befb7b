"""Tells which unit the pictures show."""

from collections.abc import Iterable

import cv2
import zxingcpp

from fedinspect.client.line.conformity.parts_lists import PartsList, PartsLists
from fedinspect.client.line.home import NotFoundError
from fedinspect.client.line.station import MAX_PART_ID
from fedinspect.datasets.images import Pixels
from fedinspect.errors import UserError

MAX_CODES = 20


def read_codes(pixels: Pixels) -> list[str]:
    """Return the text of each barcode, QR code and Data Matrix."""
    return [code.text for code in zxingcpp.read_barcodes(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY))]


def identify(lists: PartsLists, codes: Iterable[str]) -> PartsList:
    """Parts carry codes of their own, so the one that has a parts list counts."""
    distinct = [code for code in dict.fromkeys(code.strip() for code in codes) if code]
    if not distinct:
        raise UserError("No barcode can be read. Take a closer picture of it, or type it.")
    if len(distinct) > MAX_CODES:
        raise UserError(f"The pictures hold more than {MAX_CODES} barcodes. Type the unit's.")
    plausible = (code for code in distinct if len(code) <= MAX_PART_ID and code.isprintable())
    found = {one.unit: one for one in map(lists.find, plausible) if one}
    if not found:
        raise NotFoundError(
            f"There is no parts list for {' or '.join(f'{code[:80]!r}' for code in distinct)}."
        )
    if len(found) > 1:
        raise UserError(f"The pictures show the barcodes of {' and '.join(found)}. Type the right one.")
    return next(iter(found.values()))
