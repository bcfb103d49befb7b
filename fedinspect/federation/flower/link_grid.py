"""A Flower grid over SuperLink, for one of our runs."""

import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from flwr.app import Error, Message
from flwr.common.constant import SUPERLINK_NODE_ID, ErrorCode
from flwr.common.serde_utils import metadata_to_proto
from flwr.proto import message_pb2, runtime_pb2
from flwr.proto.node_pb2 import Node
from flwr.proto.recorddict_pb2 import RecordDict

from fedinspect.federation.flower.envelopes import ParcelGrid, enclose, parcel_in
from fedinspect.federation.flower.objects import Objects, chunks_of, parcel_under, root_over
from fedinspect.federation.flower.superlink import LinkDownError
from fedinspect.federation.flower.switchboard import Delivery, Line, Switchboard

_LONGEST_WAIT = 0.25
_SERVER = Node(node_id=SUPERLINK_NODE_ID)


class Wait(NamedTuple):
    is_taken: bool
    seconds: float


class LinkGrid(ParcelGrid):
    def __init__(self, board: Switchboard) -> None:
        super().__init__(board.link.run)
        self._board, self._link = board, board.link
        self._sent: dict[str, tuple[Line, Message]] = {}

    def get_node_ids(self) -> Iterable[int]:
        return [line.node for line in list(self._board.lines.values())]

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        """Messages with the same content share its chunks, which are hashed and stored once."""
        lines = {line.node: line for line in list(self._board.lines.values())}
        request, objects = runtime_pb2.PushAppMessagesRequest(), Objects()
        chunked: dict[int, Objects] = {}
        for message in messages:
            if id(message.content) not in chunked:
                objects |= chunked.setdefault(id(message.content), chunks_of(parcel_in(message)))
            tree, objects[tree.object_id] = root_over(chunked[id(message.content)])
            vars(message.metadata)["_message_id"] = tree.object_id
            request.messages_list.add(metadata=metadata_to_proto(message.metadata), content=RecordDict())
            request.message_object_trees.append(tree)
            line = lines[message.metadata.dst_node_id]
            self._sent[tree.object_id] = (line, message)
            with self._board.changed:
                line.deliveries[tree.object_id] = Delivery()

        stored = self._link.call("runtime/push-messages", request, runtime_pb2.PushAppMessagesResponse)
        for name in stored.objects_to_push:
            push = message_pb2.PushObjectRequest(
                node=_SERVER,
                run_id=self.run.run_id,
                object_id=name,
                object_content=objects[name],
                session_id=stored.session_id,
            )
            self._link.call("runtime/push-object", push, message_pb2.PushObjectResponse)
        names = [tree.object_id for tree in request.message_object_trees]
        with self._board.changed:
            for name in names:
                line = self._sent[name][0]
                if line.deliveries[name].state == "storing":
                    line.deliveries[name].state = "queued"
                line.rouse()
        return names

    def pull_messages(self, message_ids: Iterable[str]) -> Iterator[Message]:
        """Yield the replies that are whole, after waiting a moment for the first."""
        names = list(message_ids)

        def settled() -> list[str]:
            return [
                name for name in names if self._sent[name][0].deliveries[name].state in ("answered", "lost")
            ]

        with self._board.changed:
            ready = self._board.changed.wait_for(settled, _LONGEST_WAIT)
        if not self._link.is_alive:
            raise LinkDownError("SuperLink has stopped")
        for name in ready:
            yield self._close(name)

    def waits(self) -> dict[int, Wait]:
        """Return how each node stands with its instruction. Time spent on another run does not count."""
        found, now = {}, time.monotonic()
        with self._board.changed:
            for name, (line, _) in self._sent.items():
                delivery = line.deliveries[name]
                queued = delivery.state == "queued"
                if queued and any(other.state == "taken" for other in line.deliveries.values()):
                    delivery.since = now
                found[line.node] = Wait(not queued, now - delivery.since)
        return found

    def withdraw(self, nodes: Collection[int] | None = None) -> None:
        """Give up on what these nodes, or all, have yet to answer, and free its memory."""
        for name, (line, _) in list(self._sent.items()):
            if nodes is None or line.node in nodes:
                line.overdue |= line.deliveries[name].state == "taken"
                self._close(name)

    def _close(self, name: str) -> Message:
        line, instruction = self._sent.pop(name)
        with self._board.changed:
            answered = line.deliveries.pop(name).state == "answered"
            line.withdrawn += not answered
        reply = Message(Error(ErrorCode.NODE_UNAVAILABLE, "the connection was lost"), reply_to=instruction)
        request = runtime_pb2.PullAppMessagesRequest(message_ids=[name])
        trees = self._link.call(
            "runtime/pull-messages", request, runtime_pb2.PullAppMessagesResponse
        ).message_object_trees
        if answered and trees:
            with suppress(ValueError):
                reply = Message(enclose(parcel_under(trees[0], self._fetch)), reply_to=instruction)
        for root in (name, *(tree.object_id for tree in trees)):
            done = message_pb2.ConfirmMessageReceivedRequest(
                node=_SERVER, run_id=self.run.run_id, message_object_id=root
            )
            self._link.call(
                "runtime/confirm-message-received", done, message_pb2.ConfirmMessageReceivedResponse
            )
        return reply

    def _fetch(self, name: str) -> bytes:
        request = message_pb2.PullObjectRequest(node=_SERVER, run_id=self.run.run_id, object_id=name)
        return self._link.call("runtime/pull-object", request, message_pb2.PullObjectResponse).object_content
