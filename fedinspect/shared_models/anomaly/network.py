"""The two autoencoders. Each describes a region cell by cell, and says how badly it reconstructs."""

from abc import abstractmethod
from itertools import pairwise

import torch
from torch import Tensor, nn

from fedinspect.shared_models.anomaly.settings import CELL, REDUCTIONS
from fedinspect.shared_models.backbones import PATCH_BACKBONE
from fedinspect.shared_models.features import PatchFeatures, unit_range
from fedinspect.shared_models.flat_network import PacedModule
from fedinspect.shared_models.task import Arrays

FINE_WEIGHT = 0.5
"""For the reduced sizes' features of stride 8, which follow a surface's grain more than its defects."""


def _rows(maps: Tensor) -> Tensor:
    return maps.permute(0, 2, 3, 1).flatten(1, 2)


class Autoencoder(PacedModule):
    channels: int
    """Of a cell's description."""

    def adopt(self, facts: Arrays, device: torch.device) -> None:
        """Take what `forward` needs of the shared facts."""

    @abstractmethod
    def perceive(self, images: Tensor) -> Tensor:
        """Return what is to be reconstructed. Training does not change this, so it can be kept."""

    @abstractmethod
    def describe(self, seen: Tensor) -> Tensor:
        """Return a row for each cell of each region, level after level."""

    @abstractmethod
    def forward(self, seen: Tensor) -> tuple[Tensor, Tensor]:
        """Return the cells' descriptions, and the finest cells' reconstruction errors."""


class FeatureAutoencoder(Autoencoder):
    """Reconstructs pretrained features, whitened so that faint directions count as much as strong ones."""

    def __init__(self) -> None:
        super().__init__()
        self.backbone = PatchFeatures(PATCH_BACKBONE)
        self.channels = self.backbone.channels
        widths = pairwise((self.channels, 384, 96, 384, self.channels))
        squeeze, code, widen, restore = (nn.Linear(*pair) for pair in widths)
        self.coder = nn.Sequential(squeeze, nn.ReLU(), code, widen, nn.ReLU(), restore)

    def adopt(self, facts: Arrays, device: torch.device) -> None:
        self._centre, self._whitening = (
            torch.tensor(facts[name], device=device) for name in ("centre", "whitening")
        )
        self._fine_cells = int(facts["canvas"].prod()) // CELL**2

    def pace(self, parameter: str) -> float:
        return 0 if parameter.startswith("backbone.") else 1

    def perceive(self, images: Tensor) -> Tensor:
        full = unit_range(images)
        reduced = (nn.functional.avg_pool2d(full, by) for by in REDUCTIONS[1:])
        levels = [self.backbone.cells(full), *(self.backbone.cells(one, FINE_WEIGHT) for one in reduced)]
        smoothed = (nn.functional.avg_pool2d(cells, 3, 1, 1, count_include_pad=False) for cells in levels)
        return torch.cat([_rows(cells) for cells in smoothed], 1)

    def describe(self, seen: Tensor) -> Tensor:
        return seen

    def forward(self, seen: Tensor) -> tuple[Tensor, Tensor]:
        white = (seen[:, : self._fine_cells] - self._centre) @ self._whitening
        return seen, (self.coder(white).float() - white).square().mean(2)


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
        return _rows(self.encoder(seen))

    def forward(self, seen: Tensor) -> tuple[Tensor, Tensor]:
        code = self.encoder(seen)
        errors = (self.decoder(code).float() - seen).square().mean(1, keepdim=True)
        return _rows(code.float()), nn.functional.avg_pool2d(errors, CELL).flatten(1)


class Served(nn.Module):
    """What a release's graph computes. The mixtures need more precision than the graph may have."""

    def __init__(self, autoencoder: Autoencoder, facts: Arrays) -> None:
        super().__init__()
        self.autoencoder = autoencoder
        autoencoder.adopt(facts, torch.device("cpu"))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        cells, errors = self.autoencoder(self.autoencoder.perceive(images))
        return cells, errors
