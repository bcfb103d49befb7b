import logging

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedinspect.cli.output import say_table
from fedinspect.progress import log, show_progress
from fedinspect.terminal import one_line

FORGED = "a.jpg\n2027-01-01 08:00:00,000 Released steel-v9.\x1b[2J\r\u2028\u202e"


@pytest.fixture
def shown():
    before = log.handlers, log.propagate, log.level
    show_progress(timestamps=True)
    yield
    log.handlers, log.propagate = before[:2]
    log.setLevel(before[2])


@pytest.mark.usefixtures("shown")
def test_a_name_cannot_forge_a_log_line(capsys):
    log.log(logging.WARNING, "%s cannot be read.", FORGED)
    first, second = capsys.readouterr().err.splitlines()
    assert first.endswith(" a.jpg")
    assert second == "  2027-01-01 08:00:00,000 Released steel-v9.?[2J??? cannot be read."


def test_a_name_cannot_forge_a_row(capsys):
    say_table(("part", "verdict"), [(FORGED, "nok")])
    _, row = capsys.readouterr().out.splitlines()
    assert row.endswith("nok")


@given(st.text(min_size=1))
def test_any_text_stays_on_its_line(text):
    assert len(one_line(text).splitlines()) == 1
    assert one_line(text) == text or not text.isprintable()
