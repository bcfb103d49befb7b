import csv
import io
import json
import sqlite3
from contextlib import closing

import pytest
import xlsxwriter

from fedinspect.api import line as api
from fedinspect.api import parse_usecase
from fedinspect.client.home import Agreement, PlantHome
from fedinspect.client.line.history import retention
from fedinspect.client.line.settings import Keeping
from fedinspect.client.training_data import training_data
from fedinspect.federation.documents import Signed
from tests.rig.federation import REPOSITORY, command, until
from tests.rig.line import CLASSES, picture, serving

RUST = [{"class": "rust", "box": [32, 48, 48, 64]}]


def labels(client):
    return {verdict["part_id"]: verdict["label"] for verdict in client.verdicts()}


def trained_on(root, usecase, data):
    agreement = Agreement(Signed(text=json.dumps(usecase.document()), signature=""), data, {})
    return training_data(PlantHome.open(root, create=True), agreement)


def test_results_come_late_and_out_of_order_and_the_sampler_hears_at_once(tmp_path):
    with serving(tmp_path, {"lab_budget": 0.5}) as client:
        for number in range(30):
            client.inspect(picture(150, number), f"P{number}")
        queue = [verdict["part_id"] for verdict in client.get("/v1/lab").json()]
        assert 2 <= len(queue) <= 15
        heard = []
        client.line.station("press").lab.sampler.learn = heard.extend
        client.label("nok", part_id=queue[-1], measured="2026-01-02T10:00Z").raise_for_status()
        assert [result.defective for result in heard] == [True]
        client.label("ok", part_id=queue[-1], measured="2026-01-01T10:00Z").raise_for_status()
        client.label("void", part_id=queue[0]).raise_for_status()
        assert (labels(client)[queue[-1]], heard[-1].defective) == ("nok", True)
        assert [verdict["part_id"] for verdict in client.get("/v1/lab").json()] == queue[1:-1]

        api.add_label(client.home, api.Label(part_id=queue[-1], result="ok"), "another process")
        until(lambda: not heard[-1].defective)


def test_labels_that_do_not_fit_are_named_and_the_others_stored(tmp_path):
    with serving(tmp_path) as client:
        client.inspect(picture(150), "A")
        given = [
            {"part_id": "B", "result": "ok"},
            {"part_id": "A", "result": "nok", "boxes": [{"class": "dent", "box": [1, 1, 2, 2]}]},
            {"part_id": "A", "result": "ok", "boxes": RUST},
            {"part_id": "A", "result": "nok", "boxes": [{"class": "rust", "box": [500, 1, 600, 2]}]},
            {"part_id": "A", "result": "nok", "boxes": RUST},
        ]
        receipt = client.post("/v1/labels?by=lab", json=given).json()
        causes = ("part 'B'", "no class 'dent'", "is not ok", "outside")
        assert all(cause in problem for cause, problem in zip(causes, receipt["problems"], strict=True))
        assert (receipt["stored"], labels(client)) == (1, {"A": "nok"})
        assert "by" in client.post("/v1/labels", json=given[-1]).json()["problems"][0]


def test_a_growing_lab_file_never_undoes_a_correction(tmp_path):
    with serving(tmp_path) as client:
        for name in ("007", "8", "9"):
            client.inspect(picture(), name)
        table = tmp_path / "lab.csv"
        table.write_bytes(b"\xef\xbb\xbfPart ID;Result\r\n007;n.i.O.\r\n8;\r\n9;perhaps\r\n")
        done = command("line", "label", table, "--home", tmp_path / "home", check=False)
        assert (done.returncode, "line 4: 'perhaps'" in done.stderr) == (1, True)
        assert labels(client) == {"007": "nok", "8": None, "9": None}

        client.label("ok", part_id="007")
        client.inspect(picture(), "007")  # reworked
        with xlsxwriter.Workbook(content := io.BytesIO()) as book:
            sheet = book.add_worksheet()
            for at, row in enumerate([("part", "result"), ("007", "nok"), (8, "pass")]):
                sheet.write_row(at, 0, row)
        receipt = client.post(
            "/v1/labels/file?by=lab", files={"file": ("lab.xlsx", content.getvalue())}
        ).json()
        assert receipt == {"stored": 1, "known": 1, "problems": []}
        assert [verdict["label"] for verdict in client.verdicts()] == ["ok", "ok", None, None]


def test_labelled_parts_join_the_next_runs_training_data(tmp_path):
    data = tmp_path / "data"
    data.mkdir()
    (data / "classes.txt").write_text("rust\nmoss\n")
    for seed in (0, 1):
        (data / f"{seed}.png").write_bytes(picture(150, seed))
        (data / f"{seed}.txt").write_text("1 0.5 0.5 0.2 0.2\n")
    usecase = parse_usecase({"id": "spots", "task": "detection", "classes": CLASSES})
    with serving(tmp_path) as client:
        for seed, result, boxes in (
            (1, "nok", RUST),
            (2, "ok", None),
            (3, "nok", None),
            (4, "void", None),
            (5, "nok", []),
        ):
            client.label(result, id=client.inspect(picture(150, seed))["id"], boxes=boxes).raise_for_status()
        client.label("nok", id=1)  # the lab's word keeps the boxes
    found = {
        i.path.name: (i.classes.tolist(), i.pixel_boxes.round().tolist())
        for i in trained_on(tmp_path / "home", usecase, data).examples
    }
    assert found == {
        "0.png": ([1], [[51, 51, 77, 77]]),
        "part-1.png": ([0], [RUST[0]["box"]]),
        "part-2.png": ([], []),
    }


@pytest.mark.parametrize(("task", "joined"), [("seam", [0, 0, 1]), ("anomaly", [0, 0])])
def test_graded_tasks_take_the_labels_that_they_can_learn_from(tmp_path, task, joined):
    (tmp_path / "data/ok").mkdir(parents=True)
    (tmp_path / "data/ok/0.png").write_bytes(picture())
    with serving(tmp_path) as client:
        for seed, result in ((1, "ok"), (2, "nok")):
            client.label(result, id=client.inspect(picture(0, seed))["id"])
    dataset = trained_on(tmp_path / "home", parse_usecase({"id": "spots", "task": task}), tmp_path / "data")
    assert sorted(image.classes[0] for image in dataset.examples) == joined


def test_retention_bounds_the_disk_and_spares_what_awaits_or_carries_a_label(tmp_path):
    with serving(tmp_path, {"lab_budget": 0.2}) as client:
        answers = [client.inspect(picture(150, seed, ".bmp")) for seed in range(60)]
        labelled = next(answer["id"] for answer in answers if not answer["lab"])
        client.label("ok", id=labelled)
        spared = {labelled, *(answer["id"] for answer in answers if answer["lab"])}
        assert len(spared) > 1

        def with_picture():
            return {
                v["id"] for v in client.verdicts() if client.get(f"/v1/verdicts/{v['id']}/picture").is_success
            }

        assert retention.enforce(client.home, Keeping(gigabytes=0.0015)) is None
        assert 1e6 < sum(file.stat().st_size for file in client.home.folder.rglob("*.bmp")) < 1.5e6
        assert (len(client.verdicts()), with_picture() >= spared | {60}) == (60, True)
        client.line.alarms.set("press", "source", "away")
        retention.enforce(client.home, Keeping(days=1e-9))
        events = {entry.get("what") for entry in api.history(client.home)}
        assert ("source alarm" in events, "started the release" in events) == (False, True)
        assert {verdict["id"] for verdict in client.verdicts()} == with_picture() == spared
        assert len(list(client.home.folder.rglob("*.bmp"))) == len(spared)
        assert "must be kept" in retention.enforce(client.home, Keeping(gigabytes=1e-6))
        assert client.inspect(picture())["id"] == 61


def test_the_audit_export_holds_everything_and_no_formula(tmp_path):
    with serving(tmp_path) as client:
        answer = client.inspect(picture(150), "=1+1")
        client.label("nok", id=answer["id"], boxes=RUST, note="@seen,\ntwice")
        command("line", "export", tmp_path / "audit.csv", "--home", tmp_path / "home")
        assert client.get("/v1/audit").content == (tmp_path / "audit.csv").read_bytes()
        assert client.get("/v1/audit?format=jsonl&until=2020-01-01T00:00Z").text == ""
    with (tmp_path / "audit.csv").open(encoding="utf-8-sig", newline="") as file:
        *events, verdict, label = csv.DictReader(file)
    assert "started the release" in {event["what"] for event in events}
    assert verdict["part_id"] == "'=1+1"
    assert all(
        verdict[name] == str(answer[name])
        for name in ("time", "station", "input_sha256", "release", "threshold")
    )
    assert (label["who"], label["detail"], json.loads(label["boxes"])) == ("lab", "'@seen,\ntwice", RUST)


def test_a_backup_brings_back_verdicts_labels_and_the_release(tmp_path):
    with serving(tmp_path) as client:
        client.label("ok", id=client.inspect(picture(), "A")["id"])
        client.inspect(picture(), "B")
        client.home.backup(tmp_path / "backup")
        since = client.inspect(picture())["id"]
    (tmp_path / "new").mkdir()
    api.Home.restore(tmp_path / "backup", tmp_path / "new/home")
    with serving(tmp_path / "new") as client:
        assert (labels(client), client.get("/v1/verdicts/1/picture").content) == (
            {"A": "ok", "B": None},
            picture(),
        )
        assert "/v1/verdicts/2/picture" not in client.get("/").text
        assert client.inspect(picture())["id"] > since
        assert "no verdict" in client.label("nok", id=since).json()["problems"][0]


def test_the_first_format_opens(tmp_path):
    (tmp_path / "line").mkdir()
    with closing(sqlite3.connect(tmp_path / "line/state.sqlite")) as database:
        database.executescript((REPOSITORY / "tests/stored/line-1.sql").read_text())
    home = api.Home.open(tmp_path)
    assert api.status(home)["stations"][0]["release"].startswith("spots-v1")
    assert [entry["label"] for entry in api.history(home) if entry["kind"] != "event"] == ["nok", "nok"]
