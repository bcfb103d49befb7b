"""Opens a port, and serves HTTP on it from a thread."""

import re
import socket
import ssl
import threading

import uvicorn
from starlette.types import ASGIApp

from fedinspect.errors import UserError

_MOST_CONNECTIONS = 5000


def require_bare_host(host: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]+|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*", host):
        raise UserError(f"--host takes a bare name or address, such as fl.example.com, not '{host}'.")
    return host


def host_and_port(host: str, port: int) -> str:
    return f"{f'[{host}]' if ':' in host else host}:{port}"


def url_of(scheme: str, host: str, listener: socket.socket) -> str:
    return f"{scheme}://{host_and_port(host, listener.getsockname()[1])}"


def listen(host: str, port: int, option: str) -> socket.socket:
    """An empty host means every address."""
    both = not host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, dualstack_ipv6=both, backlog=1024)
    except OSError as error:
        raise UserError(
            f"Cannot listen on {host or 'port'} {port}: {error.strerror}. Choose another with {option}."
        ) from error


class WebService(threading.Thread):
    def __init__(self, app: ASGIApp, listener: socket.socket, tls: ssl.SSLContext | None) -> None:
        config = uvicorn.Config(
            app, log_level="error", lifespan="off", ws="none", proxy_headers=False, server_header=False,
            timeout_keep_alive=75, limit_concurrency=_MOST_CONNECTIONS, timeout_graceful_shutdown=2,
        )  # fmt: skip
        config.load()
        config.ssl = tls
        self.server = uvicorn.Server(config)
        super().__init__(target=self.server.run, args=([listener],), daemon=True)
