"""A timm backbone as a source of feature maps."""

from dataclasses import replace
from itertools import pairwise

import timm
import torch
from torch import Tensor, nn

from fedinspect.shared_models.backbones import Backbone

BACKBONE_PACE = 0.1
"""A pretrained backbone's learning rate, as a share of the run's."""


def unit_range(images: Tensor) -> Tensor:
    """Take a batch of RGB bytes, channels last, to floats from 0 to 1, channels first."""
    return images.permute(0, 3, 1, 2).float().mul_(1 / 255)


class Standardise(nn.Module):
    """By ImageNet's mean and spread, as pretrained weights expect."""

    mean: Tensor
    variance: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor((0.485, 0.456, 0.406)), persistent=False)
        self.register_buffer("variance", torch.tensor((0.229, 0.224, 0.225)) ** 2, persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return nn.functional.batch_norm(images, self.mean, self.variance, eps=1e-12)


class TimmFeatures(nn.Module):
    """Maps RGB from 0 to 1 to the features after each of `stages`. `net` keeps timm's names."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.standardise = Standardise()
        self.taps = backbone.stages
        layers = dict(timm.create_model(backbone.timm_name.partition(".")[0]).named_children())
        self.net = nn.ModuleDict()
        for name, layer in layers.items():
            if name in ("global_pool", f"layer{self.taps[-1] + 1}"):
                break
            self.net[name] = layer[: self.taps[-1]] if name == "blocks" else layer  # type: ignore[index]
        stem, stages = self._stem_and_stages()
        # Early layers hold general edges and cost the most to train. On a CPU, so do the
        # gradients of depthwise filters, which are few.
        for layer in [*stem, *stages[: backbone.frozen]]:
            layer.requires_grad_(requires_grad=False)
        for conv, norm in pairwise(self.modules()):
            if isinstance(conv, nn.Conv2d) and conv.groups > 1:
                conv.requires_grad_(requires_grad=False)
                norm.requires_grad_(requires_grad=False)

    def _stem_and_stages(self) -> tuple[list[nn.Module], list[nn.Module]]:
        stem = [layer for name, layer in self.net.items() if not name.startswith(("blocks", "layer"))]
        if "blocks" in self.net:
            return stem, list(self.net["blocks"].children())
        return stem, [layer for name, layer in self.net.items() if name.startswith("layer")]

    def forward(self, images: Tensor) -> list[Tensor]:
        stem, stages = self._stem_and_stages()
        features, taps = self.standardise(images), []
        for depth, layer in enumerate([*stem, *stages], start=1 - len(stem)):
            features = layer(features)
            if depth in self.taps:
                taps.append(features)
        return taps


class PatchFeatures(TimmFeatures):
    """The features of strides 8 and 16 side by side, one vector for each cell of 16 pixels."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__(replace(backbone, stages=backbone.stages[:2]))
        self.channels = self.eval().cells(torch.zeros(1, 3, 32, 32)).shape[1]

    def cells(self, images: Tensor, fine_weight: float = 1) -> Tensor:
        fine, coarse = self(images)
        return torch.cat(
            [nn.functional.avg_pool2d(fine, 3, 2, 1, count_include_pad=False) * fine_weight, coarse], 1
        )
