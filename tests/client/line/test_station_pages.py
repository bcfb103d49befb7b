from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from fedinspect.api import line as api
from tests.rig.browser import chromium, needs_chromium
from tests.rig.line import picture, point, serving, spot_release

MARKUP = '<img src=x onerror="document.title=1">'

pytestmark = needs_chromium


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@contextmanager
def phone(browser, client):
    page = browser.new_page(
        viewport={"width": 360, "height": 740}, has_touch=True, is_mobile=True, ignore_https_errors=True
    )
    requested, errors, url = [], [], str(client.base_url)
    page.on("request", lambda request: requested.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(url)
    yield page
    assert errors == []
    assert all(address.startswith(url) for address in requested)
    page.close()


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= 360")


def swipe(page, start, end):
    """With a finger, between two points given as shares of the picture."""
    area, touch = page.locator("#canvas").bounding_box(), page.context.new_cdp_session(page)
    for kind, points in (("touchStart", [start]), ("touchMove", [end]), ("touchEnd", [])):
        spots = [{"x": area["x"] + x * area["width"], "y": area["y"] + y * area["height"]} for x, y in points]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": spots})
        page.wait_for_timeout(200)  # after a flick, the browser swallows the next tap


def test_on_a_phone_a_box_is_corrected_and_the_lab_queue_worked_off(browser, tmp_path):
    with serving(tmp_path, {"lab_budget": 0.5}) as client, phone(browser, client) as page:
        for number in range(20):
            client.inspect(picture(150, number), f"P{number}")
        client.inspect(picture(150, 99), MARKUP)
        expect(page.locator(".card").first).to_contain_text(MARKUP)  # without a reload
        expect(page.locator(".card img").first).to_have_js_property("naturalWidth", 360)
        assert fits(page)

        page.locator(".card a").first.tap()
        page.get_by_role("button", name="Confirm nok").tap()
        expect(page.get_by_role("status")).to_contain_text("Enter your name")
        page.get_by_label("Your name").fill("late shift")
        page.locator(".box").tap()
        page.get_by_label("Class").select_option("moss")
        swipe(page, (0.5, 0.625), (0.5, 0.75))  # its lower right corner
        page.get_by_role("button", name="Draw a box").tap()
        page.get_by_label("Class").select_option("rust")
        swipe(page, (0.875, 0.25), (0.75, 0.125))
        page.get_by_label("Note").fill(MARKUP)
        page.get_by_role("button", name="Confirm nok").tap()
        expect(page.locator(".label")).to_contain_text(MARKUP)
        assert fits(page)
        label = list(api.history(client.home))[-1]
        assert (label["who"], [box["class"] for box in label["boxes"]]) == ("late shift", ["moss", "rust"])
        assert [box["box"] for box in label["boxes"]] == [
            pytest.approx([16, 32, 64, 96], abs=1),
            pytest.approx([96, 16, 112, 32], abs=1),
        ]

        first, second, *others = (verdict["part_id"] for verdict in client.get("/v1/lab").json())
        page.get_by_role("link", name="Lab").tap()
        page.get_by_role("button", name="ok", exact=True).first.tap()
        expect(page.locator(".card")).to_have_count(1 + len(others))
        (tmp_path / "lab.csv").write_text(f"part_id,result\n{second},nok\nstranger,ok\n")
        page.locator("#results").set_input_files(tmp_path / "lab.csv")
        expect(page.get_by_role("status")).to_contain_text("stranger")
        assert [client.verdicts(part_id=name)[0]["label"] for name in (first, second)] == ["ok", "nok"]
        assert fits(page)

        client.service.stop()
        expect(page.get_by_text("does not answer")).to_be_visible()


def test_a_person_logs_in_sees_what_a_release_would_change_and_approves_it(browser, tmp_path):
    with serving(tmp_path, secure=True) as client, phone(browser, client) as page:
        client.line.station("press").inspect(api.Part(picture(120), "borderline"))
        for token in ("guess", api.add_account(client.home, "quality", "it")):
            page.get_by_label("Your token").fill(token)
            page.get_by_role("button", name="Log in").tap()
        page.get_by_role("link", name="Stations").tap()
        point(tmp_path / "current", spot_release(tmp_path / "v2", 2, threshold=0.9))
        expect(page.get_by_role("listitem").filter(has_text="borderline")).to_contain_text("unsure")
        assert fits(page)
        page.get_by_role("button", name="Approve").tap()
        expect(page.get_by_role("button", name="Roll back to spots-v1")).to_be_visible()
        assert [
            entry["who"] for entry in api.history(client.home) if entry.get("what") == "approved the release"
        ] == ["quality"]
        page.get_by_role("button", name="Log out").tap()
        expect(page.get_by_label("Your token")).to_be_visible()
