"""The service of an installed model: its container, and what it is running."""

import io
import secrets
import ssl
import sys
import tarfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx
from docker.errors import DockerException, ImageNotFound, NotFound
from docker.models.containers import Container
from docker.types import Mount

import docker
from fedinspect.client.market.home import CURRENT, Install, MarketHome, Service
from fedinspect.errors import UserError
from fedinspect.files import write_file
from fedinspect.web.outbound import client, trusting

_USUAL_PORT = 8080
_INNER_CA = "/state/line/keys/authority.crt"
_OWNER = "fedinspect.home"
_PATIENCE = 120


@contextmanager
def _engine() -> Iterator[docker.DockerClient]:
    try:
        with closing(docker.from_env()) as engine:
            yield engine
    except (DockerException, OSError) as error:
        raise UserError(
            f"The container engine says: {getattr(error, 'explanation', None) or error}. Check that "
            "Docker runs, or that DOCKER_HOST names podman's socket; or leave out --image."
        ) from error


def _own_container(home: MarketHome, engine: docker.DockerClient, name: str) -> Container | None:
    try:
        container = engine.containers.get(name)
    except NotFound:
        return None
    if container.labels.get(_OWNER) != str(home.folder):
        raise UserError(f"The container {name} was not made from this home. Remove or rename it first.")
    return container


def authority_file(home: MarketHome, usecase: str) -> Path:
    """The CA of the container's certificate, for its callers."""
    return home.service_home(usecase) / "authority.crt"


def _serving(release: object, port: int) -> list[str]:
    """Whoever runs `update` has approved the release."""
    return ["serve", str(release), "--port", str(port), "--updates", "automatic"]


def _port(install: Install, asked: int | None) -> int:
    return asked or (install.service.port if install.service else _USUAL_PORT)


def prepare_local(home: MarketHome, usecase: str, *, port: int | None = None) -> list[str]:
    """Note where the service will answer with no container, and return the command line that runs it.

    A container that has stopped is removed; its volume stays.
    """
    install = home.install(usecase)
    if install.service and (name := install.service.container):
        with _engine() as engine:
            if container := _own_container(home, engine, name):
                if container.status == "running":
                    raise UserError(f"'{usecase}' runs in the container {name}. Stop that first.")
                container.remove(force=True)
    elif station(home, usecase):
        raise UserError(f"'{usecase}' runs already. Stop it first.")
    port = _port(install, port)
    home.keep(install.model_copy(update={"service": Service(port=port)}))
    serving = _serving(home.current(usecase), port)
    return [sys.executable, "-m", "fedinspect", *serving, "--home", str(home.service_home(usecase))]


def start_container(home: MarketHome, usecase: str, image: str, *, port: int | None = None) -> Service:
    """Run the installed model in the customer's image, in place of any earlier container, and wait for it.

    The image is never pulled: a bare name could be anyone's at a public registry.
    """
    install, name = home.install(usecase), f"fedinspect-{usecase}"
    token = (install.service and install.service.token) or secrets.token_hex(24)
    service = Service(port=_port(install, port), container=name, token=token)
    with _engine() as engine:
        try:
            engine.images.get(image)
        except (ImageNotFound, NotFound) as error:
            raise UserError(
                f"The image {image} is not on this machine. Pull it, or build it with 'make images'."
            ) from error
        if earlier := _own_container(home, engine, name):
            earlier.stop()
            earlier.remove()
        container = engine.containers.create(
            image,
            [*_serving(f"/model/{CURRENT}", _USUAL_PORT), "--host", "0.0.0.0"],  # noqa: S104
            name=name,
            labels={_OWNER: str(home.folder)},
            environment={"FEDINSPECT_TOKEN": token},
            mounts=[
                Mount("/model", str(home.model_folder(usecase)), "bind", read_only=True),
                Mount("/state", name),
            ],
            ports={f"{_USUAL_PORT}/tcp": ("127.0.0.1", service.port)},
            restart_policy={"Name": "unless-stopped"},  # type: ignore[arg-type]
            read_only=True,
            tmpfs={"/tmp": ""},  # noqa: S108
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
        )
        home.keep(install.model_copy(update={"service": service}))
        container.start()
        _await_start(home, usecase, container)
    return service


def _await_start(home: MarketHome, usecase: str, container: Container) -> None:
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:
        container.reload()
        if container.status != "running" or container.attrs["RestartCount"]:
            break
        with (
            suppress(NotFound),
            tarfile.open(fileobj=io.BytesIO(b"".join(container.get_archive(_INNER_CA)[0]))) as archive,
        ):
            if content := archive.extractfile(archive.getmembers()[0]):
                write_file(authority_file(home, usecase), content.read())
            if station(home, usecase):
                return
        time.sleep(0.5)
    container.stop()
    raise UserError(
        f"The container did not come up. Its log ends:\n{container.logs(tail=10).decode(errors='replace')}"
    )


def remove_container(home: MarketHome, name: str) -> None:
    """Its volume, with the verdicts, stays."""
    with _engine() as engine:
        if container := _own_container(home, engine, name):
            container.stop()
            container.remove()


def station(home: MarketHome, usecase: str) -> dict[str, Any] | None:
    """Return what the service says about its station, or None if it does not answer."""
    if not (service := home.install(usecase).service):
        return None
    url = f"{'https' if service.container else 'http'}://127.0.0.1:{service.port}/v1/stations"
    headers = {"authorization": f"Bearer {service.token}"} if service.container else {}
    with suppress(httpx.HTTPError, ssl.SSLError, OSError, ValueError, TypeError, KeyError):
        tls = trusting(authority_file(home, usecase)) if service.container else True
        with client(url, tls) as http:
            stations = http.get(url, headers=headers).raise_for_status().json()
        return next((found for found in stations if found["name"] == usecase), None)
    return None


def await_release(home: MarketHome, usecase: str, release: str) -> dict[str, Any] | None:
    """Give a running service time to take a release up, and return its station's last state."""
    deadline = time.monotonic() + _PATIENCE
    while (now := station(home, usecase)) and now["release"] != release and time.monotonic() < deadline:
        if now["candidate"] == release and now["held"]:
            break
        time.sleep(0.2)
    return now


def status(home: MarketHome) -> list[dict[str, Any]]:
    return [
        {
            "usecase": usecase,
            "release": home.current(usecase).resolve().name,
            "running": (station(home, usecase) or {}).get("release"),
            "port": install.service and install.service.port,
            "container": install.service and install.service.container,
            "publisher": install.publisher,
            "url": install.url,
        }
        for usecase, install in home.installs().items()
    ]
