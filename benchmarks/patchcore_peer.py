"""The latency of anomalib's PatchCore in OpenVINO, with ResNet-18 at 256 pixels and its default 10% memory.

Run it with a Python that has anomalib, in a network namespace with only loopback. The time depends on
the memory's size alone, so the weights and the memory are random; choosing a coreset would take an hour.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import openvino
import torch
from anomalib.models.image.patchcore.torch_model import PatchcoreModel

from benchmarks.report import report

SIDE = 256
CORESET = 0.1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with plant-a, plant-b and plant-c")
    parser.add_argument("image", type=Path)
    options = parser.parse_args()
    patches = round(len(list(options.data.glob("plant-*/good/*"))) * (SIDE // 8) ** 2 * CORESET)
    model = PatchcoreModel(layers=["layer2", "layer3"], backbone="resnet18", pre_trained=False).eval()
    model.memory_bank = torch.rand(patches, 384)
    example = torch.rand(1, 3, SIDE, SIDE)
    with tempfile.NamedTemporaryFile(suffix=".onnx") as graph:
        torch.onnx.export(model, (example,), graph.name, dynamo=False, opset_version=17)
        compiled, content = openvino.compile_model(graph.name, "CPU"), options.image.read_bytes()

    milliseconds = []
    for _ in range(45):
        started = time.perf_counter()
        pixels = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR_RGB)
        compiled(cv2.dnn.blobFromImage(pixels, 1 / 255, (SIDE, SIDE)))
        milliseconds.append(1000 * (time.perf_counter() - started))
    report(patches=patches, median_ms=round(statistics.median(milliseconds[5:]), 1))


if __name__ == "__main__":
    main()
