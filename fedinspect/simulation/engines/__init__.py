"""Where simulated plants do their work. The choice changes the time that a run takes, and not its result."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Literal

from fedinspect.errors import UserError
from fedinspect.simulation.engines.in_process import Engine

EngineName = Literal["in-process", "ray"]
MAX_THREADS = 1024


@contextmanager
def open_engine(name: str, ray_address: str | None = None, threads: int | None = None) -> Iterator[Engine]:
    """`threads` are what one plant computes with."""
    if threads is not None and not 1 <= threads <= MAX_THREADS:
        raise UserError(f"--threads is from 1 to {MAX_THREADS}.")
    if name == "in-process":
        if ray_address:
            raise UserError("--ray-address is for --engine ray.")
        yield Engine(threads)
    elif name != "ray":
        raise UserError(f"--engine is '{name}', but must be in-process or ray.")
    elif not find_spec("ray"):
        raise UserError("--engine ray needs Ray. Install it with: pip install 'fedinspect[ray]'")
    else:
        from fedinspect.simulation.engines.on_ray import RayEngine

        with RayEngine(threads, ray_address) as engine:
            yield engine
