from datetime import datetime

import pytest

from fedinspect.errors import UserError
from fedinspect.federation.hours import Hours


def at(day, hour, minute=0):
    """Day 0 is a Monday."""
    return datetime(2030, 1, 7 + day, hour, minute).timestamp()


@pytest.mark.parametrize(
    ("moment", "is_open"),
    [
        (at(0, 3), False),
        (at(0, 17, 59), False),
        (at(0, 18), True),
        (at(1, 5, 29), True),
        (at(1, 5, 30), False),
        (at(5, 3), True),
        (at(5, 12), False),
        (at(6, 12), True),
    ],
)
def test_night_shift_belongs_to_the_day_it_starts(moment, is_open):
    assert Hours.parse("Monday \N{EN DASH} FRI 18-5.30; sun", at(0, 0)).is_open(moment) == is_open


def test_expected_end_counts_only_the_common_hours():
    common = Hours.common(Hours.parse(text, at(0, 0)) for text in ("22:00-06:00", "20:00-23:00", None))
    assert common.finish(at(0, 12), 1.5 * 3600) == at(1, 22, 30)
    assert Hours.common([common, Hours.parse("08:00-09:00", at(0, 0))]).finish(at(0, 0), 1) is None


@pytest.mark.parametrize("text", ["nights", "25:00-03:00", "18:10-06:00", "mon,,tue"])
def test_unclear_hours_are_refused(text):
    with pytest.raises(UserError, match="not a period"):
        Hours.parse(text, 0)
