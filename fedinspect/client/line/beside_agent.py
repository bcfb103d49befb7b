"""The service in a process of its own beside the agent, so that training cannot hold it up."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence

from fedinspect.errors import UserError
from fedinspect.progress import log

_RESTART_PAUSE = 2
_TRAINING_NICENESS = 10
"""Leaves the agent a tenth of a contested core, enough to stay in touch with the coordinator."""


class ServiceProcess:
    """Keeps `fedinspect serve ARGUMENTS` running, and makes the thread that enters give way to it.

    The service ends when its standard input does, so it never outlives the agent.
    """

    def __init__(self, arguments: Sequence[str]) -> None:
        self._command = [sys.executable, "-m", "fedinspect", "serve", "--beside-agent", *arguments]
        self._environment, self._ending, self._starting = (
            dict(os.environ),
            threading.Event(),
            threading.Lock(),
        )

    def __enter__(self) -> None:
        if not self._start():
            raise UserError("The inspection service did not start; the message above says why.")
        threading.Thread(target=self._keep_running, daemon=True).start()
        if hasattr(os, "nice"):
            os.nice(_TRAINING_NICENESS)  # on Linux, only this thread and those that it starts

    def __exit__(self, *_: object) -> None:
        self._ending.set()
        with self._starting:
            self._child.communicate()

    def _start(self) -> bool:
        """A service that has come up prints its addresses, and closes its output."""
        pipe, priority = subprocess.PIPE, getattr(subprocess, "ABOVE_NORMAL_PRIORITY_CLASS", 0)  # on Windows
        self._child = subprocess.Popen(  # noqa: S603
            self._command, stdin=pipe, stdout=pipe, env=self._environment, creationflags=priority
        )
        assert self._child.stdout
        banner = self._child.stdout.read().decode(errors="replace")
        print(banner, end="", flush=True)
        return bool(banner)

    def _keep_running(self) -> None:
        while (status := self._child.wait()) is not None and not self._ending.wait(_RESTART_PAUSE):
            log.warning("The inspection service ended with status %d; starting it again.", status)
            with self._starting:
                if not self._ending.is_set():
                    self._start()


def stay_with_agent(stop: Callable[[], None]) -> Callable[[str], None]:
    """The service's side of that. Return how it announces itself."""

    def await_the_end() -> None:
        os.read(sys.stdin.fileno(), 1)
        stop()

    def announce(banner: str) -> None:
        print(banner, flush=True)
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    threading.Thread(target=await_the_end, daemon=True).start()
    return announce
