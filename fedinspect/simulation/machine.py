"""What a model depends on besides its settings and data: versions, the processor and the threads."""

import platform
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import metadata
from types import ModuleType

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

from fedinspect import __version__
from fedinspect.threads import usable_cores

_LIBRARIES = (
    "flwr",
    "numpy",
    "onnx",
    "opencv-python-headless",
    "openvino",
    "pillow",
    "polars",
    "timm",
    "torch",
    "ultralytics-opencv-headless",
)


def _torch() -> ModuleType | None:
    """A task that needs torch has imported it. Choosing the device also settles torch's threads."""
    if "torch" in sys.modules:
        from fedinspect.shared_models.hardware import training_device

        training_device()
    return sys.modules.get("torch")


def describe() -> dict[str, str]:
    found = {"fedinspect": __version__, "python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[library] = metadata.version(library)
    instructions = np.show_config(mode="dicts")["SIMD Extensions"].get("found", [])
    found["processor"] = " ".join([platform.system(), platform.machine(), *instructions])
    if torch := _torch():
        from fedinspect.shared_models.hardware import fast_precision, training_device

        device = training_device()
        with fast_precision(device):
            precision = "bf16" if torch.is_autocast_enabled(device.type) else "fp32"
        name = torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"
        found["device"] = f"{name} in {precision}"
    return found


def differences(earlier: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    return [f"{key} is {now[key]}, not {was}" for key, was in earlier.items() if now.get(key, was) != was]


def usual_threads() -> int:
    if torch := _torch():
        return int(torch.get_num_threads())
    return min([usable_cores(), *(pool["num_threads"] for pool in threadpool_info())])


@contextmanager
def computing_with(threads: int) -> Iterator[None]:
    """The number of threads decides the order of sums, and so the last bits of every gradient."""
    torch, before = _torch(), usual_threads()
    with threadpool_limits(threads, user_api="blas"):
        if torch:
            torch.set_num_threads(threads)
        try:
            yield
        finally:
            if torch:
                torch.set_num_threads(before)
