"""The Open Inference Protocol v2 over gRPC. A station is a model, and its release the model's version."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import grpc

from fedinspect import __version__
from fedinspect.client.line.home import NotFoundError
from fedinspect.client.line.interfaces.oip_messages import MESSAGES, SERVICE
from fedinspect.client.line.interfaces.oip_tensors import OUTPUTS, inputs_of, packed, parts_in
from fedinspect.client.line.station import MAX_INPUT_BYTES, OverloadedError, Station, UnavailableError
from fedinspect.client.line.stations import Line
from fedinspect.errors import UserError
from fedinspect.shared_models.inspection import Inspector
from fedinspect.web.certificates import ServerTls
from fedinspect.web.login import Logins
from fedinspect.web.ports import host_and_port

_CALLS_AT_ONCE = 64
_CODES = {
    OverloadedError: grpc.StatusCode.RESOURCE_EXHAUSTED,
    UnavailableError: grpc.StatusCode.UNAVAILABLE,
    NotFoundError: grpc.StatusCode.NOT_FOUND,
}
Fields = dict[str, Any]


class InferenceServer:
    def __init__(
        self, line: Line, address: str, port: int, tls: ServerTls | None, logins: Logins | None
    ) -> None:
        self._line, self._logins = line, logins
        calls: dict[str, Callable[[Any], Fields]] = {
            "ServerLive": lambda _: {"live": True},
            "ServerReady": lambda _: {"ready": line.health()["healthy"]},
            "ServerMetadata": lambda _: {"name": "fedinspect", "version": __version__},
            "ModelReady": self._model_ready,
            "ModelMetadata": self._model_metadata,
            "ModelInfer": self._infer,
        }
        handlers = {name: self._handler(name, call) for name, call in calls.items()}
        self._server = grpc.server(
            ThreadPoolExecutor(_CALLS_AT_ONCE, "grpc"),
            [grpc.method_handlers_generic_handler(SERVICE, handlers)],
            options=[("grpc.max_receive_message_length", MAX_INPUT_BYTES), ("grpc.so_reuseport", 0)],
            maximum_concurrent_rpcs=_CALLS_AT_ONCE,
        )
        place = host_and_port(address or "::", port)
        try:
            self.port = (
                self._server.add_secure_port(place, _credentials(tls))
                if tls
                else self._server.add_insecure_port(place)
            )
        except RuntimeError as error:
            raise UserError(f"Cannot listen on {place}. Choose another port with --grpc-port.") from error
        self._server.start()

    def close(self) -> None:
        self._server.stop(2).wait()

    def _handler(self, name: str, call: Callable[[Any], Fields]) -> "grpc.RpcMethodHandler[Any, Any]":
        response = MESSAGES[f"{name}Response"]

        def handle(request: Any, context: grpc.ServicerContext) -> Any:
            try:
                if name in ("ServerLive", "ServerReady") or self._admits(context):
                    return response(**call(request))
                code, message = grpc.StatusCode.UNAUTHENTICATED, "Send an account's token as a bearer token."
            except UserError as error:
                code, message = _CODES.get(type(error), grpc.StatusCode.INVALID_ARGUMENT), str(error)
            return context.abort(code, message)

        return grpc.unary_unary_rpc_method_handler(
            handle, MESSAGES[f"{name}Request"].FromString, response.SerializeToString
        )

    def _admits(self, context: grpc.ServicerContext) -> bool:
        if not self._logins:
            return True
        token = next(
            (str(value) for key, value in context.invocation_metadata() if key == "authorization"), ""
        )
        return bool(
            token and self._logins.owner(token.removeprefix("Bearer "), context.peer().rpartition(":")[0])
        )

    def _model(self, name: str, version: str) -> tuple[Station, Inspector]:
        station = self._line.station(name)
        if not (inspector := station.inspector):
            raise UnavailableError(f"The station '{name}' has no approved release.")
        if version not in ("", inspector.release.name):
            raise NotFoundError(f"The station '{name}' runs {inspector.release.name}.")
        return station, inspector

    def _model_ready(self, request: Any) -> Fields:
        try:
            return {"ready": bool(self._model(request.name, request.version))}
        except UserError:
            return {"ready": False}

    def _model_metadata(self, request: Any) -> Fields:
        station, inspector = self._model(request.name, request.version)
        inputs, outputs = (
            [{"name": name, "datatype": datatype, "shape": [-1]} for name, datatype in tensors.items()]
            for tensors in (inputs_of(inspector), OUTPUTS)
        )
        about = {"name": station.name, "versions": [inspector.release.name], "platform": "fedinspect"}
        return about | {"inputs": inputs, "outputs": outputs}

    def _infer(self, request: Any) -> Fields:
        station, inspector = self._model(request.model_name, request.model_version)
        wanted = [output.name for output in request.outputs] or list(OUTPUTS)
        if strangers := set(wanted) - set(OUTPUTS):
            raise UserError(f"There is no output '{min(strangers)}', but: {', '.join(OUTPUTS)}.")
        # Each part of a batch has the whole deadline.
        records = [
            station.inspect(replace(part, arrived=time.monotonic())) for part in parts_in(request, inspector)
        ]
        return {
            "model_name": station.name,
            "model_version": records[-1]["release"],
            "id": request.id,
            "outputs": [
                {"name": name, "datatype": OUTPUTS[name], "shape": [len(records)]} for name in wanted
            ],
            "raw_output_contents": [packed(name, records) for name in wanted],
        }


def _credentials(tls: ServerTls) -> grpc.ServerCredentials:
    """Asks at each connection, so that a renewed certificate is taken up."""

    def current() -> grpc.ServerCertificateConfiguration:
        return grpc.ssl_server_certificate_configuration([(tls.pem, tls.pem)])

    return grpc.dynamic_ssl_server_credentials(current(), current)
