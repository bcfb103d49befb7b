"""The OPC UA server that holds each station's tags."""

import asyncio
import hashlib
import logging
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from asyncua import ua
from asyncua.common.callback import CallbackType
from asyncua.crypto.cert_gen import (
    dump_private_key_as_pem,
    generate_private_key,
    generate_self_signed_app_certificate,
)
from asyncua.crypto.permission_rules import User, UserRole
from asyncua.server.server import Server
from asyncua.server.user_managers import UserManager
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import ExtendedKeyUsageOID

from fedinspect.client.line.interfaces.handshake import Handshake
from fedinspect.client.line.sources.camera import Camera
from fedinspect.client.line.stations import Line
from fedinspect.errors import UserError
from fedinspect.files import write_file
from fedinspect.web.certificates import alternative_name
from fedinspect.web.login import Logins
from fedinspect.web.ports import host_and_port

URI = "urn:fedinspect:line"
_ENCRYPTED = [
    ua.SecurityPolicyType.Aes256Sha256RsaPss_SignAndEncrypt,
    ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt,
]
_CERTIFICATE_DAYS = 20 * 365
"""A PLC trusts this very certificate, so each renewal would stop the line."""


class _Accounts(UserManager):
    def __init__(self, logins: Logins | None) -> None:
        self._logins = logins

    def get_user(
        self, iserver: Any, username: str | None = None, password: str | None = None, certificate: Any = None
    ) -> User | None:
        if not self._logins:
            return User(UserRole.User)
        # The library opens plain channels for discovery, and would allow a session on one.
        if not (certificate and username and password):
            return None
        try:
            # It does not tell a client's address, so guesses count against its certificate.
            owner = self._logins.owner(password, hashlib.sha256(certificate).hexdigest())
        except UserError:
            return None
        return User(UserRole.User, owner) if owner == username else None


def _identity(folder: Path, name: str) -> tuple[Path, Path]:
    """OPC UA's security needs an RSA key, and the application's URI in the certificate."""
    certificate, key_file = folder / "opcua.der", folder / "opcua.pem"
    if not certificate.exists():
        key = generate_private_key()
        made = generate_self_signed_app_certificate(
            key,
            "fedinspect",
            {},
            [x509.UniformResourceIdentifier(URI), alternative_name(name)],
            [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH],
            _CERTIFICATE_DAYS,
        )
        write_file(key_file, dump_private_key_as_pem(key), private=True)
        write_file(certificate, made.public_bytes(Encoding.DER))
    return certificate, key_file


class TagServer:
    def __init__(
        self, line: Line, cameras: dict[str, Camera], address: str, name: str, logins: Logins | None
    ) -> None:
        self._line, self._cameras, self._logins = line, cameras, logins
        self._address, self._name = address or "0.0.0.0", name  # noqa: S104 - the user named this machine
        self._handshakes: dict[str, Handshake] = {}
        self._closing, self._port = threading.Event(), Future[int]()
        logging.getLogger("asyncua").setLevel(logging.CRITICAL)
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run()), daemon=True)
        self._thread.start()
        try:
            self.url = f"opc.tcp://{host_and_port(name, self._port.result())}"
        except OSError as error:
            raise UserError(
                f"Cannot listen for OPC UA: {error.strerror}. Choose another 'opcua_port'."
            ) from error

    def close(self) -> None:
        self._closing.set()
        self._thread.join(3)

    async def _server(self) -> Server:
        server, port = Server(user_manager=_Accounts(self._logins)), self._line.settings.opcua_port or 0
        await server.init()
        await server.set_application_uri(URI)
        server.set_server_name("fedinspect")
        server.set_endpoint(f"opc.tcp://{host_and_port(self._name, port)}")
        server.socket_address = (self._address, port)
        server.set_security_policy(_ENCRYPTED if self._logins else [ua.SecurityPolicyType.NoSecurity])
        server.set_identity_tokens([ua.UserNameIdentityToken if self._logins else ua.AnonymousIdentityToken])
        if self._logins:
            certificate, key = _identity(self._line.home.keys, self._name)
            await server.load_certificate(certificate)
            await server.load_private_key(key)
        server.subscribe_server_callback(CallbackType.PostWrite, self._written)
        return server

    def _written(self, event: Any, _dispatcher: Any) -> None:
        if event.is_external:
            for handshake in self._handshakes.values():
                handshake.notice()

    async def _run(self) -> None:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(64, "opcua"))
        running: list[asyncio.Task[None]] = []

        async def add_stations() -> None:
            for name, station in self._line.stations.items():
                if name not in self._handshakes:
                    handshake = Handshake(server, namespace, self._line, station, self._cameras.get(name))
                    await handshake.build()
                    self._handshakes[name] = handshake
                    running.append(asyncio.create_task(handshake.run()))

        try:
            server = await self._server()
            namespace = await server.register_namespace(f"{URI}:stations")
            await add_stations()
            await server.start()
        except Exception as error:  # raised again by the thread that waits for the port
            self._port.set_exception(error)
            return
        assert server.bserver
        self._port.set_result(server.bserver.port)
        while not await asyncio.to_thread(self._closing.wait, 1):
            await add_stations()
            for handshake in self._handshakes.values():
                await handshake.beat()
        await server.stop()
