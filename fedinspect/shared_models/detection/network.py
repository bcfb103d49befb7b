"""Networks by name: Ultralytics' YOLOs, or a YOLOv8 neck and head on a timm backbone."""

from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn

from fedinspect.shared_models.backbones import BACKBONES, Backbone
from fedinspect.shared_models.detection import yolo_library as yolo
from fedinspect.shared_models.features import BACKBONE_PACE, TimmFeatures, unit_range
from fedinspect.shared_models.flat_network import PacedModule

NECK_WIDTHS = (64, 128, 256)
LOSS_GAINS = {"box": 7.5, "cls": 0.5, "dfl": 1.5}


class TimmDetector(yolo.DetectionModel):  # type: ignore[misc]
    """Laid out as Ultralytics lays out its own, so that its tools work on it too."""

    def __init__(self, backbone: Backbone, classes: int) -> None:
        nn.Module.__init__(self)
        features = TimmFeatures(backbone).eval()
        c3, c4, c5 = (tap.shape[1] for tap in features(torch.zeros(1, 3, 64, 64)))
        w3, w4, w5 = NECK_WIDTHS
        yolo.Detect.legacy = True  # YOLOv8's class branch
        head = yolo.Detect(classes, ch=NECK_WIDTHS)
        head.stride = torch.tensor([8.0, 16.0, 32.0])
        head.bias_init()
        layers: list[tuple[int | list[int], Any]] = [
            (-1, features),
            (0, yolo.Index(0)),
            (0, yolo.Index(1)),
            (0, yolo.Index(2)),
            (-1, yolo.SPPF(c5, w5)),  # 4
            (-1, nn.Upsample(scale_factor=2)),
            ([-1, 2], yolo.Concat()),
            (-1, yolo.C2f(w5 + c4, w4)),  # 7
            (-1, nn.Upsample(scale_factor=2)),
            ([-1, 1], yolo.Concat()),
            (-1, yolo.C2f(w4 + c3, w3)),  # 10: stride 8
            (-1, yolo.Conv(w3, w3, 3, 2)),
            ([-1, 7], yolo.Concat()),
            (-1, yolo.C2f(w3 + w4, w4)),  # 13: stride 16
            (-1, yolo.Conv(w4, w4, 3, 2)),
            ([-1, 4], yolo.Concat()),
            (-1, yolo.C2f(w4 + w5, w5)),  # 16: stride 32
            ([10, 13, 16], head),
        ]
        for position, (source, layer) in enumerate(layers):
            layer.i, layer.f = position, source
        self.model = nn.Sequential(*(layer for _, layer in layers))
        self.save = [0, 1, 2, 4, 7, 10, 13, 16]
        self.stride = head.stride
        self.yaml = {"nc": classes, "channels": 3}
        self.names = {index: str(index) for index in range(classes)}
        yolo.initialize_weights(self.model[1:])


def build_yolo(name: str, classes: int) -> Any:
    """Return the named network with random weights."""
    if name in BACKBONES:
        return TimmDetector(BACKBONES[name], classes)
    # YOLO26's second head only spares the suppression step, and learns more slowly.
    config = yolo.yaml_model_load(f"{name}.yaml") | {"end2end": False}
    return yolo.DetectionModel(config, nc=classes, verbose=False)


class Detector(PacedModule):
    """Maps a batch of RGB bytes, channels last, to raw predictions for each anchor."""

    def __init__(self, name: str, classes: int, *, pretrained: bool) -> None:
        super().__init__()
        self.yolo = build_yolo(name, classes)
        self.yolo.args = SimpleNamespace(**LOSS_GAINS)
        self.head_name = f"yolo.model.{len(self.yolo.model) - 1}"
        self._pretrained_backbone = pretrained and name in BACKBONES
        if not self._pretrained_backbone:
            self.yolo.model[0].requires_grad_()

    def pace(self, parameter: str) -> float:
        in_backbone = parameter.startswith("yolo.model.0.")
        return BACKBONE_PACE if in_backbone and self._pretrained_backbone else 1

    def raw(self, images: Tensor) -> dict[str, Any]:
        """Return what Ultralytics' loss takes."""
        head = self.yolo.model[-1]
        head.training = True  # the head alone: it then leaves decoding to us
        raw: dict[str, Any] = self.yolo.predict(unit_range(images))
        return raw

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return distances to the box's four sides in strides, and class logits; anchors last.

        Pixel coordinates are worked out later, because bf16 cannot hold them.
        """
        raw = self.raw(images)
        return self.yolo.model[-1].dfl(raw["boxes"]), raw["scores"]
