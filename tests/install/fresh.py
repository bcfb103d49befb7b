"""Installs as docs/install.md says, outside the checkout. Only `make test-install` collects this.

`INSTALL_PYTHON` names another interpreter to install into.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest
from playwright.sync_api import expect

from tests.rig.browser import chromium
from tests.rig.federation import REPOSITORY, until

PYTHON = os.environ.get("INSTALL_PYTHON", sys.executable)
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def run(folder, *command):
    subprocess.run(command, cwd=folder, env=ENVIRONMENT, check=True)


@pytest.fixture(scope="module", params=["wheels", "git"])
def folder(request, tmp_path_factory):
    """The wheels are pinned, and installed with no index. From git, pip takes the newest that are allowed."""
    folder = tmp_path_factory.mktemp(request.param)
    run(folder, PYTHON, "-m", "venv", "env")
    pip = folder / "env/bin/pip"
    if request.param == "wheels":
        run(
            REPOSITORY, pip, "wheel", "--constraint", "constraints.txt", "--wheel-dir", folder / "wheels", "."
        )
        run(folder, pip, "install", "--no-index", "--find-links", "wheels", "fedinspect")
    else:
        run(folder, pip, "install", f"git+{REPOSITORY.as_uri()}")
    yield folder
    shutil.rmtree(folder)


@contextmanager
def running(folder, *arguments, until_said):
    log = folder / "said.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            [folder / "env/bin/fedinspect", *arguments],
            cwd=folder,
            env=ENVIRONMENT,
            stdout=output,
            stderr=output,
        )
    try:
        until(lambda: until_said in log.read_text() or process.poll() is not None, 300)
        assert process.poll() is None, log.read_text()
        yield log.read_text()
    finally:
        process.terminate()
        process.wait(60)
    assert "Traceback" not in log.read_text()


@pytest.fixture
def page():
    with chromium() as browser:
        page, faults = browser.new_page(ignore_https_errors=True), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("response", lambda answer: answer.status < 400 or faults.append(answer.url))
        yield page
        assert faults == []


def test_demo_runs_and_its_release_is_served(folder, page):
    run(folder, folder / "env/bin/fedinspect", "demo")
    out = folder / "runs/demo"
    results = json.loads((out / "results.json").read_text())
    assert results["federated"] > max(0.9, *results["alone"].values())
    page.goto((out / "report.html").as_uri())
    expect(page.locator("img").first).to_be_visible()

    serving = ("serve", out / "release", "--port", "0", "--home", "home")
    with running(folder, *serving, until_said="Pages and REST") as said:
        url = re.search(r"http://\S+", said)[0]
        picture = min((out / "generated-detection/test").glob("*.jpg")).read_bytes()
        answer = httpx.post(f"{url}/v1/inspect?part_id=first", content=picture, trust_env=False, timeout=60)
        assert answer.json()["detections"]
        for path in ("/lab", "/stations", "/", f"/parts/{answer.json()['id']}"):
            page.goto(url + path)
        expect(page.get_by_role("main")).to_contain_text("first")


def test_live_federation_releases_and_its_pages_load(folder, page):
    with running(folder, "demo", "process", "--live", until_said="The pages stay up") as said:
        page.goto(re.search(r"Operator pages: (\S+)", said)[1])
        page.get_by_label("Operator's password").fill(re.search(r"Password: +(\S+)", said)[1])
        page.get_by_role("button", name="Log in").click()
        expect(page.locator("section .state")).to_have_text("released")

        home = folder / "runs/demo-process/live"
        run(folder, folder / "env/bin/fedinspect", "server", "publish", "moulding", "--home", home)
        page.goto(re.search(r"Coordinator: +(\S+)", (home / "coordinator.log").read_text())[1])
        page.get_by_role("link", name="moulding").first.click()
        expect(page.get_by_role("main")).to_contain_text("melt temperature")
