"""Where, and at what precision, networks train."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any

import torch

from fedinspect.errors import UserError
from fedinspect.threads import Item, Result, ahead, usable_cores

_BATCHES_AT_ONCE = 8


@cache
def training_device() -> torch.device:
    """Return the device that `FEDINSPECT_DEVICE` names, or else the fastest."""
    name = os.environ.get("FEDINSPECT_DEVICE") or ("cuda" if torch.cuda.is_available() else "cpu")
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    choices = ["cpu", *["cuda"] * bool(gpus), *gpus]
    if name not in choices:
        raise UserError(f"FEDINSPECT_DEVICE is '{name}', but this machine has: {', '.join(choices)}.")
    torch.set_num_threads(min(torch.get_num_threads(), usable_cores()))
    return torch.device(name)


def fast_precision(device: torch.device) -> AbstractContextManager[Any]:
    """Compute in bf16 where the processor has instructions for it; elsewhere it would be slower."""
    if device.type == "cuda":
        gains = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        gains = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(device.type, torch.bfloat16, enabled=gains)


_SEEDING = threading.Lock()


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch's one generator for a block, out of reach of other runs in this process."""
    with _SEEDING, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def prepared(
    prepare: Callable[[Item], Result], jobs: Sequence[Item], device: torch.device
) -> Iterator[Result]:
    """Yield batches made in threads: while a GPU trains, or in turns with a CPU, which they would stall."""
    if device.type != "cpu":
        yield from ahead(prepare, jobs)
        return
    for start in range(0, len(jobs), _BATCHES_AT_ONCE):
        yield from list(ahead(prepare, jobs[start : start + _BATCHES_AT_ONCE]))
