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
FEWEST_ROUGHLY_RIGHT = 2
"""Of the probes. A wrongly compiled graph fails on all, and a sound one in bf16 only on those that
drive it far beyond its usual range."""
_EXPORTING = threading.Lock()
"""The exporter keeps its state in globals."""


def _probes(canvas: Size) -> list[Pixels]:
    """Blotches at several scales, faint and glaring: the coordinator has no real images."""
    random = np.random.default_rng(0)
    blotches = (
        random.integers(128 - reach, 128 + reach, (cells, cells, 3), np.uint8)
        for cells, reach in ((4, 128), (16, 128), (64, 128), (16, 16), (64, 16))
    )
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
    exact, rough = True, 0
    for probe in _probes(canvas):
        with torch.no_grad():
            expected = [output.numpy() for output in module(torch.from_numpy(probe))]
        slack = TOLERANCE * max(1, *(float(np.abs(output).max()) / 20 for output in expected))
        exact &= all(
            np.allclose(exported, trained, rtol=TOLERANCE, atol=slack)
            for exported, trained in zip(engine(probe), expected, strict=True)
        )
        rough += all(
            np.linalg.norm(served - trained) <= ROUGHLY * np.linalg.norm(trained) + slack * trained.size**0.5
            for served, trained in zip(as_served(probe), expected, strict=True)
        )
    if not exact or rough < FEWEST_ROUGHLY_RIGHT:
        raise UserError(
            "The exported model disagrees with the trained one, so nothing was released. "
            "Install the versions of torch and OpenVINO that constraints.txt names."
        )
