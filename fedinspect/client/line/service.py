"""The inspection service: the stations with their sources and ports, until it is told to stop."""

import ipaddress
import socket
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from importlib.util import find_spec

from fastapi import FastAPI

from fedinspect.client.line.accounts import add_account, line_logins, token_hashes
from fedinspect.client.line.history.retention import PUBLISHED
from fedinspect.client.line.home import LineHome, local_user
from fedinspect.client.line.interfaces.door import Door
from fedinspect.client.line.interfaces.rest import rest_app
from fedinspect.client.line.pages.routes import StationPages
from fedinspect.client.line.settings import LineSettings
from fedinspect.client.line.sources.camera import Camera
from fedinspect.client.line.sources.hot_folder import HotFolder
from fedinspect.client.line.stations import Line
from fedinspect.errors import UserError
from fedinspect.web.certificates import OwnCertificate, ServerTls
from fedinspect.web.login import Logins
from fedinspect.web.ports import WebService, host_and_port, listen, require_bare_host, url_of

FIRST_ACCOUNT = "admin"


def _address_and_name(host: str) -> tuple[str, str]:
    """Return what to listen on, where nothing means everything, and what clients call this machine."""
    try:
        everywhere = ipaddress.ip_address(host).is_unspecified
    except ValueError:
        return "127.0.0.1" if host.lower() == "localhost" else "", require_bare_host(host)
    return ("", socket.gethostname()) if everywhere else (host, host)


class Service:
    """`token` becomes that of the account 'admin'."""

    def __init__(self, home: LineHome, settings: LineSettings, *, token: str | None = None) -> None:
        self._home, self._settings, self._token = home, settings, token
        self._address, self._name = _address_and_name(settings.host)
        self._stopping = threading.Event()
        self.line: Line
        self.addresses: dict[str, str] = {}
        """Of each interface, once `serve` has announced them."""

    def stop(self) -> None:
        self._stopping.set()

    def serve(self, announce: Callable[[str], None] = lambda _: None) -> None:
        """Run until `stop` is called. Parts in hand still get their verdicts."""
        with self._home.occupied(), ExitStack() as opened:
            listener = opened.enter_context(listen(self._address, self._settings.port, "--port"))
            self.line = line = Line(self._home, self._settings)
            opened.callback(line.close)
            tls, logins = self._protection()
            self._open_broker(opened)  # first, since its queue begins at the next verdict
            cameras = self._open_sources(opened)
            self._open_for_machines(opened, cameras, tls, logins)

            app = rest_app(line)
            pages = StationPages(line, logins)
            pages.add_to(app)
            self._open_for_inspectors(app, pages)
            web = WebService(Door(app, logins), listener, tls.context if tls else None)
            self.addresses = {
                "REST": url_of("https" if tls else "http", self._name, listener)
            } | self.addresses
            self._home.database.set(url=self.addresses["REST"])
            line.start()
            web.start()
            announce(self._banner())
            while web.is_alive() and not self._stopping.wait(0.5):
                pass
            web.server.should_exit = True
            web.join(5)
            line.close()
            if not self._stopping.is_set():
                raise UserError("The line's web service has stopped; the log above says why.")

    def _protection(self) -> tuple[ServerTls | None, Logins | None]:
        if not self._settings.is_secured:
            return None, None
        if self._token:
            add_account(self._home, FIRST_ACCOUNT, local_user(), self._token)
        given = self._settings.tls
        own = OwnCertificate(given.certificate, given.key) if given else None
        tls = ServerTls(self._home.keys, [self._name], own)
        self.line.repeat(tls.refresh, 60)
        return tls, line_logins(self._home)

    def _open_sources(self, opened: ExitStack) -> dict[str, Camera]:
        cameras = {}
        for name, station in self.line.stations.items():
            if station.settings.has_camera:
                cameras[name] = Camera(self.line, station)
            elif station.settings.source:
                opened.enter_context(closing(HotFolder(self.line, station)))
        return cameras

    def _open_for_inspectors(self, app: FastAPI, pages: StationPages) -> None:
        if any(station.conformity for station in self._settings.stations.values()):
            from fedinspect.client.line.conformity.desk import Desk
            from fedinspect.client.line.conformity.routes import add_conformity

            desk = Desk(self.line)
            add_conformity(app, self._home, desk, pages)
            desk.start()

    def _open_for_machines(
        self, opened: ExitStack, cameras: dict[str, Camera], tls: ServerTls | None, logins: Logins | None
    ) -> None:
        """Each library is loaded only where it is used."""
        line, settings = self.line, self._settings
        if settings.grpc_port is not None:
            from fedinspect.client.line.interfaces.oip import InferenceServer

            server = opened.enter_context(
                closing(InferenceServer(line, self._address, settings.grpc_port, tls, logins))
            )
            self.addresses["gRPC"] = host_and_port(self._name, server.port)
        if settings.opcua_port is not None:
            if not find_spec("asyncua"):
                raise UserError("For OPC UA, install fedinspect with its extra: fedinspect[opcua].")
            from fedinspect.client.line.interfaces.opcua import TagServer

            tags = opened.enter_context(closing(TagServer(line, cameras, self._address, self._name, logins)))
            self.addresses["OPC UA"] = tags.url

    def _open_broker(self, opened: ExitStack) -> None:
        if broker := self._settings.mqtt:
            from fedinspect.client.line.interfaces.mqtt import Publisher

            opened.enter_context(closing(Publisher(self.line, broker)))
            self.addresses["MQTT"] = broker.url
        else:
            self._home.database.set(**{PUBLISHED: None})

    def _banner(self) -> str:
        lines = {
            "Pages and REST" if name == "REST" else name: place for name, place in self.addresses.items()
        }
        if self._settings.is_secured:
            if not self._settings.tls:
                lines["Clients trust"] = str(self._home.keys / "authority.crt")
            if not token_hashes(self._home):
                token = add_account(self._home, FIRST_ACCOUNT, local_user())
                lines["Token"] = f"{token} (of '{FIRST_ACCOUNT}', shown once; 'line account' makes more)"
        return "\n".join(f"{name + ':':16}{text}" for name, text in lines.items())
