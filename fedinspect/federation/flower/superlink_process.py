"""Runs Flower's SuperLink for one coordinator: on loopback, behind a secret, never as an orphan.

Its Control API asks for no credentials, so without the secret any user of the machine could
steer it. Its state is in memory and it starts no apps, so no update reaches a disk and no code runs.
"""

import gc
import hmac
import logging
import os
import socket
import sys
import threading
from collections.abc import Callable

import anyio.to_thread
import uvicorn
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from fedinspect.allocator import share_freed_memory

SECRET_HEADER = "fedinspect-superlink"  # noqa: S105 - a header's name


def main() -> None:
    """Take the secret from standard input, and give the port on standard output."""
    share_freed_memory()
    secret = sys.stdin.readline().strip().encode()
    threading.Thread(target=_exit_with_parent, daemon=True).start()

    from flwr.superlink.main import create_app

    superlink = create_app()
    superlink.state.enable_supernode_auth = True
    anyio.to_thread.run_sync = _at_once  # type: ignore[assignment]
    logging.getLogger("flwr").setLevel(logging.CRITICAL)

    # Its requests leave their bodies in reference cycles. With all else set aside, collecting often is cheap.
    gc.freeze()
    gc.set_threshold(300, 2, 2)

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        given = dict(scope["headers"]).get(SECRET_HEADER.encode(), b"")
        await (superlink if hmac.compare_digest(given, secret) else Response(status_code=403))(
            scope, receive, send
        )

    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    config = uvicorn.Config(
        guarded, log_level="error", lifespan="off", ws="none", proxy_headers=False, timeout_keep_alive=3600
    )
    uvicorn.Server(config).run([listener])


async def _at_once(work: Callable[..., object], *arguments: object, **_options: object) -> object:
    """Each request would go to a thread and back several times, though nothing in it waits."""
    return work(*arguments)


def _exit_with_parent() -> None:
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    main()
