"""Seam networks. Each maps RGB bytes to a map of logits, which for the paper's has one cell."""

from abc import abstractmethod

import timm
from torch import Tensor, nn

from fedinspect.shared_models.backbones import PATCH_BACKBONE, Backbone
from fedinspect.shared_models.features import BACKBONE_PACE, PatchFeatures, Standardise, unit_range
from fedinspect.shared_models.flat_network import PacedModule

RANDOM_FILTER_PACE = 0.2
"""At the full rate, these deep networks learn erratically from a few scans a step."""


class SeamNetwork(PacedModule):
    source: Backbone

    def __init__(self, *, pretrained: bool) -> None:
        super().__init__()
        self._pretrained = pretrained

    @abstractmethod
    def layers(self) -> nn.Module:
        """Return the part that has timm's names."""

    def pace(self, parameter: str) -> float:
        if parameter.startswith("head."):
            return 1
        if self._pretrained:
            return BACKBONE_PACE
        return RANDOM_FILTER_PACE if self.get_parameter(parameter).ndim > 1 else 1


class FullLength(SeamNetwork):
    """Judges each cell of 16 pixels, so that a small flaw in a long seam is not averaged away."""

    source = PATCH_BACKBONE

    def __init__(self, *, pretrained: bool) -> None:
        super().__init__(pretrained=pretrained)
        self.backbone = PatchFeatures(self.source)
        self.head = nn.Sequential(nn.Conv2d(self.backbone.channels, 64, 1), nn.ReLU(), nn.Conv2d(64, 1, 1))
        if not pretrained:
            self.requires_grad_()

    def layers(self) -> nn.Module:
        return self.backbone.net

    def forward(self, images: Tensor) -> tuple[Tensor]:
        return (self.head(self.backbone.cells(unit_range(images)))[:, 0].float(),)


class Inception(SeamNetwork):
    """The weld seam paper's: Inception V3 on the whole scan at 299 pixels."""

    source = Backbone("inception_v3.tv_in1k", stages=(), frozen=0, licence="BSD-3-Clause")

    def __init__(self, *, pretrained: bool) -> None:
        super().__init__(pretrained=pretrained)
        self.standardise = Standardise()
        self.backbone = timm.create_model("inception_v3", num_classes=0, global_pool="")
        self.head = nn.Conv2d(2048, 1, 1)

    def layers(self) -> nn.Module:
        return self.backbone

    def forward(self, images: Tensor) -> tuple[Tensor]:
        features = self.backbone(self.standardise(unit_range(images)))
        return (self.head(features.mean((2, 3), keepdim=True))[:, 0].float(),)
