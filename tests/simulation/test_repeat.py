import json
import shutil
from pathlib import Path

import pytest

from fedinspect.api import Conditions, UserError, repeat, simulate
from tests.rig.federation import command
from tests.rig.research import TASK, brightness, write_parts


@pytest.fixture
def run(tmp_path):
    plants = [write_parts(tmp_path / name, 30, seed) for seed, name in enumerate(("north", "south", "west"))]
    return simulate(
        brightness().with_training(quantise=False),
        plants,
        seed=7,
        conditions=Conditions(dropout=0.2),
        out=tmp_path / "run",
    )


def edit(file, change):
    content = json.loads(file.read_text())
    change(content)
    file.write_text(json.dumps(content))


def test_run_saves_its_split_settings_and_versions(parts, tmp_path):
    simulate(brightness(), [parts], plants=3, split="Dirichlet:0,5", out=tmp_path)
    record, split = (json.loads((tmp_path / name).read_text()) for name in ("run.json", "split.json"))
    assert (record["usecase"]["step_size"], record["setup"]["split"]) == (1, "dirichlet:0.5")
    assert {"fedinspect", "python", "flwr", "numpy", "torch", "processor"} <= record["machine"].keys()
    assert list(record["hashes"]["code"]) == [TASK.name]
    dealt = [name for plant in split["plants"].values() for names in plant.values() for name in names]
    assert sorted(dealt) == sorted(file.relative_to(parts).as_posix() for file in parts.rglob("*.png"))


def test_command_repeats_a_run_but_loads_no_plugin_unasked(run, tmp_path):
    assert "--plugin" in command("repeat", run.folder, check=False).stderr
    assert "the same, to the bit" in command("repeat", run.folder, "--plugin", TASK).stdout
    assert (tmp_path / "run-repeat-1/release").is_dir()
    with pytest.raises(UserError, match="nothing would be trained"):
        repeat(run.folder, out=run.folder)


def test_data_may_have_moved_and_been_renamed(run, tmp_path):
    moved = [shutil.move(tmp_path / name, tmp_path / f"{name}-old") for name in ("north", "south", "west")]
    with pytest.raises(UserError, match="Give its new place with --data"):
        repeat(run.folder)
    again = repeat(run.folder, data=moved)
    assert (again.same, again.differences) == (True, [])


def test_other_data_and_versions_are_named(run, tmp_path):
    training = json.loads((run.folder / "split.json").read_text())["plants"]["south"]["training"]
    (tmp_path / "south" / training[0]).unlink()
    edit(run.folder / "run.json", lambda record: record["machine"].update(numpy="1.0"))
    done = command("repeat", run.folder, "--plugin", TASK, check=False)
    assert done.returncode == 1
    assert f"the data of south is not the same: 1 gone, such as {training[0]}" in done.stdout
    assert ", not 1.0" in done.stdout


def test_record_that_cannot_be_used_is_refused(run, tmp_path):
    with pytest.raises(UserError, match=r"has no run\.json"):
        repeat(tmp_path)
    for change, message in (({"model_sha256": None}, "has not ended"), ({"format": 2}, "newer format")):
        edit(run.folder / "run.json", lambda record, change=change: record.update(change))
        with pytest.raises(UserError, match=message):
            repeat(run.folder)


def test_record_of_format_1_opens(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "stored/run-1.json", tmp_path / "run.json")
    with pytest.raises(UserError, match="blue-plant is not there"):
        repeat(tmp_path)
