"""The plant's long-running process. It only dials out, and keeps dialling."""

import random
import sqlite3
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Self

from google.protobuf.message import DecodeError

from fedinspect.client import releases
from fedinspect.client.connection import Connection
from fedinspect.client.home import PlantHome
from fedinspect.client.membership import authorities_in, check_in
from fedinspect.client.training.workshop import Workshop
from fedinspect.errors import UserError
from fedinspect.federation.documents import RefusedError, Standing
from fedinspect.federation.flower.envelopes import client_app
from fedinspect.federation.flower.node import FleetNode
from fedinspect.federation.flower.objects import MAX_REQUEST_BYTES
from fedinspect.federation.hours import Hours
from fedinspect.progress import log
from fedinspect.threads import limit_cores

FIRST_PAUSE = 0.25
LONGEST_PAUSE = 10.0
"""Well within the time that a restarted coordinator waits for its plants."""
_SLOW_PAUSE = 60.0
"""For what will not pass soon: a revoked key, or a release that was refused."""


class Agent:
    """Three threads: one trains, one checks in meanwhile, and one fetches releases."""

    def __init__(self, home: PlantHome) -> None:
        self._home, self._connection = home, Connection.of(home)
        self._app = client_app(Workshop(home).answer)
        self._stopping, self._news = threading.Event(), threading.Event()
        self._standing: Standing | None = None
        self._fatal: BaseException | None = None
        self._troubles: dict[str, str] = {}

    @classmethod
    def configured(
        cls,
        home: PlantHome,
        *,
        hours: str | None = None,
        cpus: int | None = None,
        proxy: str | None = None,
        ca: Path | None = None,
    ) -> Self:
        """Return an agent with the options of `client run`. They are remembered, unless one is refused."""
        Hours.parse(hours, time.time())
        given = {"hours": hours, "cpus": cpus, "proxy": proxy, "extra_authorities": ca and authorities_in(ca)}
        with home.occupied(), home.database.transaction():
            home.database.set(**{name: value for name, value in given.items() if value is not None})
            return cls(home)

    def stop(self) -> None:
        self._stopping.set()

    def run(self) -> None:
        """Run until `stop` is called. A round in hand is dropped."""
        if limit := self._home.database.setting("cpus"):
            limit_cores(limit)
        with self._home.occupied(), closing(self._connection):
            log.info("Plant %s is dialling %s.", self._home.name, self._connection.route.url)
            for job in (self._check_in, self._train, self._fetch_releases):
                threading.Thread(target=self._keep_at, args=(job,), daemon=True).start()
            while not self._stopping.wait(1):
                pass
        if self._fatal:
            raise self._fatal

    def _keep_at(self, job: Callable[[], None]) -> None:
        """Start the job again whenever it fails, with longer and longer pauses."""
        pause = FIRST_PAUSE
        while not self._stopping.is_set():
            started = time.monotonic()
            try:
                job()
            except (UserError, OSError, sqlite3.OperationalError, ValueError, DecodeError) as error:
                refusal = error.refusal if isinstance(error, RefusedError) else None
                if refusal == "superseded":
                    self._fatal = error
                    self.stop()
                self._report(job.__name__, str(error))
                recovered = time.monotonic() - started > LONGEST_PAUSE
                pause = (
                    _SLOW_PAUSE
                    if refusal == "revoked"
                    else FIRST_PAUSE
                    if recovered
                    else min(2 * pause, LONGEST_PAUSE)
                )
                self._stopping.wait(pause * random.uniform(0.5, 1))  # noqa: S311 - only spreads the plants out
            except BaseException as error:  # raised again by `run`
                self._fatal = None if self._stopping.is_set() else error
                self.stop()

    def _report(self, job: str, trouble: str | None) -> None:
        """Log each trouble once, and keep `client status` up to date."""
        if self._troubles.get(job) == trouble or self._stopping.is_set():
            return
        if trouble and trouble not in self._troubles.values():
            log.warning("%s", trouble)
        self._troubles = {name: text for name, text in (self._troubles | {job: trouble}).items() if text}
        self._home.note(trouble=" ".join(dict.fromkeys(self._troubles.values())))

    def _check_in(self) -> None:
        self._connection.greet()
        self._home.note(trouble=" ".join(self._troubles.values()))
        while not self._stopping.is_set():
            standing = check_in(self._home, self._connection, running=True)
            self._report("_check_in", None)
            self._home.note(last_contact=time.time(), standing=standing.model_dump_json())
            for name, agreement in self._home.agreements().items():
                changed = standing.usecases.get(name, agreement.signed.hash) != agreement.signed.hash
                self._report(
                    name,
                    f"The use case '{name}' has changed; agree to it with 'client contribute'."
                    if changed
                    else None,
                )
            self._standing = standing
            self._news.set()
            self._stopping.wait(standing.interval)

    def _train(self) -> None:
        def post(path: str, body: bytes, headers: Mapping[str, str]) -> bytes:
            return self._connection.request(path, body, headers, most_bytes=MAX_REQUEST_BYTES)

        self._connection.greet()
        node = FleetNode(post, self._connection.key.private, self._connection.now)
        self._report("_train", None)
        log.info("Connected.")
        while not self._stopping.is_set():
            node.heartbeat()
            if not Hours.parse(self._home.database.setting("hours"), time.time()).is_open(time.time()):
                self._stopping.wait(1)
                continue
            try:
                node.serve_one(self._app)
            except RefusedError as error:
                if error.refusal != "too-late":
                    raise
                log.warning("%s", error)

    def _fetch_releases(self) -> None:
        def download(path: str, most_bytes: int) -> bytes:
            return self._connection.request(path, most_bytes=most_bytes)

        while not self._stopping.is_set():
            if not self._news.wait(1) or not self._standing:
                continue
            self._news.clear()
            troubles = []
            for name in self._standing.pointers.keys() & self._home.agreements().keys():
                try:
                    if release := releases.follow(self._home, name, self._standing.pointers[name], download):
                        log.info("Verified the release %s, in %s.", release.name, release.folder)
                except (UserError, OSError) as error:
                    troubles.append(str(error))
            self._report("_fetch_releases", " ".join(troubles) or None)
            if troubles:
                self._stopping.wait(min(_SLOW_PAUSE, 12 * self._standing.interval))
