"""The two autoencoders. Each describes a region cell by cell, and says how badly it reconstructs."""

from abc import abstractmethod
from itertools import pairwise

import torch
from torch import Tensor, nn

from fedinspect.shared_models.anomaly.settings import CELL
from fedinspect.shared_models.backbones import BACKBONES
from fedinspect.shared_models.features import PatchFeatures, unit_range
from fedinspect.shared_models.flat_network import PacedModule
from fedinspect.shared_models.task import Arrays

BACKBONE = BACKBONES["resnet18"]


class Autoencoder(PacedModule):
    channels: int
    """Of a cell's description."""

    def adopt(self, facts: Arrays, device: torch.device) -> None:
        """Take what `forward` needs of the shared facts."""

    @abstractmethod
    def perceive(self, images: Tensor) -> Tensor:
        """Return what is to be reconstructed. Training does not change this, so it can be kept."""

    @abstractmethod
    def describe(self, seen: Tensor) -> Tensor: ...

    @abstractmethod
    def forward(self, seen: Tensor) -> tuple[Tensor, Tensor]:
        """Return the cells' descriptions and their reconstruction errors, channels first."""


class FeatureAutoencoder(Autoencoder):
    """Reconstructs pretrained features, whitened so that faint directions count as much as strong ones."""

    def __init__(self) -> None:
        super().__init__()
        self.backbone = PatchFeatures(BACKBONE)
        self.channels = self.backbone.channels
        widths = pairwise((self.channels, 384, 96, 384, self.channels))
        squeeze, code, widen, restore = (nn.Conv2d(before, after, 1) for before, after in widths)
        self.coder = nn.Sequential(squeeze, nn.ReLU(), code, widen, nn.ReLU(), restore)

    def adopt(self, facts: Arrays, device: torch.device) -> None:
        self._centre, self._whitening = (
            torch.tensor(facts[name], device=device)[..., None, None] for name in ("centre", "whitening")
        )

    def pace(self, parameter: str) -> float:
        return 0 if parameter.startswith("backbone.") else 1

    def perceive(self, images: Tensor) -> Tensor:
        return nn.functional.avg_pool2d(self.backbone.cells(images), 3, 1, 1, count_include_pad=False)

    def describe(self, seen: Tensor) -> Tensor:
        return seen

    def forward(self, seen: Tensor) -> tuple[Tensor, Tensor]:
        white = nn.functional.conv2d(seen - self._centre, self._whitening)
        return seen, (self.coder(white).float() - white).square().mean(1, keepdim=True)


class PixelAutoencoder(Autoencoder):
    """The nut weld paper's: reconstructs the pixels, and is described by its own code."""

    channels = 32

    def __init__(self) -> None:
        super().__init__()
        widths = (3, 16, 32, 64, self.channels)
        down = [layer for pair in pairwise(widths) for layer in (nn.Conv2d(*pair, 4, 2, 1), nn.ReLU())]
        up = [
            layer
            for pair in pairwise(widths[::-1])
            for layer in (nn.ConvTranspose2d(*pair, 4, 2, 1), nn.ReLU())
        ]
        self.encoder, self.decoder = nn.Sequential(*down[:-1]), nn.Sequential(*up[:-1])

    def perceive(self, images: Tensor) -> Tensor:
        return unit_range(images) * 4 - 2

    def describe(self, seen: Tensor) -> Tensor:
        code: Tensor = self.encoder(seen)
        return code

    def forward(self, seen: Tensor) -> tuple[Tensor, Tensor]:
        code = self.describe(seen)
        errors = (self.decoder(code).float() - seen).square().mean(1, keepdim=True)
        return code.float(), nn.functional.avg_pool2d(errors, CELL)
