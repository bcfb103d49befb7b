import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from fedinspect import api
from fedinspect.client.releases import current_release
from fedinspect.datasets.scenes.moulding import FAULTS, FEATURES, moulded_parts, write_parts
from fedinspect.datasets.tables.table import read_table
from fedinspect.server import usecases
from fedinspect.shared_models.process.network import Network, loss_and_gradient
from fedinspect.shared_models.task import Local, Scoring, SharedModel
from fedinspect.shared_models.tasks import make_task, read_data
from fedinspect.simulation.benefit import compare
from tests.rig.federation import until
from tests.rig.process import BAD_ROW, GOOD_ROW, NEW_ROW, process_release, process_usecase


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return process_release(tmp_path_factory.mktemp("process"))


@pytest.fixture(scope="module")
def inspector(release):
    return api.open_inspector(release)


def numbers_usecase(*names, **settings):
    return process_usecase(features=dict.fromkeys(names, "number"), **settings)


def table_of(stem, **columns):
    return write_parts(stem, pl.DataFrame({"result": "ok"} | columns).fill_nan(None))


def test_plants_that_each_know_one_fault_find_all_three_together(tmp_path):
    results = api.demo("process", tmp_path)
    assert results.federated > max(0.99, results.pooled - 0.002, *results.alone.values())
    assert "all rows pooled" in (tmp_path / "report.html").read_text()


def test_the_model_is_the_pooled_one_even_if_each_plant_runs_another_range(tmp_path):
    heat, speed = (
        np.sort(np.random.default_rng(0).normal(size=900)),
        np.random.default_rng(1).normal(size=900),
    )
    parts = pl.DataFrame(
        {"heat": heat, "speed": speed, "result": np.where(abs(heat + speed) > 2.5, "nok", "ok")}
    )
    tables = [write_parts(tmp_path / f"p{at}", parts[300 * at : 300 * at + 300]) for at in range(3)]
    api.simulate(numbers_usecase("heat", "speed"), tables, compare=True, out=tmp_path / "run")
    federated, pooled = (
        [one.inspection.score for one in api.predict([tmp_path / "run" / name], tables)]
        for name in ("release", "pooled")
    )
    assert federated == pytest.approx(pooled, abs=0.03)


@pytest.mark.parametrize("neural", [True, False])
def test_gradient_is_the_slope_of_the_loss(neural):
    random, network = np.random.default_rng(0), Network(5, neural=neural)
    weights, direction = random.normal(0, 0.3, (2, network.size))
    inputs, defective = random.normal(size=(40, 5)), random.random(40) < 0.3

    def at(vector):
        return loss_and_gradient(network.named(vector), inputs, defective, shift=-1, prior=0.1)

    slope = (at(weights + 1e-6 * direction)[0] - at(weights - 1e-6 * direction)[0]) / 2e-6
    assert network.vector(at(weights)[1]) @ direction == pytest.approx(slope, rel=1e-3)


def test_a_real_federation_releases_gates_and_lets_a_plant_compare(federation, tmp_path):
    usecase = process_usecase(training={"rounds": 20})
    usecases.add(federation.home, usecase)
    tables = {
        name: write_parts(tmp_path / "tables" / name, moulded_parts([fault], 900, seed=style), style)
        for style, (name, fault) in enumerate(zip("abc", FAULTS, strict=True))
    }
    for name, table in tables.items():
        federation.join(name)
        federation.contribute(name, usecase.id, table, min_plants=3)
        federation.start_agent(name)
    federation.await_online(*tables)
    assert federation.await_end(federation.train(usecase.id))["state"] == "released"
    received = until(lambda: current_release(federation.plant("a"), usecase.id))
    simulated = api.simulate(usecase, list(tables.values()), out=tmp_path / "simulated")
    assert received.part("weights.safetensors") == api.Release.open(simulated.folder).part(
        "weights.safetensors"
    )

    benefit = compare(federation.plant("a"), usecase.id)
    assert "own rows" in benefit.answer
    assert min(estimate.value for estimate in benefit.scores.values()) > 0.9

    wrong = moulded_parts(FAULTS, 9000, seed=7).with_columns(
        pl.col("result").replace({"OK": "NOK", "NOK": "OK"})
    )
    wrong.write_parquet(tables["c"])
    assert federation.await_end(federation.train(usecase.id))["state"] == "held"


def test_verdict_names_its_cause(inspector):
    good, bad, new = map(inspector.inspect, (GOOD_ROW, BAD_ROW, NEW_ROW))
    assert (good.verdict, bad.verdict, new.verdict) == ("ok", "nok", "unsure")
    assert bad.reason.startswith(("injection pressure is high", "clamping force is low"))
    assert (good.novel, new.novel) == (False, True)
    assert "screw speed is high" in new.reason


@pytest.mark.parametrize(
    ("change", "verdict", "reason"),
    [
        ({"material": "PEEK"}, "unsure", "material has a value that no plant trained on"),
        ({"cooling time": None}, "unsure", "cooling time is missing"),
        ({"hall humidity": "n/a", "material": " abs", "cooling time": "18,0", "id": "7"}, "ok", ""),
        ({"cooling time": "long"}, "error", "cooling time: 'long' is not a number"),
        ({"cooling time": "1,234"}, "error", "decimal comma or a thousands mark"),
        ({"cooling time": 10**400}, "error", "infinite"),
        ({"cooling time": [18]}, "error", "not a number"),
        (dict.fromkeys(FEATURES), "error", "no parameter has a value"),
    ],
)
def test_a_row_with_something_wrong_is_never_ok(inspector, change, verdict, reason):
    found = inspector.inspect(json.dumps(GOOD_ROW | change).encode())
    assert (found.verdict, reason in found.reason) == (verdict, True)


def test_wrong_kind_of_input_is_an_error(inspector):
    for part in (b"\xff\xd8 a photo", b"[1, 2]", {"material": "PP"}):
        assert inspector.inspect(part).verdict == "error"


def test_every_format_and_interface_gives_the_same_scores(release, inspector, tmp_path):
    parts = moulded_parts(FAULTS, 200, seed=5)
    files = [write_parts(tmp_path / f"style-{style}", parts, style) for style in range(3)]
    parts.write_excel(tmp_path / "book.xlsx")
    expected = [inspector.inspect(row).score for row in parts.iter_rows(named=True)]
    digests = set()
    for file in (*files, tmp_path / "book.xlsx"):
        assert [one.inspection.score for one in api.predict([release], [file])] == pytest.approx(
            expected, abs=1e-5
        )
        assert [inspector.inspect(row).score for row in inspector.rows_of(read_table(file))] == expected
        digests.add(read_data(inspector.usecase, file).digest())
    assert len(digests) == 1


def test_predict_marks_a_copy_and_keeps_text_as_text(release, tmp_path):
    rows = pl.DataFrame([GOOD_ROW, BAD_ROW, GOOD_ROW]).with_columns(
        pl.Series("note", ["=1+1", "-2.5", ""]), pl.Series("screw speed", ["120", "120", "fast"])
    )
    file = write_parts(tmp_path / "shift", rows.rename({"material": "Werkstoff"}))
    with pytest.raises(api.UserError, match=r"(?s)lacks these columns.*material.*Werkstoff"):
        list(api.predict([release], [file]))
    found = list(api.predict([release], [file], out=tmp_path, renames={"Werkstoff": "material"}))
    assert [(one.fields()["row"], one.fields()["verdict"]) for one in found] == [
        (2, "ok"),
        (3, "nok"),
        (4, "error"),
    ]
    marked = read_table(tmp_path / "shift.marked.csv")
    assert marked.texts("predicted verdict") == ["ok", "nok", "error"]
    assert marked.texts("note") == ["'=1+1", "-2.5", ""]


def test_inspecting_a_row_needs_neither_torch_nor_a_table_library(release):
    program = (
        "import sys, pathlib; from fedinspect.shared_models.inspection import open_inspector;"
        f"print(open_inspector(pathlib.Path({str(release)!r})).inspect({GOOD_ROW}).verdict,"
        "{'torch', 'polars', 'openvino'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "ok set()\n"


def test_init_keeps_parameters_and_points_out_what_gives_the_result_away(tmp_path, caplog):
    parts, random = moulded_parts(FAULTS, 600, seed=1), np.random.default_rng(0)
    bad = (parts["result"] == "NOK").to_numpy()
    extras = {
        "shot": np.arange(600),
        "Cavity No": random.integers(4, size=600),
        "Bore ID": random.normal(8, 0.1, 600),
        "lot": np.arange(600) // 100,
        "defect code": np.where(bad, "E7", ""),
        "bin": np.where(bad, "red", "green"),
        "lab: deviation": random.normal(size=600) + 8 * bad * random.choice([-1, 1], 600),
    }
    table = write_parts(
        tmp_path / "line", parts.with_columns(**{k: pl.Series(v) for k, v in extras.items()}), 1
    )
    usecase = api.init("process", [table], tmp_path / "usecase.yaml")
    assert usecase.features == FEATURES | {"Cavity No": "category", "Bore ID": "number"}
    for name in ("defect code", "bin", "lab: deviation"):
        assert f"'{name}' gives the result away" in caplog.text
    assert api.check(usecase, table).preview().startswith(b"\xff\xd8")


def test_results_in_numbers_go_by_the_rarer_or_by_a_map(tmp_path):
    heat = np.random.default_rng(0).normal(size=60)
    rare = table_of(tmp_path / "rare", heat=heat, result=[-1.0] * 55 + [1.0] * 5)
    drafted = api.init("process", [rare], tmp_path / "lenses.yaml")
    assert drafted.id == "lenses"  # which is public, unlike the table's name
    assert (drafted.id, drafted.results) == ("lenses", {"-1": "ok", "1": "nok"})
    even = table_of(tmp_path / "even", heat=heat, result=[0, 1] * 30)
    with pytest.raises(api.UserError, match=r"row 2: the result '0' is neither ok nor nok.* holds: 1"):
        api.init("process", [even], tmp_path / "b.yaml")
    usecase = api.init("process", [even], tmp_path / "b.yaml", renames={"0": "nok", "1": "ok"})
    assert read_data(usecase, even).class_counts().tolist() == [30, 30]


def run_sums(usecase, tables):
    """Return the facts that the steps before training settle, and all that each plant sent for them."""
    task, sent = make_task(usecase), []
    model = task.start(0)[0]
    plants = [read_data(usecase, table) for table in tables]
    for step in task.plan():
        if step.phase == "train":
            break
        phase = task.phases[step.phase]
        own = [phase.contribute(step, model, Local(data, data, (0,))).statistics for data in plants]
        sums = {name: sum(np.asarray(one[name], float) for one in own) for name in own[0]}
        model = SharedModel(model.weights, model.facts | phase.absorb(step, model.facts, sums).facts)
        sent.append(own)
    return model.facts, sent


def test_summed_scaling_is_the_pooled_one_in_any_unit(tmp_path):
    random = np.random.default_rng(0)
    means, spreads = np.array([2e11, 3e-9, 0]), np.array([1e8, 1e-10, 5])
    plants = [means + spreads * (random.normal(size=(300, 3)) + shift) for shift in (-1, 1)]
    tables = [
        table_of(tmp_path / f"p{at}", **dict(zip("abc", own.T, strict=True))) for at, own in enumerate(plants)
    ]
    usecase = numbers_usecase(*"abc", training={"rounds": 1, "validation_share": 0.01})
    api.simulate(usecase, tables, out=tmp_path / "run")
    mean, spread = make_task(usecase).model_of(api.Release.open(tmp_path / "run")).facts["scaling"]
    pooled = np.vstack(plants)
    assert (mean - pooled.mean(axis=0)) / spreads == pytest.approx([0] * 3, abs=0.03)
    assert spread / pooled.std(axis=0) == pytest.approx([1] * 3, abs=0.03)


def test_no_sum_singles_out_a_row(tmp_path):
    heat = np.random.default_rng(0).normal(size=200)
    lone = np.arange(200) == 7

    def scatter(value):
        columns = {"heat": heat, "setting": np.where(lone, value, 5), "rare": np.where(lone, value, np.nan)}
        sent = run_sums(numbers_usecase(*columns), [table_of(tmp_path / "a", **columns)])[1]
        counts = np.concatenate([own["clusters"][0].ravel() for (own,) in sent if "clusters" in own])
        assert counts[counts > 0].min() >= 5
        return sent[1][0]["moments"], sent[-1][0]["scatter"][1:]

    for first, second in zip(scatter(6), scatter(99), strict=True):
        assert first == pytest.approx(second)
    few = read_data(numbers_usecase("heat"), table_of(tmp_path / "few", heat=heat[:9]))
    assert not few.held_out(0.01)[0].examples


def test_a_combination_is_new_though_each_value_is_known(tmp_path):
    random = np.random.default_rng(0)
    recipes = {"a": (100, 10), "b": (200, 10), "c": (100, 20)}
    tables = [
        table_of(tmp_path / name, heat=random.normal(heat, 2, 300), speed=random.normal(speed, 0.2, 300))
        for name, (heat, speed) in recipes.items()
    ]
    inspector = api.open_inspector(
        api.simulate(numbers_usecase("heat", "speed"), tables, out=tmp_path / "run").folder
    )
    points = [*recipes.values(), (200, 20), (150, 10)]
    assert [inspector.inspect({"heat": h, "speed": s}).novel for h, s in points] == [False] * 3 + [True] * 2


@pytest.mark.parametrize("features", [{"material": "category"}, {"cooling time": "number"}])
def test_a_linear_model_trains_on_a_split_table_of_one_kind_of_column(tmp_path, features):
    table = write_parts(tmp_path / "parts", moulded_parts(["warp"], 900, seed=1))
    usecase = process_usecase(model="linear", features=features)
    results = api.simulate(usecase, [table], plants=3, split="dirichlet:1", out=tmp_path / "run")
    assert api.evaluate(results.folder, table).headline > (0.9 if "cooling time" in features else 0.5)


def test_a_plant_with_only_good_parts_sees_a_shifted_threshold(release, tmp_path):
    task = make_task(usecase := process_usecase())
    good = read_data(
        usecase, write_parts(tmp_path / "good", moulded_parts(FAULTS, 300, 3).filter(result="OK"))
    )
    current, step = task.model_of(api.Release.open(release)), task.plan()[-1]
    shifted = SharedModel(current.weights.copy(), current.facts)
    shifted.weights[0] += 20  # the bias
    scorings = (
        Scoring(
            model.facts, task.phases[step.phase].contribute(step, model, Local(good, good, ())).statistics
        )
        for model in (shifted, current)
    )
    (figure,) = task.compare(*scorings)
    assert figure.candidate < 0.1 < 0.9 < figure.current
