"""Passes plants' Fleet requests to SuperLink, and keeps track of what each is working on.

Flower makes both ends poll. Seeing the requests go by, we can hold a plant's poll until there
is work and wake the round loop when a reply is whole.
"""

import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from flwr.common.constant import SUPERLINK_NODE_ID, TIMESTAMP_HEADER
from flwr.proto import fleet_pb2, message_pb2
from flwr.supercore.constant import FLEET_HTTP_PUBLIC_KEY_HEADER, FLEET_HTTP_SIGNATURE_HEADER
from google.protobuf.message import DecodeError

from fedinspect.federation.documents import RefusedError
from fedinspect.federation.flower.objects import is_parcel_tree
from fedinspect.federation.flower.superlink import SuperLink
from fedinspect.federation.signing import plant_public_key

ROUTES = (
    "activate-node",
    "send-node-heartbeat",
    "pull-messages",
    "pull-object",
    "push-messages",
    "push-object",
)
"""The part of the Fleet API that agents use. None of it serves an app's code."""

_NODE_HEADERS = (FLEET_HTTP_PUBLIC_KEY_HEADER, FLEET_HTTP_SIGNATURE_HEADER, TIMESTAMP_HEADER)


@dataclass
class Delivery:
    state: Literal["storing", "queued", "taken", "answered", "lost"] = "storing"
    since: float = field(default_factory=time.monotonic)
    """From when its deadline runs."""
    missing: set[str] = field(default_factory=set)
    """Objects of the reply that have yet to arrive."""


@dataclass
class Line:
    """A plant's connection."""

    node: int
    session: str = ""
    replaced: set[str] = field(default_factory=set)
    deliveries: dict[str, Delivery] = field(default_factory=dict)
    overdue: bool = False
    """It is still working on something that is no longer waited for."""
    withdrawn: int = 0
    """At most how many instructions that it never took are still in SuperLink's queue."""
    wake: Callable[[], object] | None = None

    def rouse(self) -> None:
        """End the wait of the plant's poll, if one is held."""
        if wake := self.wake:
            wake()

    @property
    def has_work(self) -> bool:
        return any(delivery.state == "queued" for delivery in list(self.deliveries.values()))


class Switchboard:
    def __init__(self, link: SuperLink) -> None:
        self.link = link
        self.lines: dict[str, Line] = {}
        """By the plant's public key."""
        self.changed = threading.Condition()
        self._registering = threading.Lock()

    def close(self) -> None:
        """Stop SuperLink, and let the plants that are waiting find that out."""
        self.link.stop()
        for line in list(self.lines.values()):
            line.rouse()

    def line_of(self, key: str, session: str) -> Line:
        line = self.lines.get(key)
        if line and session in line.replaced:
            raise RefusedError(
                "superseded", "Another agent has connected with this plant's key. Run only one."
            )
        if not line or line.session != session:
            raise RefusedError("reconnect", "The coordinator has restarted.")
        return line

    def asks_for_work(self, key: str, session: str) -> Line:
        """An agent does one thing at a time, so whatever it seems to hold never reached it."""
        line = self.line_of(key, session)
        with self.changed:
            line.overdue = False
            for delivery in line.deliveries.values():
                if delivery.state == "taken":
                    delivery.state = "lost"
                    self.changed.notify_all()
        return line

    def relay(self, key: str, session: str, route: str, body: bytes, headers: Mapping[str, str]) -> bytes:
        """Return SuperLink's answer to a request whose sender is already known."""
        node_headers = {name: headers.get(name, "") for name in _NODE_HEADERS}

        def forward(to: str = route, content: bytes = body) -> bytes:
            status, answer = self.link.post(f"fleet/{to}", content, node_headers)
            if status != 200:
                raise RefusedError("reconnect", f"SuperLink refused the request ({status}).")
            return answer

        try:
            if route == "activate-node":
                return self._activate(key, session, forward)
            line = self.line_of(key, session)
            steps = {"pull-messages": self._take, "push-messages": self._announce, "push-object": self._store}
            return steps[route](line, body, forward) if route in steps else forward()
        except DecodeError as error:
            raise RefusedError("malformed", "That is not a Fleet request.") from error

    def _activate(self, key: str, session: str, forward: Callable[..., bytes]) -> bytes:
        with self._registering:
            line = self.lines.get(key) or Line(self.link.register(plant_public_key(key)))
            self.lines[key] = line
        if session in line.replaced:
            self.line_of(key, session)
        if line.session:
            # SuperLink would refuse a restarted node until its old registration lapses.
            with suppress(RefusedError):
                forward(
                    "deactivate-node", fleet_pb2.DeactivateNodeRequest(node_id=line.node).SerializeToString()
                )
        answer = forward()
        with self.changed:
            line.replaced |= {line.session} - {session, ""}
            line.session, line.overdue = session, False
            for delivery in line.deliveries.values():
                if delivery.state in ("queued", "taken"):
                    delivery.state = "lost"
            self.changed.notify_all()
        return answer

    def _take(self, line: Line, _body: bytes, forward: Callable[[], bytes]) -> bytes:
        """SuperLink spends a pull on each withdrawn instruction that it drops, so pull past those."""
        queued = [delivery for delivery in list(line.deliveries.values()) if delivery.state == "queued"]
        tries, line.withdrawn = line.withdrawn + 1, 0
        for left in reversed(range(tries)):
            answer = forward()
            for message in fleet_pb2.PullMessagesResponse.FromString(answer).messages_list:
                with self.changed:
                    if delivery := line.deliveries.get(message.metadata.message_id):
                        delivery.state, delivery.since = "taken", time.monotonic()
                        line.withdrawn += left
                        return answer
        with self.changed:
            for delivery in queued:
                if delivery.state == "queued":
                    delivery.state = "lost"
            self.changed.notify_all()
        return b""

    def _announce(self, line: Line, body: bytes, forward: Callable[[], bytes]) -> bytes:
        """SuperLink would let a node reply in another's name, or send instructions of its own."""
        request = fleet_pb2.PushMessagesRequest.FromString(body)
        if len(request.messages_list) != 1 or len(request.message_object_trees) != 1:
            raise RefusedError("malformed", "Send one reply at a time.")
        metadata, tree = request.messages_list[0].metadata, request.message_object_trees[0]
        if not is_parcel_tree(tree) or len(body) > 1 << 16:
            raise RefusedError("too-large", "The reply is larger than the limit.")
        if (metadata.src_node_id, metadata.dst_node_id, metadata.message_id) != (
            line.node,
            SUPERLINK_NODE_ID,
            tree.object_id,
        ):
            raise RefusedError("malformed", "A plant may only reply, and only in its own name.")
        delivery = line.deliveries.get(metadata.reply_to_message_id)
        if not delivery or delivery.state != "taken" or delivery.missing:
            raise RefusedError("too-late", "The round went on without this plant.")
        answer = forward()
        delivery.missing = set(fleet_pb2.PushMessagesResponse.FromString(answer).objects_to_push)
        return answer

    def _store(self, line: Line, body: bytes, forward: Callable[[], bytes]) -> bytes:
        name = message_pb2.PushObjectRequest.FromString(body).object_id
        delivery = next((one for one in list(line.deliveries.values()) if name in one.missing), None)
        if not delivery:
            raise RefusedError("too-late", "The round went on without this plant.")
        answer = forward()
        if not message_pb2.PushObjectResponse.FromString(answer).stored:
            raise RefusedError("reconnect", "SuperLink did not store a part of the reply.")
        with self.changed:
            delivery.missing.discard(name)
            if not delivery.missing:
                delivery.state = "answered"
                self.changed.notify_all()
        return answer
