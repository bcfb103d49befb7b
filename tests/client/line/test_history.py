import csv
import io
import itertools
import json
import sqlite3
from contextlib import closing
from datetime import datetime

import pytest
import xlsxwriter

from fedinspect.api import line as api
from fedinspect.api import parse_usecase
from fedinspect.client.home import Agreement, PlantHome
from fedinspect.client.line.history import retention, verdicts
from fedinspect.client.line.settings import Keeping
from fedinspect.client.line.sources.rows import among_judged, checksums_of
from fedinspect.client.line.sources.seen import SeenFiles
from fedinspect.client.training_data import training_data
from fedinspect.datasets.tables.table import read_table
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
        assert (labels(client)[queue[-1]], [one.defective for one in heard[-2:]]) == ("nok", [True, None])
        assert [verdict["part_id"] for verdict in client.get("/v1/lab").json()] == queue[1:-1]

        api.add_label(client.home, api.Label(part_id=queue[-1], result="ok"), "another process")
        until(lambda: heard[-1].defective is False)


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


@pytest.mark.parametrize(
    ("spellings", "cause"),
    [
        (("2026-03-01 14:05", "2026-03-31T14:05:00"), None),
        (("1.3.2026 14:05", "31.03.26 14:05"), None),
        (("01/03/2026 14:05", "31/03/2026 14:05"), None),
        (("3/1/2026 2:05 PM", "3/31/2026 2:05 PM"), None),
        (("2026/03/01 14:05", "31-Mar-2026 14:05 CET"), None),
        (("46082,5868056", "46112.5868056"), None),
        (("01/03/2026", "02/03/2026"), "with the day or with the month"),
        (("14:05", "31.02.2026"), "cannot be read"),
    ],
)
def test_a_labs_dates_are_read_as_written_or_refused(tmp_path, spellings, cause):
    with serving(tmp_path) as client:
        client.inspect(picture(), "A-1")
    table = "part_id;result;station;measured\n" + "".join(f"a-1;OK;Press;{text}\n" for text in spellings)
    receipt = api.import_labels(client.home, tmp_path / "lab.csv", "lab", table.encode())
    stored = [datetime.fromtimestamp(at) for (at,) in client.home.database.run("SELECT measured FROM labels")]
    assert stored == ([] if cause else [datetime(2026, 3, day, 14, 5) for day in (1, 31)])
    assert [cause in problem for problem in receipt.problems] == [True] * (2 - len(stored))


@pytest.mark.parametrize("text", ["1.3.2026 14:05 UTC+1", "Sun Mar 01 2026 14:05:00 GMT+0100"])
def test_a_labs_zone_is_ahead_of_utc_by_its_offset(tmp_path, text):
    with serving(tmp_path) as client:
        client.inspect(picture(), "A")
    table = f"part_id;result;measured\nA;ok;{text}\n"
    api.import_labels(client.home, tmp_path / "lab.csv", "lab", table.encode())
    stored = client.home.database.row("SELECT measured FROM labels")["measured"]
    assert stored == datetime.fromisoformat("2026-03-01T13:05Z").timestamp()


def test_letter_case_tells_parts_apart_only_where_it_must(tmp_path):
    with serving(tmp_path) as client:
        for name in ("ab", "AB", "7"):
            client.inspect(picture(), name)
        client.label("ok", part_id="ab").raise_for_status()
        client.label("NOK", part_id=7).raise_for_status()
        assert "AB or ab" in client.label("nok", part_id="Ab").json()["problems"][0]
        assert (labels(client), len(client.verdicts(part_id="ab"))) == (
            {"ab": "ok", "AB": None, "7": "nok"},
            1,
        )
        assert client.get("/?part_id=Ab").text.count("<article") == 2


def test_no_page_or_upkeep_reads_more_of_a_longer_history(tmp_path):
    with serving(tmp_path) as client:
        client.inspect(picture())
    home, steps = client.home, []
    keeper, same = (
        retention.Retention(home),
        "station, via, input_sha256, verdict, score, reason, bytes, findings, time",
    )
    for why in ("novel", None):
        home.database.run(
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3000) "
            f"INSERT INTO verdicts ({same}, part_id, lab, file) SELECT {same}, i, "
            "iif(i % 2, ?, NULL), i FROM n, verdicts WHERE id = 1",
            why,
        )
        keeper.enforce(Keeping())
        client.line.check_verdicts()
        steps.append(0)
        home.database._connection.set_progress_handler(lambda: steps.append(steps.pop() + 1), 100)
        for verdict, station in itertools.product(("ok", "nok", None), ("press", None)):
            verdicts.search(home, station=station, verdict=verdict)
            verdicts.search(home, station=station, verdict=verdict, part_id="x")
            verdicts.lab_queue(home, station=station)
        keeper.enforce(Keeping())
        api.status(home)
        client.line.check_verdicts()
        home.database._connection.set_progress_handler(None, 0)
    assert steps[1] < 1.1 * steps[0]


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

        keeper = retention.Retention(client.home)

        def with_picture():
            return {
                v["id"] for v in client.verdicts() if client.get(f"/v1/verdicts/{v['id']}/picture").is_success
            }

        assert keeper.enforce(Keeping(gigabytes=0.0015)) is None
        assert 1e6 < sum(file.stat().st_size for file in client.home.folder.rglob("*.bmp")) < 1.5e6
        assert (len(client.verdicts()), with_picture() >= spared | {60}) == (60, True)
        client.line.alarms.set("press", "source", "away")
        keeper.enforce(Keeping(days=1e-9))
        events = {entry.get("what") for entry in api.history(client.home)}
        assert ("source alarm" in events, "started the release" in events) == (False, True)
        assert {verdict["id"] for verdict in client.verdicts()} == with_picture() == spared
        assert len(list(client.home.folder.rglob("*.bmp"))) == len(spared)
        assert "must be kept" in keeper.enforce(Keeping(gigabytes=1e-6))
        assert client.inspect(picture())["id"] == 61


def test_the_audit_export_holds_everything_and_no_formula(tmp_path):
    with serving(tmp_path) as client:
        answer = client.inspect(picture(150), "=1+1")
        client.label("nok", id=answer["id"], boxes=RUST, note="@seen,\ntwice;=1+1")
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
    assert (label["who"], label["detail"], json.loads(label["boxes"])) == (
        "lab",
        "'@seen,\ntwice;'=1+1",
        RUST,
    )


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


def restored(root, version):
    (root / "line").mkdir()
    with closing(sqlite3.connect(root / "line/state.sqlite")) as database:
        database.executescript((REPOSITORY / f"tests/stored/line-{version}.sql").read_text())
    return api.Home.open(root)


@pytest.mark.parametrize("version", [1, 3])
def test_stored_formats_open(tmp_path, version):
    home = restored(tmp_path, version)
    assert api.status(home)["stations"][0]["release"].startswith("spots-v1")
    assert [entry["label"] for entry in api.history(home) if entry["kind"] != "event"] == ["nok", "nok"]


def test_stored_checksums_still_tell_the_judged_rows(tmp_path):
    seen = SeenFiles(restored(tmp_path, 3), "press")
    rows = checksums_of(read_table(tmp_path / "log.csv", b"part,heat\r\nB,2\r\nA,1\r\n"))
    assert among_judged(rows, seen.judged_rows(seen.progress("log.csv")), grown=False).tolist() == [
        False,
        True,
    ]
