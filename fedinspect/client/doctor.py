"""Finds out, layer by layer, why a plant cannot take part."""

import socket
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

import httpx

from fedinspect import __version__
from fedinspect.client.connection import Connection, Route
from fedinspect.client.home import PlantHome
from fedinspect.client.membership import check_in
from fedinspect.client.peers import peers
from fedinspect.errors import UserError
from fedinspect.home import LOW_DISK_BYTES
from fedinspect.shared_models.tasks import read_data

MOST_CLOCK_ERROR = 300
_TIMEOUT = 8
_NOT_YET_VALID, _EXPIRED, _WRONG_NAME = 9, 10, (62, 64)


@dataclass(frozen=True)
class Finding:
    check: str
    ok: bool
    detail: str


def examine(home: PlantHome) -> Iterator[Finding]:
    """Yield a finding for each check. After a fault on the way, those further on are left out."""
    route = Route.of(home)
    reachable = True
    for finding in network_findings(route):
        reachable &= finding.ok
        yield finding
    if reachable:
        with closing(Connection.of(home)) as connection:
            yield from _coordinator_findings(home, connection)
    for name, agreement in home.agreements().items():
        try:
            dataset = read_data(agreement.usecase, agreement.data, agreement.renames).require_sound()
            yield Finding(
                "data", True, f"{name}: {len(dataset.examples)} labelled {dataset.noun} in {agreement.data}"
            )
        except UserError as error:
            yield Finding("data", False, f"{name}: {error}")
    for peer in peers(home):
        if peer.stops_training:
            yield Finding("peers", False, f"{peer.name}: {peer.state}; see 'client peers'.")
    yield _disk(home)


def network_findings(route: Route) -> Iterator[Finding]:
    proxy = route.chosen_proxy()
    target = httpx.URL(proxy or route.url)
    host, port = target.host, target.port or (443 if target.scheme == "https" else 80)
    try:
        socket.getaddrinfo(host, port)
    except (OSError, UnicodeError):
        yield Finding(
            "proxy" if proxy else "dns",
            False,
            f"The name {host} cannot be resolved. Check the name, DNS, or whether a proxy is needed "
            "(--proxy).",
        )
        return
    if not proxy:
        yield Finding("proxy", True, "none is used")
        yield Finding("dns", True, f"{host} resolves")
    try:
        socket.create_connection((host, port), _TIMEOUT).close()
    except OSError as error:
        remedy = (
            "Check --proxy and HTTPS_PROXY."
            if proxy
            else "Is the coordinator running, and does the firewall let this out?"
        )
        yield Finding(
            "proxy" if proxy else "tcp",
            False,
            f"No connection to {host}, port {port}: {error.strerror or error}. {remedy}",
        )
        return
    yield Finding("proxy" if proxy else "tcp", True, f"{host} answers on port {port}")
    yield _handshake(route, proxy)


def _handshake(route: Route, proxy: str | None) -> Finding:
    try:
        httpx.get(f"{route.url}/v1/hello", verify=route.tls(), proxy=proxy, trust_env=False, timeout=_TIMEOUT)
    except httpx.ProxyError as error:
        return Finding(
            "proxy",
            False,
            f"The proxy will not connect to {route.url}: {error}. Check its login and its allowed hosts.",
        )
    except httpx.TransportError as error:
        cause: BaseException | None = error
        while cause and not isinstance(cause, ssl.SSLCertVerificationError):
            cause = cause.__cause__ or cause.__context__
        if not isinstance(cause, ssl.SSLCertVerificationError):
            return Finding(
                "tls",
                False,
                f"The TLS handshake with {route.url} failed: {error or 'no answer'}. Is another service on "
                "that port?",
            )
        if cause.verify_code in (_NOT_YET_VALID, _EXPIRED):
            return Finding(
                "clock",
                False,
                f"By this machine's clock, the {cause.verify_message}. Set the clock; if it is right, tell "
                "the operator.",
            )
        if cause.verify_code in _WRONG_NAME:
            return Finding(
                "tls",
                False,
                f"{cause.verify_message} The operator must start the coordinator with that --host.",
            )
        return Finding(
            "tls",
            False,
            "The certificate is not from the CA in the invite. If a company proxy re-signs TLS, give its "
            "CA with --ca.",
        )
    return Finding("tls", True, "the certificate verifies")


def _coordinator_findings(home: PlantHome, connection: Connection) -> Iterator[Finding]:
    try:
        connection.greet()
    except UserError as error:
        yield Finding("version", False, str(error))
        return
    yield Finding("version", True, f"{__version__} here, {connection.hello().software} at the coordinator")
    offset = connection.clock_offset
    drift = f"{abs(offset):.0f} s {'behind' if offset > 0 else 'ahead of'} the coordinator's"
    right = abs(offset) <= MOST_CLOCK_ERROR
    yield Finding(
        "clock",
        right,
        drift if right else f"This machine's clock is {drift}, which shifts the training hours. Set it.",
    )
    try:
        offered = check_in(home, connection, running=False).usecases
    except UserError as error:
        yield Finding("enrolment", False, str(error))
        return
    yield Finding("enrolment", True, f"enrolled as {home.name}")
    for name, agreement in home.agreements().items():
        same = offered.get(name) == agreement.signed.hash
        yield Finding(
            "use case",
            same,
            f"{name} is as agreed" if same else f"{name} has changed. Agree to it with 'client contribute'.",
        )


def _disk(home: PlantHome) -> Finding:
    try:
        with tempfile.TemporaryFile(dir=home.folder, buffering=0) as probe:
            probe.write(bytes(4096))
    except OSError as error:
        return Finding("disk", False, f"{home.folder} cannot be written to: {error.strerror}.")
    free = home.free_bytes()
    return Finding(
        "disk",
        free >= LOW_DISK_BYTES,
        f"{free >> 20} MB free in {home.folder}; {LOW_DISK_BYTES >> 20} MB are needed",
    )
