"""The networks and losses of contrastive unpaired translation (Park et al. 2020), small enough for a CPU."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

WIDTHS = (16, 32, 48)
_PLACES = 128
_TEMPERATURE = 0.07


def _layer(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1), nn.LeakyReLU(0.2))


class Generator(nn.Module):
    """Adds a change to pictures from -1 to 1, starting from none, so that parts stay where their boxes are.

    Nothing is normalised over a picture: a gallery's crop comes out as it would within its scene.
    """

    def __init__(self) -> None:
        super().__init__()
        fine, middle, coarse = WIDTHS
        self.down = nn.ModuleList([_layer(3, fine), _layer(fine, middle, 2), _layer(middle, coarse, 2)])
        self.blocks = nn.ModuleList(
            nn.Sequential(_layer(coarse, coarse), nn.Conv2d(coarse, coarse, 3, padding=1)) for _ in range(2)
        )
        self.up = nn.ModuleList([_layer(coarse, middle), _layer(middle, fine)])
        self.change = nn.Conv2d(fine, 3, 3, padding=1)
        for weights in self.change.parameters():
            nn.init.zeros_(weights)
        self.grain = nn.Conv2d(3, 3, 3, padding=1, bias=False)
        """Shapes white noise into the sensor's."""
        nn.init.normal_(self.grain.weight, std=0.002)

    def encode(self, pictures: Tensor) -> list[Tensor]:
        levels = [pictures]
        for layer in self.down:
            levels.append(layer(levels[-1]))
        return levels[1:]

    def decode(self, pictures: Tensor, levels: Sequence[Tensor], random: torch.Generator) -> Tensor:
        features = levels[-1]
        for block in self.blocks:
            features = features + block(features)
        for layer, level in zip(self.up, levels[-2::-1], strict=True):
            features = functional.interpolate(layer(features), size=level.shape[2:], mode="bilinear") + level
        noise = torch.randn(pictures.shape, generator=random).to(pictures.device)
        changed: Tensor = pictures + self.change(features) + self.grain(noise)
        return changed

    def forward(self, pictures: Tensor, random: torch.Generator) -> Tensor:
        return self.decode(pictures, self.encode(pictures), random)


def critic() -> nn.Module:
    """Scores each patch as the plant's or not. It sees too little to ask for other objects."""
    return nn.Sequential(_layer(3, 32, 2), _layer(32, 64, 2), _layer(64, 64, 2), nn.Conv2d(64, 1, 3))


def _standardised(features: Tensor) -> Tensor:
    """Over the places of a picture, so that a change of its colour or contrast as a whole costs nothing."""
    variance, mean = torch.var_mean(features.float(), dim=1, keepdim=True)
    return (features - mean) * torch.rsqrt(variance + 1e-4)


class PatchContrast(nn.Module):
    """Low where each patch of a translation is most like the same place in its source."""

    def __init__(self) -> None:
        super().__init__()
        self.heads = nn.ModuleList(
            nn.Sequential(nn.Linear(w, 64), nn.ReLU(), nn.Linear(64, 64)) for w in WIDTHS
        )

    def forward(
        self, source: Sequence[Tensor], translated: Sequence[Tensor], random: torch.Generator
    ) -> Tensor:
        losses = []
        for head, before, after in zip(self.heads, source, translated, strict=True):
            places = torch.randperm(before.shape[2] * before.shape[3], generator=random)[:_PLACES].to(
                before.device
            )
            keys, queries = (
                functional.normalize(head(_standardised(level.flatten(2).mT[:, places])).float(), dim=2)
                for level in (before, after)
            )
            likeness = (queries @ keys.detach().transpose(1, 2)).float() / _TEMPERATURE
            losses.append(-likeness.log_softmax(2).diagonal(dim1=1, dim2=2).mean())
        return torch.stack(losses).mean()


def augmented(pictures: Tensor, random: torch.Generator) -> Tensor:
    """Brightness, shift and a cut-out, so that the critic cannot learn pictures by heart."""
    side = pictures.shape[3]
    x, y, left, top = torch.randint(side, (4,), generator=random).tolist()
    brightness = 0.2 * (torch.rand(len(pictures), 1, 1, 1, generator=random) - 0.5).to(pictures.device)
    kept = torch.ones(side, side, device=pictures.device)
    kept[top : top + side // 4, left : left + side // 4] = 0
    return (pictures + brightness).roll((y // 8, x // 8), (2, 3)) * kept
