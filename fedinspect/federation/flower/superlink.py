"""The coordinator's handle on its SuperLink process."""

import io
import os
import secrets
import subprocess
import sys
import threading
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

import httpx
from cryptography.hazmat.primitives.asymmetric import ec
from flwr.common.serde import run_from_proto
from flwr.proto import control_pb2, runtime_pb2
from flwr.proto.fab_pb2 import Fab
from flwr.supercore.constant import TASK_TOKEN_HEADER, TaskType
from flwr.supercore.primitives.asymmetric import public_key_to_bytes
from flwr.supercore.protobuf.constants import PROTOBUF_MEDIA_TYPE
from google.protobuf.message import Message

from fedinspect.federation.flower import superlink_process

Response = TypeVar("Response", bound=Message)

_AT_ONCE = 4
"""It serves no faster with more requests in hand, each of which holds several copies of its body."""
_EMPTY_APP = """
[project]
name = "fedinspect"
version = "1.0.0"
[tool.flwr.app]
publisher = "fedinspect"
[tool.flwr.app.components]
serverapp = "none:none"
clientapp = "none:none"
"""


class LinkDownError(Exception):
    """SuperLink is gone, and with it every message that was on its way."""


class SuperLink:
    """One Flower run lasts as long as the process, and carries all of our runs."""

    def __init__(self, folder: Path) -> None:
        secret = secrets.token_hex(32)
        environment = {name: value for name, value in os.environ.items() if name != "FLWR_DATABASE"}
        self._process = subprocess.Popen(  # noqa: S603 - this interpreter and our own module
            [sys.executable, "-P", "-m", superlink_process.__name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment | {"FLWR_HOME": str(folder)},
            text=True,
            start_new_session=True,
        )
        self._turns = threading.Semaphore(_AT_ONCE)
        # Loopback must never go through a company's proxy.
        headers = {superlink_process.SECRET_HEADER: secret, "content-type": PROTOBUF_MEDIA_TYPE}
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=16, keepalive_expiry=600)
        self._http = httpx.Client(headers=headers, trust_env=False, timeout=60, limits=limits, verify=False)  # noqa: S501 - no TLS here
        try:
            self._connect(secret)
        except BaseException:
            self.stop()
            raise

    def _connect(self, secret: str) -> None:
        assert self._process.stdin
        assert self._process.stdout
        try:
            print(secret, file=self._process.stdin, flush=True)
            self._http.base_url = httpx.URL(f"http://127.0.0.1:{int(self._process.stdout.readline())}")
        except (BrokenPipeError, ValueError) as error:
            raise LinkDownError("SuperLink did not start") from error
        app = io.BytesIO()
        with zipfile.ZipFile(app, "w") as archive:
            archive.writestr("pyproject.toml", _EMPTY_APP)
        self.call(
            "control/start-run",
            control_pb2.StartRunRequest(fab=Fab(content=app.getvalue())),
            control_pb2.StartRunResponse,
        )
        wanted = runtime_pb2.AcquireTaskRequest(supported_task_types=[TaskType.SERVER_APP])
        self._http.headers[TASK_TOKEN_HEADER] = self.call(
            "runtime/acquire-task", wanted, runtime_pb2.AcquireTaskResponse
        ).token
        given = self.call(
            "runtime/pull-task-input", runtime_pb2.PullTaskInputRequest(), runtime_pb2.PullTaskInputResponse
        )
        self.run = run_from_proto(given.run)

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def post(self, route: str, body: bytes, headers: Mapping[str, str] | None = None) -> tuple[int, bytes]:
        try:
            with self._turns:
                response = self._http.post(f"/v1/{route}", content=body, headers=headers)
        except httpx.TransportError as error:
            self._process.kill()  # what it has or has not stored is now unknown
            raise LinkDownError("SuperLink does not answer") from error
        del response.stream  # a reference cycle, which would keep both bodies until the next collection
        return response.status_code, response.content

    def call(self, route: str, request: Message, kind: type[Response]) -> Response:
        status, content = self.post(route, request.SerializeToString())
        if status != httpx.codes.OK:
            self._process.kill()
            raise LinkDownError(f"SuperLink answered {route} with {status}: {content[:200]!r}")
        return kind.FromString(content)

    def register(self, key: ec.EllipticCurvePublicKey) -> int:
        request = control_pb2.RegisterNodeRequest(public_key=public_key_to_bytes(key))
        return self.call("control/register-node", request, control_pb2.RegisterNodeResponse).node_id

    def keep_alive(self) -> None:
        """SuperLink ends the run unless this is called at least every half minute."""
        request = runtime_pb2.SendTaskHeartbeatRequest()
        if not self.call(
            "runtime/send-task-heartbeat", request, runtime_pb2.SendTaskHeartbeatResponse
        ).success:
            raise LinkDownError("SuperLink has ended the run")

    def stop(self) -> None:
        self._process.kill()
        self._process.communicate()
