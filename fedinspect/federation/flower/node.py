"""A plant as a Flower node that stays warm, opens no port and never fetches an app."""

import base64
import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import TypeVar

from cryptography.hazmat.primitives.asymmetric import ec
from flwr.app import Message
from flwr.clientapp import ClientApp
from flwr.common.constant import HEARTBEAT_MAX_INTERVAL, TIMESTAMP_HEADER
from flwr.common.serde_utils import metadata_from_proto
from flwr.proto import fleet_pb2, heartbeat_pb2, message_pb2
from flwr.proto.node_pb2 import Node
from flwr.proto.recorddict_pb2 import RecordDict
from flwr.supercore.constant import FLEET_HTTP_PUBLIC_KEY_HEADER, FLEET_HTTP_SIGNATURE_HEADER
from flwr.supercore.primitives.asymmetric import public_key_to_bytes, sign_message
from google.protobuf.message import Message as Protobuf

from fedinspect.federation.documents import RefusedError
from fedinspect.federation.flower.envelopes import empty_context, enclose, parcel_in
from fedinspect.federation.flower.objects import chunks_of, parcel_under, root_over
from fedinspect.federation.messages import Parcel

Response = TypeVar("Response", bound=Protobuf)
Post = Callable[[str, bytes, Mapping[str, str]], bytes]

_HEARTBEAT_SECONDS = 300
"""Only keeps SuperLink content: the coordinator goes by check-ins."""


class FleetNode:
    """`clock` is the coordinator's time, since Flower refuses a clock that is 5 seconds fast."""

    def __init__(self, post: Post, key: ec.EllipticCurvePrivateKey, clock: Callable[[], float]) -> None:
        self._post, self._key, self._clock = post, key, clock
        self._public = public_key_to_bytes(key.public_key())
        request = fleet_pb2.ActivateNodeRequest(
            public_key=self._public, heartbeat_interval=HEARTBEAT_MAX_INTERVAL
        )
        self._node = Node(
            node_id=self._call("activate-node", request, fleet_pb2.ActivateNodeResponse).node_id
        )
        self._last_beat = time.monotonic()

    def _call(self, route: str, request: Protobuf, kind: type[Response]) -> Response:
        stamp = datetime.fromtimestamp(self._clock() - 10, UTC).isoformat()
        headers = {
            FLEET_HTTP_PUBLIC_KEY_HEADER: base64.b64encode(self._public).decode(),
            FLEET_HTTP_SIGNATURE_HEADER: base64.b64encode(sign_message(self._key, stamp.encode())).decode(),
            TIMESTAMP_HEADER: stamp,
        }
        return kind.FromString(self._post(f"/v1/fleet/{route}", request.SerializeToString(), headers))

    def heartbeat(self) -> None:
        if time.monotonic() - self._last_beat > _HEARTBEAT_SECONDS:
            request = heartbeat_pb2.SendNodeHeartbeatRequest(
                node=self._node, heartbeat_interval=HEARTBEAT_MAX_INTERVAL
            )
            self._call("send-node-heartbeat", request, heartbeat_pb2.SendNodeHeartbeatResponse)
            self._last_beat = time.monotonic()

    def serve_one(self, app: ClientApp) -> None:
        """Wait a while for an instruction, and answer it if one comes."""
        pulled = self._call(
            "pull-messages", fleet_pb2.PullMessagesRequest(node=self._node), fleet_pb2.PullMessagesResponse
        )
        for message, tree in zip(pulled.messages_list, pulled.message_object_trees, strict=True):
            run = message.metadata.run_id
            content = enclose(parcel_under(tree, lambda name, run=run: self._fetch(run, name)))  # type: ignore[misc]
            instruction = Message(metadata=metadata_from_proto(message.metadata), content=content)  # type: ignore[call-overload]
            self._reply(message.metadata, parcel_in(app(instruction, empty_context(run, self._node.node_id))))

    def _fetch(self, run: int, name: str) -> bytes:
        request = message_pb2.PullObjectRequest(node=self._node, run_id=run, object_id=name)
        while (found := self._call("pull-object", request, message_pb2.PullObjectResponse)).object_found:
            if found.object_available:
                return found.object_content
            time.sleep(0.05)
        raise RefusedError("too-late", "The round went on without this plant.")

    def _reply(self, instruction: message_pb2.Metadata, parcel: Parcel) -> None:
        objects = chunks_of(parcel)
        tree, root = root_over(objects)
        # With the instruction's times, this machine's clock plays no part.
        metadata = message_pb2.Metadata()
        metadata.CopyFrom(instruction)
        metadata.message_id, metadata.reply_to_message_id = tree.object_id, instruction.message_id
        metadata.src_node_id, metadata.dst_node_id = instruction.dst_node_id, instruction.src_node_id
        message = message_pb2.Message(metadata=metadata, content=RecordDict())
        request = fleet_pb2.PushMessagesRequest(
            node=self._node, messages_list=[message], message_object_trees=[tree]
        )
        wanted = self._call("push-messages", request, fleet_pb2.PushMessagesResponse)
        for name, content in (objects | {tree.object_id: root}).items():
            if name in wanted.objects_to_push:
                self.heartbeat()  # SuperLink drops the reply of a node that it thinks dead
                push = message_pb2.PushObjectRequest(
                    node=self._node,
                    run_id=instruction.run_id,
                    object_id=name,
                    object_content=content,
                    session_id=wanted.session_id,
                )
                self._call("push-object", push, message_pb2.PushObjectResponse)
