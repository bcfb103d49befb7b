import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import fedinspect
from tests.rig.federation import command


def test_init_and_check_lead_to_a_use_case_and_a_preview(cabins, tmp_path):
    usecase = tmp_path / "usecase.yaml"
    command("init", "detection", cabins / "blue", cabins / "red", "--out", usecase)
    assert (
        "exists already" in command("init", "detection", cabins / "red", "--out", usecase, check=False).stderr
    )
    said = command("check", usecase, cabins / "red", "--out", tmp_path / "preview.jpg").stdout
    assert "100 labelled images (YOLO)" in said
    assert "Image size: 192 x 192" in said
    assert (tmp_path / "preview.jpg").read_bytes().startswith(b"\xff\xd8")

    usecase.write_text(usecase.read_text().replace("cabin_with_w", "cab_with_w"))
    refused = command("check", usecase, cabins / "red", "--out", tmp_path / "preview.jpg", check=False)
    assert refused.returncode == 1
    assert re.search(r"generated-\d+\.txt.*no class 'cabin_with_windshield'", refused.stdout)


def test_predict_prints_a_line_for_each_input_and_fails_if_one_is_broken(trained, cabins, tmp_path):
    (tmp_path / "broken.JPG").write_text("no image")
    done = command(
        "predict",
        trained.folder,
        cabins / "test/generated-0001.jpg",
        tmp_path,
        "--json",
        "--min-confidence",
        0.05,
        check=False,
    )
    good, broken = map(json.loads, done.stdout.splitlines())
    assert {"input", "verdict", "score", "release", "detections"} <= good.keys()
    assert good["detections"][0].keys() == {"class", "confidence", "box"}
    assert (broken["verdict"], done.returncode) == ("error", 1)


def test_options_can_come_from_the_environment(trained, cabins):
    done = command(
        "evaluate", trained.folder, cabins / "test", env=os.environ | {"FEDINSPECT_EVALUATE_JSON": "1"}
    )
    assert json.loads(done.stdout)["mAP50"] == trained.federated


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("init segmentation .", "task must be one of"),
        ("check nowhere.yaml .", "'fedinspect init' writes one"),
        ("predict . LICENSE", "not a release"),
        ("server status --home nowhere", "Run 'fedinspect server start'"),
        ("client run --home nowhere", "Run 'fedinspect client join'"),
        ("repeat nowhere", "has no run.json"),
        ("--plugin nowhere.py predict . LICENSE", "not a Python file"),
    ],
)
def test_mistake_gives_one_message(arguments, message):
    done = command(*arguments.split(), check=False)
    assert done.returncode == 1
    assert message in done.stderr


def modules_after(arguments):
    script = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules)); from fedinspect.cli import "
        "main; main()"
    )
    return set(
        subprocess.run(
            [sys.executable, "-c", script, *map(str, arguments)], capture_output=True, text=True, check=True
        ).stdout.split()
    )


def test_help_and_predict_load_no_torch(trained, cabins):
    assert not modules_after(["--help"]) & {"torch", "numpy", "flwr", "pydantic"}
    assert not modules_after(["predict", trained.folder, cabins / "test/generated-0001.jpg"]) & {
        "torch",
        "flwr",
    }


def test_only_the_adapter_imports_flowers_private_modules():
    package = Path(fedinspect.__file__).parent
    outside = [file for file in package.rglob("*.py") if file.parent != package / "federation" / "flower"]
    imported = {
        name for file in outside for name in re.findall(r"(?:from|import) (flwr[\w.]*)", file.read_text())
    }
    assert imported == {"flwr.app", "flwr.serverapp"}
