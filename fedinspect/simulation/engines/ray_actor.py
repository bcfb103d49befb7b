"""What runs in a Ray actor. Ray itself pickles what it moves, so a cluster must be one's own."""

import io
import pickle
import platform
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors.numpy
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, x25519

from fedinspect.client.training.masker import Masker
from fedinspect.client.training.memory import RoundMemory
from fedinspect.client.training.participant import Belongings, Participant
from fedinspect.datasets.labelled import Dataset
from fedinspect.errors import UserError
from fedinspect.federation.flower.ray_pool import Shared, State
from fedinspect.federation.messages import Parcel
from fedinspect.federation.signing import private_pem
from fedinspect.shared_models.plugins import load_plugin
from fedinspect.shared_models.task import Arrays, SharedModel
from fedinspect.shared_models.tasks import OUTSIDE_TASKS, OutsideTask, make_task
from fedinspect.simulation import machine
from fedinspect.simulation.engines.plants import BorrowedCopy, NoRecords
from fedinspect.threads import limit_cores
from fedinspect.usecase import UseCase


@dataclass(frozen=True)
class Job:
    usecase: UseCase
    outside: OutsideTask | None
    data: dict[str, Dataset]
    """Labels and rows travel; images are read from the node's own disk."""
    file_sizes: dict[Path, int]
    threads: int
    machine: dict[str, str]
    """The driver's."""


class _KeyPickler(pickle.Pickler):
    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, x25519.X25519PrivateKey):
            return x25519.X25519PrivateKey.from_private_bytes, (thing.private_bytes_raw(),)
        if isinstance(thing, ec.EllipticCurvePrivateKey):
            return _key_from, (private_pem(thing),)
        return NotImplemented


def _key_from(pem: bytes) -> object:
    return serialization.load_pem_private_key(pem, None)


def packed(masker: Masker | None, held: str) -> bytes:
    """Return a plant's secrets and the hash of the model that it was last shown."""
    _KeyPickler(file := io.BytesIO()).dump((masker, held))
    return file.getvalue()


class _CarriedMemory(RoundMemory):
    """The driver settles it, and has the disk."""

    def __init__(self, state: State) -> None:
        self._state, self._brought = state, state.pop("memory", None)

    def settle(self, counted: Collection[str]) -> None:
        pass

    def recall(self) -> Arrays:
        assert self._brought
        recalled: Arrays = safetensors.numpy.load(self._brought)
        return recalled

    def store(self, receipt: str, state: Arrays) -> None:
        self._state |= {"receipt": receipt.encode(), "memory": safetensors.numpy.save(state)}


def _unseen(file: Path) -> UserError:
    return UserError(
        f"The Ray node {platform.node()} cannot see {file}, or has another file there. "
        "Every node needs the images and plugins under the same paths as this machine."
    )


class _Site:
    """One training's network and plants, in one actor."""

    def __init__(self, handler: "Handler") -> None:
        for file, content in handler.plugins.items():
            if not file.is_file() or file.read_bytes() != content:
                raise _unseen(file)
            load_plugin(file)
        self.job = job = handler.job.get()
        for file, size in job.file_sizes.items():
            if not file.is_file() or file.stat().st_size != size:
                raise _unseen(file)
        limit_cores(job.threads)
        if job.outside:
            OUTSIDE_TASKS[job.usecase.task] = job.outside
        self.task, self.participants = make_task(job.usecase), dict[str, Participant]()
        unlike = "; ".join(machine.differences(job.machine, machine.describe()))
        self.note = unlike and f"On the Ray node {platform.node()}, {unlike}. So the result may differ."


_SITES: dict[str, _Site] = {}


@dataclass(frozen=True)
class Handler:
    """Goes with every message, so it holds only references to what is large."""

    token: str
    plugins: dict[Path, bytes] = field(repr=False)
    """Loaded first, since the job may be made of their classes."""
    job: Shared[Job]
    model: Shared[SharedModel]

    def __call__(self, parcel: Parcel, state: State) -> Parcel:
        try:
            return self._answer(parcel, state)
        except UserError as error:
            state["error"] = str(error).encode(errors="replace")
            return Parcel("", b"")

    def _answer(self, parcel: Parcel, state: State) -> Parcel:
        if self.token not in _SITES:
            _SITES.clear()
            _SITES[self.token] = _Site(self)
        site, name = _SITES[self.token], state["plant"].decode()
        masker, held = pickle.loads(state["kept"])  # noqa: S301 - the driver's own
        copy = BorrowedCopy(self.model.get, held)
        belongings = Belongings(_CarriedMemory(state), masker, NoRecords(), copy)
        if name not in site.participants:
            site.participants[name] = Participant(name, site.task, site.job.data[name], belongings)
        participant = site.participants[name]
        participant.belongings = belongings
        with machine.computing_with(site.job.threads):
            reply = participant.answer(parcel)
        del participant.belongings  # or each plant's optimiser and model would stay in memory
        state |= {"kept": packed(masker, copy.held), "note": site.note.encode()}
        return reply
