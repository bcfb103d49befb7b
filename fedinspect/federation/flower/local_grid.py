"""A Flower grid whose nodes are ClientApps in this process."""

import itertools
from collections.abc import Iterable, Iterator, Mapping

from flwr.app import Message
from flwr.clientapp import ClientApp
from flwr.supercore.run import Run

from fedinspect.federation.flower.envelopes import ParcelGrid, empty_context
from fedinspect.threads import ahead


class LocalGrid(ParcelGrid):
    """A node works when its reply is pulled, so few replies are in memory at a time."""

    def __init__(self, apps: Mapping[int, ClientApp], at_once: int = 1) -> None:
        super().__init__(Run.create_empty(run_id=1))
        self._apps, self._at_once = apps, at_once
        self._waiting: dict[str, Message] = {}
        self._ids = itertools.count()

    def get_node_ids(self) -> Iterable[int]:
        return list(self._apps)

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        named = {str(next(self._ids)): message for message in messages}
        for name, message in named.items():
            vars(message.metadata)["_message_id"] = name
        self._waiting |= named
        return list(named)

    def pull_messages(self, message_ids: Iterable[str]) -> Iterator[Message]:
        messages = map(self._waiting.pop, message_ids)
        return (
            map(self._reply, messages) if self._at_once == 1 else ahead(self._reply, messages, self._at_once)
        )

    def _reply(self, message: Message) -> Message:
        node = message.metadata.dst_node_id
        return self._apps[node](message, empty_context(self.run.run_id, node))
