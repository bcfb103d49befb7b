import base64
import csv
import io
import json
import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect

from fedinspect.api import conformity as api
from fedinspect.api.line import station_examples
from fedinspect.datasets.images import encode
from tests.rig.browser import chromium, needs_chromium
from tests.rig.conformity import LEFT, RIGHT, card, conformity_station, lamp_release, send, view
from tests.rig.federation import REPOSITORY, until
from tests.rig.line import point, serving

MARKUP = '<img src=x onerror="document.title=1"></textarea><b id="bold">'


@pytest.fixture
def client(tmp_path):
    with serving(tmp_path, conformity_station(tmp_path)) as running:
        yield running


def report(client, check, *decisions, **fields):
    body = {"decisions": list(decisions), **fields}
    return client.post(f"/v1/checks/{check['id']}/report", params={"by": "early shift"}, json=body)


def test_reports_are_stored_once_searched_counted_and_exported(client, tmp_path):
    first, second = (send(client, "U1", left=view(LEFT, "barred"), right=view()).json() for _ in range(2))
    assert (first["wrong"], first["missing"], first["extra"]) == ([LEFT], [RIGHT], [])
    missing = {"part": RIGHT, "fault": "missing", "note": "=1+1 Öl"}
    assert LEFT in report(client, first, missing).json()["detail"]
    wrong = {"part": LEFT, "fault": "wrong", "photo": base64.b64encode(b"<svg>").decode()}
    assert "photo of left_lamp" in report(client, first, missing, wrong).json()["detail"]

    wrong["photo"] = base64.b64encode(view()).decode()
    sent = [report(client, first, missing, wrong, key="k" * 16).json() for _ in range(2)]
    assert sent[0] == sent[1]
    report(client, second, missing | {"note": ""}, wrong, {"part": "seat", "fault": "damaged"})
    report(client, second, missing | {"note": ""}, wrong)
    assert [len(api.search_reports(client.home, words)) for words in ("", "öl u1", "seat damaged", "%")] == [
        3,
        1,
        1,
        0,
    ]
    assert {(fault["part"], fault["units"]) for fault in client.get("/v1/faults").json()} == {
        (LEFT, 1),
        (RIGHT, 1),
    }
    exported = client.get("/v1/reports/export", params={"search": "öl"}).content.decode("utf-8-sig")
    assert [row["note"] for row in csv.DictReader(io.StringIO(exported))] == ["", "'=1+1 Öl", ""]

    client.home.backup(tmp_path / "backup")
    restored = api.Home.restore(tmp_path / "backup", tmp_path / "restored")
    assert (restored.folder / api.search_reports(restored)[0]["entries"][1]["photo"]).exists()


def test_corrections_feed_the_gallery_and_the_training_data(client):
    views = {"left": view(LEFT, "framed"), "right": view(RIGHT)}
    check = send(client, "U2", **views).json()
    assert [part["state"] for part in check["parts"]] == ["unsure", "extra"]
    report(
        client, check, {"part": LEFT, "fault": "wrong", "variant": "framed"}, {"part": RIGHT, "fault": "none"}
    )
    assert send(client, "U2", **views).json()["parts"][0]["found"] == "framed"
    labels = json.loads(station_examples(client.home, "press").read_text())
    assert (len(labels["images"]), labels["annotations"]) == (1, [])  # the lamp that was not there

    # A view that lacks the box of a part that is there would teach the detector to overlook it.
    check = send(client, "U1", left=view(LEFT), right=view(seed=5)).json()
    stored = report(client, check, {"part": RIGHT, "fault": "none"}).json()
    assert len(json.loads(station_examples(client.home, "press").read_text())["images"]) == 1
    assert f'href="/parts/{check["views"][1]["id"]}"' in client.get(f"/reports/{stored['id']}").text


def test_views_are_verdicts_of_the_line_and_a_single_picture_is_never_ok(client, tmp_path):
    assert send(client, "U1", left=view(LEFT), right=view(RIGHT)).json()["verdict"] == "ok"
    assert [(row["view"], row["verdict"]) for row in client.verdicts(part_id="U1")] == [
        ("left", "ok"),
        ("right", "ok"),
    ]
    assert client.inspect(view(LEFT))["verdict"] == "error"
    assert send(client, "U9", left=view(LEFT)).status_code == 404

    point(tmp_path / "current", lamp_release(tmp_path / "v2", version=2, threshold=0.99))
    until(lambda: client.station()["trial"])
    assert [(one["part_id"], one["would_be"]) for one in client.station()["trial"]["changes"]] == [
        ("U1", "unsure")
    ]

    (tmp_path / "parts.csv").write_text(f"unit,part,variant\nU1,{LEFT},barred")
    assert client.post("/v1/units/scan", data={"unit": "U1"}).json()["verdict"] == "unsure"
    assert client.get("/openapi.json").json()["paths"]["/v1/units/inspect"]


def test_stored_checks_and_reports_open(tmp_path):
    (tmp_path / "line").mkdir()
    with closing(sqlite3.connect(tmp_path / "line/state.sqlite")) as database:
        database.executescript((REPOSITORY / "tests/stored/line-2.sql").read_text())
    home = api.Home.open(tmp_path)
    assert (api.recent_checks(home)[0]["wrong"], len(api.search_reports(home, "tow bar"))) == ([LEFT], 1)


@needs_chromium
def test_on_a_phone_from_the_scan_to_the_stored_report(client, tmp_path):
    def picture(content):
        return {"name": "photo.png", "mimeType": "image/png", "buffer": content}

    def look(name):
        assert page.evaluate("document.documentElement.scrollWidth <= 360")
        page.screenshot(path=tmp_path / f"{name}.png", full_page=True)

    send(client, left=view(LEFT, "barred", code="U1")).raise_for_status()
    with chromium() as browser:
        errors = []
        page = browser.new_page(viewport={"width": 360, "height": 740}, has_touch=True, is_mobile=True)
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(f"{client.base_url}/units")
        page.get_by_label("Your name").fill("late shift")
        page.get_by_label("Barcode", exact=True).fill(MARKUP)
        page.get_by_role("button", name="Open").tap()
        expect(page.get_by_role("status")).to_contain_text(f"no parts list for '{MARKUP}")
        look("scan")
        page.get_by_label("Scan the barcode").set_input_files(picture(encode(card("U1"))))

        left, right = page.locator(f"[data-part={LEFT}]"), page.locator(f"[data-part={RIGHT}]")
        expect(page.get_by_text("View right: no picture came")).to_be_visible()
        expect(page.locator("h2")).to_have_text(["Left", "Right", "Anything else"])
        expect(left.locator("b")).to_have_css("color", "rgb(192, 38, 38)")
        expect(right).to_contain_text("no view covers it")
        for image in left.locator("figure img").all():
            expect(image).not_to_have_js_property("naturalWidth", 0)
        left.get_by_role("button", name="Confirm").tap()
        page.get_by_role("button", name="Submit").tap()
        expect(page.get_by_role("status")).to_contain_text("1 left")
        right.get_by_role("button", name="No fault").tap()
        left.locator("summary").tap()
        left.get_by_label("Note").fill(MARKUP)
        left.get_by_label("Take a photo").set_input_files(picture(view(LEFT)))
        expect(left.get_by_alt_text("Your photo")).to_be_visible()
        page.get_by_label("Another part").fill("tow bar")
        page.get_by_role("button", name="Add").tap()
        look("unit")

        page.context.set_offline(True)
        page.get_by_role("button", name="Submit").tap()
        expect(page.get_by_text("kept on this phone")).to_be_visible()
        page.evaluate("drafts('readonly', (store) => store.count())")  # after the writes before it
        # The connection is back, but the line's first answer is lost; then the page is loaded again.
        page.route("**/report?*", lambda route: (route.fetch(), route.abort()))
        page.context.set_offline(False)
        with page.expect_event("requestfailed", lambda request: bool(api.search_reports(client.home))):
            pass
        page.reload()
        expect(left.get_by_label("Note")).to_have_value(MARKUP)
        page.unroute_all(behavior="ignoreErrors")

        expect(page.get_by_role("heading", name="Report on U1")).to_be_visible()
        expect(page.locator(".note")).to_have_text(MARKUP)
        expect(page.get_by_alt_text("photo")).to_have_js_property("naturalWidth", 128)
        assert page.locator("#bold").count() == 0
        look("report")
        page.get_by_role("link", name="Reports").tap()
        expect(page.locator(".bar")).to_have_count(2)
        look("reports")
        assert errors == []

    (stored,) = api.search_reports(client.home)
    assert (stored["who"], stored["verdict"]) == ("late shift", "nok")
    outcomes = {entry["part"]: entry["outcome"] for entry in stored["entries"]}
    assert outcomes == {LEFT: "confirmed", RIGHT: "dismissed", "tow bar": "added"}
