import json

import pytest

from fedinspect.api import conformity as api
from fedinspect.errors import UserError
from fedinspect.shared_models import pretrained
from fedinspect.simulation import conformity_demo


def test_the_demo_goes_from_meshes_to_checks_that_await_the_inspector(tmp_path):
    scale = conformity_demo.Scale(
        scenes=16, unlabelled_units=1, test_units=2, translator_steps=1, first_steps=2, further_steps=1,
        steps_a_round=1, network="yolov8n", canvas=(96, 64),
    )  # fmt: skip
    stages = api.demo_conformity(tmp_path, scale)
    assert [stage.name for stage in stages][::4] == ["rendered only", "post-processed"]
    assert "generated" in (tmp_path / "report.html").read_text()
    # A detector that has learnt nothing passes no van. Each was told by its QR code.
    assert [
        one["ok"] for one in json.loads((tmp_path / "results.json").read_text())["verdicts"].values()
    ] == [0, 0]
    assert [check["unit"] for check in api.recent_checks(api.Home.open(tmp_path / "home"))] == [
        "VAN-2001",
        "VAN-2000",
    ]


def test_without_the_pretrained_weights_the_demo_stops_before_it_begins(tmp_path, monkeypatch):
    def offline(*_):
        raise ConnectionError

    monkeypatch.setattr(pretrained, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(pretrained, "hf_hub_download", offline)
    with pytest.raises(UserError, match="cannot be reached"):
        api.demo_conformity(tmp_path / "demo")
    assert not (tmp_path / "demo").exists()
