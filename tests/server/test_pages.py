import re

import httpx
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

from fedinspect.client import membership
from fedinspect.server.pages.password import new_password
from tests.rig.browser import chromium, needs_chromium
from tests.rig.federation import stand_in


@needs_chromium
def test_operator_logs_in_invites_and_watches_a_run(federation):
    url = federation.home.database.setting("pages_url")
    password = re.search(r"Password: +(\S+)", federation.log("coordinator"))[1]
    federation.set_up(stand_in(rounds=6), "ab")
    with chromium() as browser:
        page = browser.new_page()
        requested, errors = [], []
        page.on("request", lambda request: requested.append(request.url))
        page.on("pageerror", errors.append)
        page.goto(url)
        for attempt in ("wrong", password):
            page.get_by_label("Operator's password").fill(attempt)
            page.get_by_role("button", name="Log in").click()
            expect(page.get_by_role("alert")).to_have_count(int(attempt == "wrong"))
        expect(page.locator(".state.online")).to_have_count(2)

        federation.train()
        expect(page.locator("section .state")).to_have_text("released")  # without a reload
        assert len(page.locator("polyline").last.get_attribute("points").split()) == 6
        page.get_by_role("link", name="Releases").click()
        expect(page.get_by_role("row", name=re.compile("toy-v1.* current"))).to_be_visible()

        page.get_by_role("link", name="Invites").click()
        for name in ('"><b>x', "c"):
            page.get_by_label("Plant").fill(name)
            page.get_by_role("button", name="Invite").click()
            expect(page.locator("main b")).to_have_count(0)
        membership.join(federation.plant("c"), page.get_by_label("The command").input_value().split()[-1])
        page.get_by_role("link", name="Audit").click()
        expect(page.get_by_text("entries verify")).to_be_visible()
        expect(page.get_by_role("row").nth(1)).to_contain_text("enrolled")

        page.get_by_role("button", name="Log out").click()
        page.goto(f"{url}/audit")
        expect(page.get_by_role("heading", name="Log in")).to_be_visible()
    assert errors == []
    assert all(address.startswith(url) for address in requested)

    metrics = {
        family.name: family.samples
        for family in text_string_to_metric_families(httpx.get(f"{url}/metrics", trust_env=False).text)
    }
    assert [(sample.labels, sample.value) for sample in metrics["fedinspect_run_round"]] == [
        ({"usecase": "toy"}, 6)
    ]


def test_pages_need_a_session_and_forms_their_token(idle):
    browser = httpx.Client(base_url=idle.home.database.setting("pages_url"), trust_env=False)
    assert browser.base_url.host == "127.0.0.1"
    assert browser.get("/health").json()["healthy"]
    assert {browser.get(page).status_code for page in ("/", "/releases", "/invites", "/audit")} == {303}
    assert browser.get("/metrics", headers={"host": "rebound.example"}).status_code == 401

    browser.post("/login", data={"password": new_password(idle.home)})
    assert browser.get("/").status_code == 200
    assert browser.post("/invites", data={"plant": "forged"}).status_code == 403
    password = new_password(idle.home)
    assert browser.get("/").status_code == 303
    for _ in range(12):
        browser.post("/login", data={"password": "guess"})
    assert "Too many" in browser.post("/login", data={"password": password}).text
