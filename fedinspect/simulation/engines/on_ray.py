"""Plants that move between the actors of Flower's simulation engine.

An actor keeps the network and the data sets. What belongs to one plant travels with each message, and
rests at the driver: its keys in memory, and its optimiser's state on disk. So the nodes need not see
the output folder, and a run that began on one engine resumes on the other.
"""

import os
import secrets
import threading
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Self

import safetensors.numpy

from fedinspect.client.training.memory import RoundMemory
from fedinspect.datasets.labelled import LabelledImage
from fedinspect.datasets.unlabelled import for_teacher
from fedinspect.errors import UserError
from fedinspect.federation.flower.ray_cluster import connected
from fedinspect.federation.flower.ray_pool import RayPool, Shared
from fedinspect.federation.messages import Instruction, Parcel
from fedinspect.progress import log
from fedinspect.shared_models.plugins import LOADED
from fedinspect.shared_models.tasks import OUTSIDE_TASKS
from fedinspect.simulation import machine
from fedinspect.simulation.engines.in_process import Engine
from fedinspect.simulation.engines.plants import Answer, Fleet
from fedinspect.simulation.engines.ray_actor import Handler, Job, packed


class RayEngine(Engine):
    """Ray starts with the first training, and its actors serve all later ones."""

    name = "ray"

    def __init__(self, threads: int | None, address: str | None) -> None:
        super().__init__(threads)
        self._address, self._stack = address, ExitStack()
        self._pool: RayPool | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def answers(self, fleet: Fleet) -> dict[str, Answer]:
        here = machine.describe()
        if not self._pool:
            self._stack.enter_context(connected(self._address))
            gpus = "device" in here and os.environ.get("FEDINSPECT_DEVICE") != "cpu"
            self._pool = self._stack.enter_context(RayPool(len(fleet.data), self.threads, gpus=gpus))
            self.at_once = self._pool.size
            log.info("Ray runs %d plant(s) at a time, each with %d thread(s).", self.at_once, self.threads)
        driver = _Driver(self._pool, fleet, self.threads, here)
        return {name: partial(driver.answer, name) for name in fleet.data}


class _Driver:
    def __init__(self, pool: RayPool, fleet: Fleet, threads: int, here: dict[str, str]) -> None:
        self._pool, self._fleet, self._memories = pool, fleet, fleet.memories()
        self._kept = {name: packed(fleet.masker(name), "") for name in fleet.data}
        self._lock, self._said = threading.Lock(), set[bytes]()
        usecase = fleet.task.usecase
        outside = OUTSIDE_TASKS.get(usecase.task)
        files = {
            example.path: example.path.stat().st_size
            for dataset in fleet.data.values()
            for example in (*dataset.examples, *for_teacher(dataset))
            if isinstance(example, LabelledImage)
        }
        job = Job(usecase, outside, dict(fleet.data), files, threads, here)
        self._weights = fleet.model.weights
        plugins = {file: file.read_bytes() for file in LOADED if outside}
        self._handler = Handler(secrets.token_hex(8), plugins, Shared(job), Shared(fleet.model))

    def _current_handler(self) -> Handler:
        with self._lock:
            if (model := self._fleet.model).weights is not self._weights:
                self._weights, self._handler = model.weights, replace(self._handler, model=Shared(model))
            return self._handler

    def answer(self, name: str, parcel: Parcel) -> Parcel:
        state = {"plant": name.encode(), "kept": self._kept[name]}
        memory: RoundMemory = self._memories[name]
        if isinstance(request := parcel.request(), Instruction):
            memory.settle(set(request.counted))
            if self._fleet.trains:
                state["memory"] = safetensors.numpy.save(memory.recall())
        reply, state = self._pool.answer(self._current_handler(), parcel, state)
        if "error" in state:
            raise UserError(state["error"].decode(errors="replace"))
        if (note := state.get("note")) and note not in self._said:
            self._said.add(note)
            log.warning("%s", note.decode(errors="replace"))
        if "receipt" in state:
            memory.store(state["receipt"].decode(), safetensors.numpy.load(state["memory"]))
        self._kept[name] = state["kept"]
        return reply
