"""Describes a crop by the early layers of a detector's own graph, so that a gallery needs no other model."""

import cv2
import numpy as np
import onnx
from numpy.typing import NDArray

from fedinspect.datasets.images import Pixels, stretch
from fedinspect.shared_models.runtime import Engine, vet_graph

SIDE = 64
_GRID = 3
"""Features are averaged over this many cells each way: the layout counts, a box's jitter does not."""
_STRIDES = (4, 8, 16)
"""Deeper layers have learnt to see a class's variants as one."""


def _early_layers(graph: bytes) -> bytes:
    """Return the graph up to its last feature map at each stride, for a picture of `SIDE` pixels."""
    vet_graph(graph)
    model = onnx.load_model_from_string(graph)
    strides, taps = {model.graph.input[0].name: 1}, dict[int, str]()
    for node in model.graph.node:
        before = max((strides.get(name, 0) for name in node.input), default=0)
        step = next((option.ints[0] for option in node.attribute if option.name == "strides"), 1)
        strides |= dict.fromkeys(node.output, before * step)
        if step > 1 and before in _STRIDES:
            taps.setdefault(before, node.input[0])
    if not taps:  # a network too shallow to have any: the pixels stand for themselves
        taps[1] = next(node.input[0] for node in model.graph.node if node.op_type == "Conv")

    needed, kept = set(taps.values()), []
    for node in reversed(model.graph.node):
        if needed.intersection(node.output):
            needed.update(node.input)
            kept.append(node)
    early = onnx.helper.make_graph(
        kept[::-1],
        "early layers",
        [
            onnx.helper.make_tensor_value_info(
                model.graph.input[0].name, onnx.TensorProto.UINT8, [1, SIDE, SIDE, 3]
            )
        ],
        [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in taps.values()],
        [weights for weights in model.graph.initializer if weights.name in needed],
    )
    content: bytes = onnx.helper.make_model(early, opset_imports=model.opset_import).SerializeToString()
    return content


class Embedder:
    def __init__(self, graph: bytes) -> None:
        self._engine = Engine(_early_layers(graph), bulk=True)

    def __call__(self, crop: Pixels) -> NDArray[np.float32]:
        """Return a vector of length 1, to which each layer adds as much."""
        levels = []
        for features in self._engine(np.ascontiguousarray(stretch(crop, (SIDE, SIDE)))[None]):
            pooling = cv2.resize(
                np.eye(features.shape[2], dtype=np.float32),
                (features.shape[2], _GRID),
                interpolation=cv2.INTER_AREA,
            )
            cells = (pooling @ features[0] @ pooling.T).ravel()
            levels.append(cells / (np.linalg.norm(cells) + 1e-9))
        return np.asarray(np.concatenate(levels) / np.sqrt(len(levels)), np.float32)
