"""A coordinator and its agents as real processes over TLS on loopback."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil

from fedinspect.client import membership
from fedinspect.client.home import PlantHome
from fedinspect.federation.documents import Invite
from fedinspect.files import write_file
from fedinspect.server import enrolment, runs, usecases
from fedinspect.server.home import CoordinatorHome
from fedinspect.server.status import run_status, status
from fedinspect.shared_models.tasks import parse_usecase
from tests.rig.stand_in import PLANT_FILE

REPOSITORY = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "tests.rig.stand_in"]


def until(condition, seconds=90):
    """Return the condition's first true value. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the awaited state never came"
        time.sleep(0.02)
    return value


def command(*arguments, check=True, **options):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, cwd=REPOSITORY, **options
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert not check or done.returncode == 0, done.stderr
    return done


def stand_in(name="toy", rounds=4, size=1000, masking=True, **training):
    return parse_usecase(
        {
            "id": name,
            "task": "stand-in",
            "size": size,
            "masking": masking,
            "training": {"rounds": rounds, **training},
        }
    )


class Federation:
    def __init__(self, folder, patience=6, server_options=()):
        self.folder, self.patience, self.server_options = Path(folder), patience, server_options
        self.root = self.folder / "operator"
        self.home = CoordinatorHome.open(self.root, create=True)
        self.processes = {}

    def __enter__(self):
        self.start_coordinator()
        return self

    def __exit__(self, *_):
        for name in list(self.processes):
            self.kill(name)

    def _spawn(self, name, *arguments, environment=None):
        with (self.folder / f"{name}.log").open("a") as log:
            self.processes[name] = subprocess.Popen(
                [*COMMAND, *map(str, arguments)],
                stdout=log,
                stderr=log,
                cwd=REPOSITORY,
                env=os.environ | (environment or {}),
            )

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def start_coordinator(self):
        (self.folder / "coordinator.log").touch()
        starts, port = (
            self.log("coordinator").count("Operator pages"),
            self.home.database.setting("port") or 0,
        )
        options = ("--port", port, "--pages-port", 0, "--patience", self.patience, *self.server_options)
        self._spawn("coordinator", "server", "start", "--home", self.root, *options)
        until(
            lambda: (
                self.log("coordinator").count("Operator pages") > starts
                or self.processes["coordinator"].poll()
            )
        )
        assert self.processes["coordinator"].poll() is None, self.log("coordinator")

    def superlink(self):
        return until(lambda: psutil.Process(self.processes["coordinator"].pid).children())[0]

    def kill(self, name):
        process = self.processes.pop(name)
        process.kill()
        process.wait()

    def plant(self, name):
        return PlantHome.open(self.folder / name, create=True)

    def invite(self, name, **changes):
        return Invite.from_text(enrolment.invite(self.home, name)).model_copy(update=changes).to_text()

    def join(self, name, **changes):
        membership.join(self.plant(name), self.invite(name, **changes))
        return self.plant(name)

    def behave(self, name, **behaviour):
        write_file(self.folder / f"{name}-data" / PLANT_FILE, json.dumps(behaviour).encode())
        return self.folder / f"{name}-data"

    def start_agent(self, name, *options, environment=None):
        self._spawn(name, "client", "run", "--home", self.folder / name, *options, environment=environment)

    def contribute(self, name, usecase, data, min_plants=2):
        """Most tests save a process by having their plants consent to sums over two."""
        masked = usecases.stored(self.home, usecase)[0].masking
        consent = {"min_plants": min_plants} if masked else {"unmasked": True}
        membership.contribute(self.plant(name), usecase, data, **consent)

    def add_plant(self, name, usecase="toy", *, url=None, options=(), min_plants=2, **behaviour):
        self.join(name, **({"url": url} if url else {}))
        self.contribute(name, usecase, self.behave(name, **behaviour), min_plants)
        self.start_agent(name, *options)

    def set_up(self, usecase, plants="abc", **behaviour):
        usecases.add(self.home, usecase)
        for name in plants:
            self.add_plant(name, usecase.id, **behaviour)
        self.await_online(*plants)

    def await_online(self, *names):
        until(
            lambda: (
                set(names)
                <= {plant["name"] for plant in status(self.home)["plants"] if plant["state"] == "online"}
            ),
            300,
        )

    def train(self, name="toy", **options):
        return runs.train(self.home, name, **options).id

    def run(self, number):
        return run_status(self.home, number)

    def await_round(self, number, round_, seconds=90):
        until(lambda: self.run(number)["round"] >= round_, seconds)

    def await_end(self, number, seconds=180):
        until(lambda: not runs.is_active(self.home, number), seconds)
        return self.run(number)

    def rounds(self, number):
        """Return the audit log's account of each round of training."""
        entries = (
            json.loads(entry["details"])
            for entry in reversed(self.home.audit.latest(10**6))
            if entry["event"] == "round"
        )
        return [entry for entry in entries if entry["run"] == number and entry["phase"] == "train"]
