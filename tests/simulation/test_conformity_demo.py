import json

from fedinspect.api import conformity as api
from fedinspect.simulation import conformity_demo


def test_the_demo_goes_from_meshes_to_checks_that_await_the_inspector(tmp_path, monkeypatch):
    monkeypatch.setattr(conformity_demo, "_network", lambda: "yolov8n")
    monkeypatch.setattr(conformity_demo, "CANVAS", (96, 64))
    scale = conformity_demo.Scale(
        scenes=12, unlabelled_units=1, test_units=2, translator_steps=1, rounds=2, passes=1
    )
    stages = api.demo_conformity(tmp_path, scale)
    assert [stage.name for stage in stages][::5] == ["rendered only", "post-processed"]
    assert "generated" in (tmp_path / "report.html").read_text()
    # A detector that has learnt nothing passes no van. Each was told by its QR code.
    assert [
        one["ok"] for one in json.loads((tmp_path / "results.json").read_text())["verdicts"].values()
    ] == [0, 0]
    assert [check["unit"] for check in api.recent_checks(api.Home.open(tmp_path / "home"))] == [
        "VAN-2001",
        "VAN-2000",
    ]
