"""Training hours, such as `Mon-Fri 18:00-06:00, Sat-Sun`."""

import re
import time
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache, reduce
from operator import and_
from typing import Self

from fedinspect.errors import UserError

SLOT_SECONDS = 900
_SLOTS_A_DAY = 96
_SLOTS = 7 * _SLOTS_A_DAY
_ALL = (1 << _SLOTS) - 1
_DAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_DAY = f"({'|'.join(_DAYS)})[a-z]*"
_TIME = r"([01]?\d|2[0-4])(?:[:.](00|15|30|45))?"
_PERIOD = re.compile(rf"(?:{_DAY}(?: ?- ?{_DAY})?)? ?(?:{_TIME} ?- ?{_TIME})?")


@dataclass(frozen=True)
class Hours:
    """The coming week as quarter hours of Unix time, so that plants in any zone can be compared."""

    slots: int = _ALL

    @classmethod
    def parse(cls, text: str | None, now: float) -> Self:
        """Read periods in this machine's local time. One that passes midnight belongs to its first day."""
        if not text or text.strip().lower() == "always":
            return cls()
        return cls(_week_from(int(now // SLOT_SECONDS), text, time.tzname))

    @classmethod
    def common(cls, each: Iterable["Hours"]) -> Self:
        return cls(reduce(and_, (hours.slots for hours in each), _ALL))

    def is_open(self, now: float) -> bool:
        return bool(self.slots >> int(now // SLOT_SECONDS) % _SLOTS & 1)

    def finish(self, now: float, work: float) -> float | None:
        """Return when that many open seconds will have passed; None if these hours never open."""
        if not self.slots & _ALL:
            return None
        weeks, work = divmod(work, (self.slots & _ALL).bit_count() * SLOT_SECONDS)
        now += weeks * _SLOTS * SLOT_SECONDS
        while True:
            left = SLOT_SECONDS - now % SLOT_SECONDS
            if self.is_open(now):
                if work <= left:
                    return now + work
                work -= left
            now += left


@lru_cache(1)
def _week_from(first: int, text: str, _zone: tuple[str, str]) -> int:
    """An agent asks before each poll."""
    local = {slot for period in re.split("[,;]", text) for slot in _local_slots(period)}
    slots = 0
    for slot in range(first, first + _SLOTS):
        clock = datetime.fromtimestamp(slot * SLOT_SECONDS)
        slots |= (
            clock.weekday() * _SLOTS_A_DAY + clock.hour * 4 + clock.minute // 15 in local
        ) << slot % _SLOTS
    return slots


def _local_slots(period: str) -> list[int]:
    text = " ".join(period.lower().replace("\N{EN DASH}", "-").split())
    found = _PERIOD.fullmatch(text)
    if not found or not text:
        raise UserError(
            f"'{period.strip()}' is not a period such as 'Mon-Fri 18:00-06:00', 'Sat-Sun' or "
            "'22:15-05:45'. Use quarter hours."
        )
    first_day, last_day, *clock = found.groups()
    first = _DAYS.index(first_day or "mon")
    days = (_DAYS.index(last_day or first_day or "sun") - first) % 7 + 1
    start, end = (int(hour or 0) * 4 + int(minute or 0) // 15 for hour, minute in (clock[:2], clock[2:]))
    length = (end - start) % _SLOTS_A_DAY or _SLOTS_A_DAY
    return [
        ((first + day) * _SLOTS_A_DAY + start + slot) % _SLOTS
        for day in range(days)
        for slot in range(length)
    ]
