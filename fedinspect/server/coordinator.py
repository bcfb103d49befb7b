"""The coordinator's process: the gateway, the operator's pages, SuperLink and the runs."""

import sqlite3
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from fedinspect.allocator import share_freed_memory
from fedinspect.errors import UserError
from fedinspect.federation.flower.superlink import LinkDownError, SuperLink
from fedinspect.federation.flower.switchboard import Switchboard
from fedinspect.federation.signing import fingerprint, to_text
from fedinspect.files import remove_leftovers
from fedinspect.hosts import is_loopback
from fedinspect.progress import log
from fedinspect.server import runs
from fedinspect.server.gateway import Gateway
from fedinspect.server.home import CoordinatorHome
from fedinspect.server.pages.password import new_password
from fedinspect.server.pages.routes import OperatorPages
from fedinspect.server.presence import Presence
from fedinspect.server.training.conductor import Conductor
from fedinspect.web.certificates import OwnCertificate, ServerTls
from fedinspect.web.ports import WebService, listen, require_bare_host, url_of

_TICK = 0.2


@dataclass(frozen=True)
class Listening:
    host: str | None = None
    """The name by which plants reach this machine. By default the last one used, or localhost."""
    port: int | None = None
    pages_host: str = "127.0.0.1"
    pages_port: int | None = None
    certificate: OwnCertificate | None = None
    """By default the last one used."""
    built_in_ca: bool = False
    patience: float = 30


class Coordinator:
    def __init__(self, home: CoordinatorHome, listening: Listening) -> None:
        self._home, self._listening = home, listening
        self._presence = Presence(home, listening.patience)
        self._board: Switchboard | None = None
        self._conductors: dict[int, threading.Thread] = {}
        self._stopping = threading.Event()

    def board(self) -> Switchboard:
        board = self._board
        if board is None or not board.link.is_alive:
            raise LinkDownError("SuperLink is starting")
        return board

    def stop(self) -> None:
        self._stopping.set()

    def serve(self, announce: Callable[[str], None]) -> None:
        """Run until `stop` is called."""
        share_freed_memory()
        with self._home.occupied():
            remove_leftovers(self._home.folder / "checkpoints")
            tls, services, banner = self._open_ports()
            try:
                self._restart_superlink()
                for service in services:
                    service.start()
                announce(banner)
                self._supervise(tls, services)
            finally:
                self._stopping.set()
                for service in services:
                    service.server.should_exit = True
                if self._board:
                    self._board.close()
                for thread in (*services, *self._conductors.values()):
                    if thread.is_alive():
                        thread.join(5)

    def _open_ports(self) -> tuple[ServerTls, list[WebService], str]:
        database, asked = self._home.database, self._listening
        host = require_bare_host(asked.host or database.setting("host") or "localhost")
        port = database.setting("port") or 8443 if asked.port is None else asked.port
        gateway = listen(host.replace("localhost", "127.0.0.1") if is_loopback(host) else "", port, "--port")
        port = gateway.getsockname()[1]
        pages_port = asked.pages_port if asked.pages_port is not None else 0 if asked.port == 0 else port + 1
        pages = listen(asked.pages_host, pages_port, "--pages-port")
        private = is_loopback(asked.pages_host)

        # Plants that joined under an earlier name go on using it.
        hosts = list(dict.fromkeys([*(database.setting("hosts") or "").split(), host]))
        own = (
            None
            if asked.built_in_ca
            else asked.certificate or OwnCertificate.from_text(database.setting("certificate"))
        )
        tls = ServerTls(self._home.folder / "keys", hosts, own)
        url, authority = url_of("https", host, gateway), to_text(tls.pinned) if tls.pinned else None
        enrolled = database.row("SELECT 1 FROM plants WHERE state != 'revoked'")
        if enrolled and authority != database.setting("authority"):
            log.warning(
                "The certificate has another issuer than before. Enrolled plants need 'client run --ca "
                "FILE' with the new CA's certificate; the built-in one's is keys/authority.crt."
            )
        pages_url = url_of("http", asked.pages_host, pages) if private else url_of("https", host, pages)
        database.set(
            host=host,
            hosts=" ".join(hosts),
            port=port,
            url=url,
            authority=authority,
            pages_url=pages_url,
            patience=asked.patience,
            certificate=own and own.to_text(),
        )

        lines = [
            f"Coordinator:    {url}"
            + " (this machine only; give --host to let plants in)" * is_loopback(host),
            f"Signing key:    {fingerprint(self._home.signer.public)}",
            f"Operator pages: {pages_url}",
        ]
        if not database.setting("password"):
            lines.append(
                f"Password:       {new_password(self._home)} (shown once; 'server password' makes a new one)"
            )
        operator = OperatorPages(
            self._home, lambda: bool(self._board and self._board.link.is_alive), private=private
        )
        services = [
            WebService(Gateway(self._home, self._presence, self.board).app(), gateway, tls.context),
            WebService(operator.app(), pages, None if private else tls.context),
        ]
        return tls, services, "\n".join(lines)

    def _restart_superlink(self) -> None:
        if self._board:
            log.warning("SuperLink has stopped; starting it again.")
            self._board.close()
            self._board = None
        try:
            self._board = Switchboard(SuperLink(self._home.folder / "flower"))
        except LinkDownError as error:
            log.error("%s; trying again.", error)
            self._stopping.wait(2)

    def _supervise(self, tls: ServerTls, services: list[WebService]) -> None:
        next_upkeep = 0.0
        while not self._stopping.wait(_TICK):
            if not all(service.is_alive() for service in services):
                raise UserError("A web service of the coordinator has stopped; the log above says why.")
            try:
                board = self.board()
                if time.monotonic() > next_upkeep:
                    next_upkeep = time.monotonic() + min(10, self._listening.patience / 3)
                    board.link.keep_alive()
                    tls.refresh()
                self._start_conductors()
            except LinkDownError:
                self._restart_superlink()
            except (UserError, OSError, sqlite3.OperationalError) as error:
                log.error("%s", error)

    def _start_conductors(self) -> None:
        self._conductors = {run: thread for run, thread in self._conductors.items() if thread.is_alive()}
        for run in runs.active(self._home):
            if run.id not in self._conductors:
                conductor = Conductor(self._home, run, self._presence, self.board, self._stopping)
                self._conductors[run.id] = threading.Thread(target=conductor.conduct, daemon=True)
                self._conductors[run.id].start()
