"""`demo --live`: the demo's federation as real processes on this machine, over TLS."""

import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from fedinspect.client import membership
from fedinspect.client.home import PlantHome
from fedinspect.errors import UserError
from fedinspect.federation.roster import MIN_PLANTS
from fedinspect.server import enrolment, runs, usecases
from fedinspect.server.home import CoordinatorHome
from fedinspect.server.pages.password import new_password
from fedinspect.server.status import wait_for_run
from fedinspect.shared_models.tasks import load_usecase
from fedinspect.simulation.demos import demo_data
from fedinspect.threads import usable_cores


def live_demo(task: str, out: Path, say: Callable[[str], None]) -> None:
    """Train once, then keep the pages up until interrupted."""
    data, root = demo_data(task, out), out / "live"
    usecase, home = load_usecase(data.usecase), CoordinatorHome.open(root, create=True)
    if home.is_running():
        raise UserError(f"A demo is running from {root} already.")
    password = new_password(home)
    home.database.set(url=None)
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    with ExitStack() as stack:

        def start(name: str, *arguments: object) -> subprocess.Popen[bytes]:
            output = stack.enter_context((root / f"{name}.log").open("ab"))
            command = [sys.executable, "-m", "fedinspect", *map(str, arguments)]
            process = stack.enter_context(subprocess.Popen(command, stdout=output, stderr=output))  # noqa: S603 - our own command
            stack.callback(process.terminate)
            return process

        port = home.database.setting("port") or 0
        coordinator = start(
            "coordinator", "server", "start", "--home", root, "--port", port, "--pages-port", 0
        )
        while not home.database.setting("url"):
            if coordinator.poll() is not None:
                raise UserError(f"The coordinator did not start; see {root / 'coordinator.log'}.")
            time.sleep(0.1)
        say(f"Operator pages: {home.database.setting('pages_url')}\nPassword:       {password}")
        usecases.add(home, usecase)
        for folder in data.plants:
            plant = PlantHome.open(root / folder.name, create=True)
            if not plant.database.setting("plant"):
                membership.join(plant, enrolment.invite(home, folder.name))
            membership.contribute(plant, usecase.id, folder, min_plants=min(MIN_PLANTS, len(data.plants)))
            start(
                folder.name,
                "client",
                "run",
                "--home",
                root / folder.name,
                "--cpus",
                max(1, usable_cores() // len(data.plants)),
            )
        run = next(iter(runs.active(home)), None) or runs.train(home, usecase.id, detector=data.detector)
        say(wait_for_run(home, run.id)["note"])
        say(f"The state and logs are in {root}. The pages stay up until you press Ctrl-C.")
        coordinator.wait()
