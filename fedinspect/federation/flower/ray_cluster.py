"""Starts Ray on loopback, or joins a cluster. It uses Ray's private modules, whose version Flower pins."""

import logging
import os
import socket
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

import ray
from ray._common.utils import get_default_system_temp_dir
from ray._private import ray_constants
from ray._private.node import Node
from ray._private.parameter import RayParams
from ray.thirdparty_files import psutil

from fedinspect.errors import UserError
from fedinspect.threads import usable_cores

LOOPBACK = "127.0.0.1"
_OBJECT_STORE_BYTES = 1 << 30


class _QuietNode(Node):  # type: ignore[misc]
    def start_api_server(self, **_: Any) -> None:
        """Even with the dashboard and usage statistics off, this process asks cloud metadata services."""


@contextmanager
def _on_loopback() -> Iterator[None]:
    """Otherwise Ray swaps 127.0.0.1 for the address from which a public DNS server is reached."""
    with (
        mock.patch.dict(os.environ, {ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0"}),
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", new=False),
    ):
        yield


@contextmanager
def local_node(cpus: int, head: str | None = None) -> Iterator[str]:
    """Run a node on loopback, as a cluster's head or in that of `head`, and yield the cluster's address."""
    short = get_default_system_temp_dir()  # a socket's path may have about 100 characters
    with tempfile.TemporaryDirectory(prefix="ray", dir=short, ignore_cleanup_errors=True) as folder:
        settings = RayParams(
            node_ip_address=LOOPBACK,
            gcs_address=head,
            num_cpus=cpus,
            object_store_memory=_OBJECT_STORE_BYTES,
            temp_dir=folder,
            include_dashboard=False,
            include_log_monitor=False,
            no_monitor=True,
            node_manager_port=0,
            min_worker_port=0,
            max_worker_port=0,
        )
        with _on_loopback():
            node = _QuietNode(settings, head=head is None, shutdown_at_exit=False)
        try:
            yield node.gcs_address
        finally:
            _stop(node)


def _stop(node: Node) -> None:
    """Ray's workers would notice only after a while that their node has gone."""
    family = []
    for _, process in node.live_processes():
        with suppress(psutil.NoSuchProcess):
            family += psutil.Process(process.pid).children(recursive=True)
    node.kill_all_processes(check_alive=False, wait=True)
    for member in family:
        with suppress(psutil.NoSuchProcess):
            member.kill()
    psutil.wait_procs(family, timeout=2)


def _own_address_toward(address: str) -> str:
    """Ray would go on trying a wrong address for minutes."""
    try:
        parts = urlsplit(f"//{address}")
        if not (parts.hostname and parts.port) or "/" in address:
            raise ValueError("it must be HOST:PORT")
        with socket.create_connection((parts.hostname, parts.port), timeout=10) as connection:
            return str(connection.getsockname()[0])
    except (OSError, ValueError) as error:
        raise UserError(
            f"There is no Ray cluster at '{address}': {error}. "
            "Give the address that 'ray start --head' printed."
        ) from error


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Use the cluster that is named, or that this program has joined; or else start one and end it."""
    if ray.is_initialized():
        if address:
            raise UserError("This program has joined a Ray cluster already. Leave out the address.")
        yield
        return
    with ExitStack() as stack:
        address = address or os.environ.get("RAY_ADDRESS") or stack.enter_context(local_node(usable_cores()))
        own = _own_address_toward(address)
        if own in (LOOPBACK, "::1"):
            stack.enter_context(_on_loopback())
        stack.callback(ray.shutdown)
        try:
            with warnings.catch_warnings(action="ignore", category=FutureWarning):
                ray.init(address, _node_ip_address=own, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, RuntimeError) as error:
            raise UserError(
                f"The Ray cluster at {address} cannot be joined: {error.__cause__ or error}\n"
                f"Run this on one of its nodes, with the same Python and Ray {ray.__version__}."
            ) from error
        yield
