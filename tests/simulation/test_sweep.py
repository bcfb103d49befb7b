import csv
import json
import statistics

import pytest

from fedinspect.api import UserError, simulate, sweep
from fedinspect.api.plugins import Strategy, register_strategy
from fedinspect.simulation.experiment import Experiment
from tests.rig.federation import command
from tests.rig.research import TASK, TRIMMED_MEAN, brightness, saved


def test_command_gives_a_table_and_a_plot_of_single_runs(parts, tmp_path):
    options = ["--plants", 4, "--seeds", "0-1,5", "--splits", "iid,dirichlet:0,3", "--out", tmp_path / "out"]
    options += ["--strategies", "fedavg, trimmed-mean:0.25", "--plugin", TASK, "--plugin", TRIMMED_MEAN]
    said = command("sweep", saved(brightness(2), tmp_path), parts, *options).stdout
    *others, last = csv.DictReader((tmp_path / "out/sweep.csv").read_text().splitlines())
    assert (len(others), last["split"], last["strategy"]) == (3, "dirichlet:0.3", "trimmed-mean:0.25")
    settings = {"plants": 4, "split": last["split"], "strategy": last["strategy"]}
    scores = [
        simulate(brightness(2), [parts], seed=seed, out=tmp_path / str(seed), **settings).federated
        for seed in (0, 1, 5)
    ]
    assert [float(last[f"seed_{seed}"]) for seed in (0, 1, 5)] == scores
    assert float(last["sd"]) == pytest.approx(statistics.stdev(scores), abs=1e-6)
    assert f"{statistics.mean(scores):.3f}" in said.splitlines()[4]
    assert (tmp_path / "out/sweep.png").read_bytes().startswith(b"\x89PNG")
    assert "dirichlet-0.3/fedavg/seed-5/report.html" in (tmp_path / "out/sweep.html").read_text()


def test_interrupted_sweep_keeps_its_finished_runs(parts, tmp_path, monkeypatch):
    begun, run = [], Experiment.run

    def counted(self, engine, out):
        begun.append(self.setup.seed)
        if len(begun) == 3:
            raise KeyboardInterrupt
        return run(self, engine, out)

    monkeypatch.setattr(Experiment, "run", counted)
    with pytest.raises(KeyboardInterrupt):
        sweep(brightness(1), [parts], plants=2, out=tmp_path)
    assert list(json.loads((tmp_path / "sweep.json").read_text())["cells"][0]["scores"]) == ["0", "1"]
    (cell,) = sweep(brightness(1), [parts], plants=2, seeds=range(4), out=tmp_path).cells
    assert (begun, list(cell.scores)) == ([0, 1, 2, 2, 3], [0, 1, 2, 3])
    with pytest.raises(UserError, match="other settings or data"):
        sweep(brightness(2), [parts], plants=2, out=tmp_path)


def test_run_that_diverges_is_listed_and_the_others_go_on(parts, tmp_path):
    class Wild(Strategy):
        def step(self, change, memory):
            return change + float("inf")

    register_strategy("wild", Wild)
    wild, plain = sweep(brightness(1), [parts], seeds=[0], strategies=["wild", "fedavg"], out=tmp_path).cells
    assert "finite numbers" in wild.failures[0]
    assert (wild.mean, len(plain.runs)) == (None, 1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"strategies": ["fedavg", "fedsgd"]}, "no strategy 'fedsgd'"),
        ({"strategies": ["fedavg", "fedprox"]}, "no proximal term"),
        ({"plants": 2, "splits": ["iid", "classes:0"]}, "must be iid"),
        ({"splits": ["iid"]}, "give --plants"),
        ({"seeds": range(5000)}, "1 to 1000 runs"),
    ],
)
def test_mistake_in_any_run_is_refused_before_the_first(parts, tmp_path, settings, message):
    with pytest.raises(UserError, match=message):
        sweep(brightness(), [parts], out=tmp_path, **settings)
    assert not list(tmp_path.iterdir())
