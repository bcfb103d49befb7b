"""From a torch module to an ONNX graph that is known to agree with it."""

import io
import threading
import warnings
from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import nn

from fedinspect.datasets.images import Pixels, Size
from fedinspect.errors import UserError
from fedinspect.shared_models.runtime import Engine

TOLERANCE = 0.01
ROUGHLY = 0.25
_EXPORTING = threading.Lock()
"""The exporter keeps its state in globals."""


def _probes(canvas: Size) -> list[Pixels]:
    """Blotches at three scales: the coordinator has no real images."""
    random = np.random.default_rng(0)
    blotches = (random.integers(256, size=(cells, cells, 3), dtype=np.uint8) for cells in (4, 16, 64))
    return [np.asarray(cv2.resize(blotch, canvas), np.uint8)[None] for blotch in blotches]


def to_onnx(module: nn.Module, canvas: Size, outputs: Sequence[str], *, any_width: bool = False) -> bytes:
    """Export a module on the CPU that takes a batch of one RGB image of bytes."""
    graph = io.BytesIO()
    with _EXPORTING, warnings.catch_warnings(action="ignore"), torch.no_grad():
        # Tracing takes a second where the newer exporter takes many, and the size is fixed anyway.
        torch.onnx.export(
            module,
            (torch.from_numpy(_probes(canvas)[0]),),
            graph,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=17,
            input_names=["image"],
            output_names=outputs,
            dynamic_axes={name: {2: "width"} for name in ("image", *outputs)} if any_width else None,
        )
    require_agreement(module, graph.getvalue(), canvas)
    return graph.getvalue()


def require_agreement(module: nn.Module, graph: bytes, canvas: Size) -> None:
    """Compare value by value in fp32, and as a whole at the precision that inspection will use."""
    engine, as_served = Engine(graph, exact=True), Engine(graph)
    for probe in _probes(canvas):
        with torch.no_grad():
            expected = module(torch.from_numpy(probe))
        # Blotches can drive a network far beyond its usual range, and its rounding errors with it.
        slack = TOLERANCE * max(1, *(float(output.abs().max()) / 20 for output in expected))
        for output, exported, served in zip(expected, engine(probe), as_served(probe), strict=True):
            trained = output.numpy()
            roughly = (
                np.linalg.norm(served - trained)
                <= ROUGHLY * np.linalg.norm(trained) + slack * trained.size**0.5
            )
            if not (roughly and np.allclose(exported, trained, rtol=TOLERANCE, atol=slack)):
                raise UserError(
                    "The exported model disagrees with the trained one, so nothing was released. "
                    "Install the versions of torch and OpenVINO that constraints.txt names."
                )
