import json

import numpy as np
import polars as pl
import pytest

from fedinspect.client.sampling import playback
from fedinspect.datasets.scenes.moulding import FAULTS, moulded_parts, write_parts
from fedinspect.errors import UserError
from fedinspect.simulation.replay import replay
from tests.rig.drift import drifting_process
from tests.rig.federation import REPOSITORY, command
from tests.rig.process import process_release

LENSES = REPOSITORY.parent / "shared/data/lens-moulding/stream.csv"


@pytest.fixture(scope="module")
def parts():
    return moulded_parts(FAULTS, 800, seed=4)


def test_command_prints_each_policy_and_draws_the_comparisons(parts, tmp_path):
    leaky = parts.with_columns(code=pl.when(result="NOK").then(pl.lit("E7"))).rename({"result": "<b>lab"})
    table = write_parts(tmp_path / "line", leaky, style=1)
    done = command(
        "sampling", "replay", table, "--result-column", "<b>lab", "--budget", 0.1, "--json", "--out", tmp_path
    )
    figures = json.loads(done.stdout)
    assert list(figures) == ["smart", "periodic", "random"]
    assert {(own["parts"], own["defects"]) for own in figures.values()} == {
        (640, (parts["result"][160:] == "NOK").sum())
    }
    assert max(own["inspected"] for own in figures.values()) == 64
    assert figures["smart"]["defects_caught"] > 3 * figures["periodic"]["defects_caught"]
    assert "code: it is filled only for defective parts; left out" in done.stderr
    report = (tmp_path / "report.html").read_text()
    assert all(
        title in report for title in ("Accuracy against labels spent", "Class balance", "Scrap made since")
    )


def test_smart_policy_sees_no_result_that_it_did_not_pay_for(parts, tmp_path):
    first = replay(write_parts(tmp_path / "a", parts))
    unpaid = pl.Series([False] * first.warm_up + [why is None for why in first.sent["smart"]])
    other = parts.with_columns(result=pl.when(unpaid).then(pl.lit("NOK")).otherwise("result"))
    assert replay(write_parts(tmp_path / "b", other)).sent == first.sent


def test_a_result_that_is_not_back_yet_teaches_nothing(parts, tmp_path):
    other = pl.concat([parts[:160], parts[160:].with_columns(result=pl.lit("OK"))])
    first, second = (
        replay(write_parts(tmp_path / "a", own), delay=640).sent["smart"] for own in (parts, other)
    )
    assert first == second


def test_a_release_needs_no_warm_up(parts, tmp_path):
    smart = replay(
        write_parts(tmp_path / "line", parts), release=process_release(tmp_path), warm_up=0
    ).figures()["smart"]
    assert smart["defects_caught"] > 0.7 * smart["defects"]


def test_a_drift_is_caught_before_it_makes_much_scrap(tmp_path):
    scrap = np.zeros(2)
    for seed in range(100, 105):
        values, defective = drifting_process(seed, 1500)
        table = pl.DataFrame(values).with_columns(result=np.where(defective, "nok", "ok"))
        played = replay(write_parts(tmp_path / "drift", table), delay=0)
        scrap += [played.scrap_before_detection(name) for name in ("smart", "periodic")]
    assert 4 * scrap[0] < scrap[1]


def test_scrap_counts_what_is_made_until_the_lab_answers():
    defective, sent = [True, False, True, True, True], [None, "periodic", "periodic", None, None]
    assert [playback.scrap_before_detection(sent, defective, delay) for delay in (0, 1, 9)] == [1, 2, 3]
    assert playback.scrap_before_detection([None] * 5, defective, 0) == 4


def test_mistakes_are_named(parts, tmp_path):
    table = write_parts(tmp_path / "line", parts)
    mistakes = {
        "such as 0.1": {"budget": 10},
        "lacks these": {"result_column": "lab"},
        "warm-up": {"warm_up": 800},
    }
    for cause, options in mistakes.items():
        with pytest.raises(UserError, match=cause):
            replay(table, **options)


@pytest.mark.skipif(not LENSES.exists(), reason="the lens moulding data is not here")
def test_most_waste_lenses_are_caught_within_the_budget():
    smart = replay(LENSES, shuffle=True, seed=1001).figures()["smart"]
    assert smart["inspected"] <= 0.1 * smart["parts"]
    assert smart["defects_caught"] >= 0.5 * smart["defects"]
