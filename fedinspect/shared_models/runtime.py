"""Runs a release's ONNX graph with OpenVINO, without torch."""

import sys
import threading
from functools import cache, cached_property
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from fedinspect.errors import UserError

OPERATORS = frozenset(
    """Add AveragePool BatchNormalization Cast Clip Concat Constant ConstantOfShape Conv ConvTranspose Div
    Equal Expand Flatten Gather GlobalAveragePool HardSigmoid HardSwish Identity MatMul MaxPool Mul Pad
    ReduceL2 ReduceMean ReduceMin ReduceSum Relu Reshape Resize Shape Sigmoid Slice Softmax Split Squeeze Sub
    Transpose Unsqueeze Where""".split()  # noqa: SIM905
)
"""None of these holds a subgraph, loops or reads a file."""


def _import_openvino() -> ModuleType:
    """Its model converter reports usage as it loads. Marked as missing, it is passed over."""
    converter = "openvino.tools.ovc"
    if converter in sys.modules:
        return sys.modules["openvino"]
    sys.modules[converter] = None  # type: ignore[assignment]
    try:
        import openvino
    finally:
        del sys.modules[converter]

    def on_demand(name: str) -> Any:
        """A program around us that wants the converter still gets it."""
        if name != "convert_model":
            raise AttributeError(name)
        return import_module(converter).convert_model

    module: ModuleType = openvino
    vars(module).setdefault("__getattr__", on_demand)
    return module


@cache
def _core() -> Any:
    """One for the process. Its CPU plugin gives the thread that loads it a stack for signals, and frees
    that stack when it goes; if another thread lets it go, the next SIGTERM is a segmentation fault."""
    return _import_openvino().Core()


class _OneBlasThread:
    """Holds NumPy to one thread while any thread is inside, and then gives the program its setting back.

    After a product, NumPy's other threads spin for 25 ms on the cores that the next graph needs.
    """

    def __init__(self) -> None:
        self._lock, self._inside = threading.Lock(), 0

    @cached_property
    def _libraries(self) -> Any:
        return ThreadpoolController().select(user_api="blas")

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._limit = self._libraries.limit(limits=1)
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._limit.restore_original_limits()


ONE_BLAS_THREAD = _OneBlasThread()


def vet_graph(graph: bytes) -> None:
    """Refuse a graph that is anything more than arithmetic on its own tensors."""
    try:
        model = onnx.load_model_from_string(graph)
    except DecodeError as error:
        raise UserError("The release's graph is not ONNX.") from error
    nodes = model.graph.node
    unlisted = {
        f"{node.domain}{node.op_type}" for node in nodes if node.domain or node.op_type not in OPERATORS
    }
    if unlisted or model.functions:
        raise UserError(f"The release's graph uses operators that are not allowed: {sorted(unlisted)}.")
    attributes = [attribute for node in nodes for attribute in node.attribute]
    tensors = [*model.graph.initializer, *(t for a in attributes for t in (a.t, *a.tensors))]
    nested = any(
        a.HasField("g") or a.graphs or a.HasField("sparse_tensor") or a.sparse_tensors for a in attributes
    )
    if nested or model.graph.sparse_initializer or any(t.data_location or t.external_data for t in tensors):
        raise UserError("The release's graph refers to data outside itself.")


class Engine:
    """A compiled graph that any number of threads may call.

    `bulk` gives each core its own image, which is faster overall and slower for one image.
    `exact` forgoes bf16 on processors that have it.
    """

    def __init__(self, graph: bytes, *, bulk: bool = False, exact: bool = False) -> None:
        vet_graph(graph)
        core = _core()
        config = {"PERFORMANCE_HINT": "THROUGHPUT" if bulk else "LATENCY", "ENABLE_CPU_PINNING": "NO"}
        if exact:
            config["INFERENCE_PRECISION_HINT"] = "f32"
        self._compiled = core.compile_model(core.read_model(graph), "CPU", config)
        self._thread = threading.local()

    def __call__(self, batch: NDArray[Any]) -> list[NDArray[Any]]:
        """Return the outputs, which the same thread's next call overwrites."""
        if not hasattr(self._thread, "request"):
            self._thread.request = self._compiled.create_infer_request()
        outputs = list(self._thread.request.infer([batch], share_inputs=True, share_outputs=True).values())
        if not all(np.isfinite(output).all() for output in outputs):
            raise FloatingPointError("the model's output is not finite")
        return outputs
