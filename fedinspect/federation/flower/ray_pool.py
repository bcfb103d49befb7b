"""Flower's simulation engine: its Ray backend and actors, which run a ClientApp for any node.

Flower's own loop around the backend polls ten times a second and holds every reply of a round in
memory, so messages are handed to the backend directly.
"""

import logging
from collections.abc import Callable
from functools import partial
from typing import Generic, Self, TypeVar

import ray
from flwr.app import ConfigRecord, Context, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.common.constant import PARTITION_ID_KEY
from flwr.server.superlink.fleet.vce.backend.raybackend import RayBackend
from flwr.simulation.ray_transport.ray_actor import BasicActorPool, ClientAppActor

from fedinspect.errors import UserError
from fedinspect.federation.flower.envelopes import address, enclose, parcel_in
from fedinspect.federation.flower.local_grid import LocalGrid
from fedinspect.federation.messages import Parcel

State = dict[str, bytes]
Handler = Callable[[Parcel, State], Parcel]
"""Runs in an actor, and may change the state."""
Thing = TypeVar("Thing")

START_SECONDS = 120
_NODE = 2


class Shared(Generic[Thing]):
    """Stored once in Ray. Each node fetches it once, and its actors read arrays in place."""

    def __init__(self, thing: Thing) -> None:
        self._reference = ray.put(thing)

    def get(self) -> Thing:
        thing: Thing = ray.get(self._reference)
        return thing


def _state_in(context: Context) -> State:
    return {key: value for key, value in context.state["plant"].items() if isinstance(value, bytes)}


def _client_app(handler: Handler) -> ClientApp:
    app = ClientApp()

    @app.train()
    def _(message: Message, context: Context) -> Message:
        state = _state_in(context)
        reply = handler(parcel_in(message), state)
        context.state["plant"] = ConfigRecord({**state})
        return Message(enclose(reply), reply_to=message)

    return app


class RayPool:
    """Takes as many actors as fit the connected cluster, and no more than there are plants."""

    def __init__(self, plants: int, cpus: int, *, gpus: bool) -> None:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        each = {
            "num_cpus": min(cpus, max(node.get("CPU", 0) for node in nodes)) or 1,
            "num_gpus": int(gpus and any(node.get("GPU") for node in nodes)),
        }
        logging.getLogger("flwr").addFilter(_is_news)
        self._backend, self._grid = RayBackend({"client_resources": {**each}}), LocalGrid({})
        try:
            pool = self._backend.pool = BasicActorPool(ClientAppActor, each, {})
        except ValueError as error:
            raise UserError("No node of the Ray cluster offers a CPU. Add a worker node.") from error
        pool.add_actors_to_pool(min(plants, pool.actors_capacity))
        self._actors = list(pool.pool)
        try:
            pool.pool = self._started()
        except BaseException:
            self.__exit__()
            raise
        self.size = len(pool.pool)

    def _started(self) -> list:  # type: ignore[type-arg]
        """On a cluster that others use too, some actors never find room."""
        starts = {actor.__ray_ready__.remote(): actor for actor in self._actors}  # type: ignore[attr-defined]
        ready, waiting = ray.wait(list(starts), num_returns=len(starts), timeout=START_SECONDS)
        for start in waiting:
            ray.kill(starts[start])
        if not ready:
            raise UserError(f"The Ray cluster had no free CPU for {START_SECONDS} s. Try again later.")
        return [starts[start] for start in ready]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for actor in self._actors:
            ray.kill(actor)

    def answer(self, handler: Handler, parcel: Parcel, state: State) -> tuple[Parcel, State]:
        """Up to `size` threads may call this at a time, all with the same handler."""
        self._backend.app_fn = partial(_client_app, handler)
        records = RecordDict({"plant": ConfigRecord({**state})})
        context = Context(self._grid.run.run_id, _NODE, {PARTITION_ID_KEY: 0}, records, {})
        try:
            reply, context = self._backend.process_message(
                address(enclose(parcel), _NODE, self._grid), context
            )
        except ray.exceptions.RayError as error:
            cause = "\n".join(str(error).strip().splitlines()[-3:])
            raise UserError(
                f"A Ray worker failed:\n{cause}\nEvery node needs the same fedinspect[ray], and memory for "
                "each actor. The same command resumes the run."
            ) from error
        return parcel_in(reply), _state_in(context)


def _is_news(record: logging.LogRecord) -> bool:
    """The backend logs that a message failed, and then raises what we explain."""
    return "when processing a message" not in str(record.msg)
