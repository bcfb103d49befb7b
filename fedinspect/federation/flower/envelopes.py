"""Parcels inside Flower messages.

A parcel is one record. Flower transfers and hashes each record and array on its own, so 500
tensors take a minute where one takes a moment.
"""

import time
from collections.abc import Callable, Iterable

from flwr.app import ConfigRecord, Context, Message, Metadata, RecordDict
from flwr.clientapp import ClientApp
from flwr.common.constant import SUPERLINK_NODE_ID
from flwr.serverapp import Grid
from flwr.supercore.run import Run

from fedinspect.federation.messages import Parcel

_LIFETIME_SECONDS = 7 * 24 * 3600


def enclose(parcel: Parcel) -> RecordDict:
    return RecordDict({"parcel": ConfigRecord({"header": parcel.header, "payload": parcel.payload})})


def parcel_in(message: Message) -> Parcel:
    record = message.content.config_records.get("parcel") if message.has_content() else None
    header, payload = (record.get(key) if record else None for key in ("header", "payload"))
    if not isinstance(header, str) or not isinstance(payload, bytes):
        raise ValueError("the message holds no parcel")
    return Parcel(header, payload)


def address(content: RecordDict, node: int, grid: Grid) -> Message:
    """Flower's own constructor reads the run from a global, which two runs cannot share."""
    metadata = Metadata(
        run_id=grid.run.run_id,
        message_id="",
        src_node_id=SUPERLINK_NODE_ID,
        dst_node_id=node,
        reply_to_message_id="",
        group_id="",
        created_at=time.time(),
        ttl=_LIFETIME_SECONDS,
        message_type="train",
        src_task_id=grid.run.primary_task_id,
    )
    return Message(metadata=metadata, content=content)  # type: ignore[call-overload,no-any-return]


def empty_context(run: int, node: int) -> Context:
    return Context(run, node, {}, RecordDict(), {})


def client_app(answer: Callable[[Parcel], Parcel]) -> ClientApp:
    app = ClientApp()

    @app.train()
    def _(message: Message, _context: Context) -> Message:
        return Message(enclose(answer(parcel_in(message))), reply_to=message)

    return app


class ParcelGrid(Grid):
    """What Flower asks of a grid besides nodes, pushing and pulling."""

    def __init__(self, run: Run) -> None:
        self._run = run

    def set_run(self, run: Run) -> None:
        self._run = run

    @property
    def run(self) -> Run:
        return self._run

    def create_message(
        self,
        content: RecordDict,
        message_type: str,
        dst_node_id: int,
        group_id: str,
        ttl: float | None = None,
    ) -> Message:
        return address(content, dst_node_id, self)

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> Iterable[Message]:
        waiting, started = set(self.push_messages(messages)), time.monotonic()
        replies: list[Message] = []
        while waiting and (timeout is None or time.monotonic() - started < timeout):
            replies += self.pull_messages(list(waiting))
            waiting -= {reply.metadata.reply_to_message_id for reply in replies}
        return replies
