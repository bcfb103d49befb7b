"""Trains a translator on two sets of pictures, and applies it."""

import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from fedinspect.datasets.images import Pixels
from fedinspect.errors import NewerFormatError, UserError
from fedinspect.files import write_file
from fedinspect.progress import progress_bar
from fedinspect.shared_models.hardware import fast_precision, seeded, training_device
from fedinspect.shared_models.translation.networks import Generator, PatchContrast, augmented, critic

PATCH = 64
BATCH = 4
RATE = 5e-4
CONTRAST_WEIGHT = 5
"""The paper's: higher than usual, for translations that keep the parts as they are."""
_SAVED_EVERY = 50
_SHAPE_STEP = 32
_FORMAT = 2


def _as_tensor(pictures: Pixels, device: torch.device) -> Tensor:
    return torch.tensor(pictures, device=device).permute(0, 3, 1, 2).float() / 127.5 - 1


def _patches(pictures: Sequence[Pixels], random: np.random.Generator) -> Pixels:
    chosen = [pictures[at] for at in random.integers(len(pictures), size=BATCH)]
    corners = [random.integers(np.array(one.shape[:2]) - PATCH + 1) for one in chosen]
    return np.stack([one[y : y + PATCH, x : x + PATCH] for one, (y, x) in zip(chosen, corners, strict=True)])


class Translator(nn.Module):
    steps: Tensor

    def __init__(self, seed: int = 0) -> None:
        super().__init__()
        self._seed, self._device = seed, training_device()
        with seeded(seed):
            self.generator, self.critic, self.contrast = Generator(), critic(), PatchContrast()
        self.register_buffer("format", torch.tensor(_FORMAT))
        self.register_buffer("steps", torch.tensor(0))
        self.to(self._device)

    def fit(self, rendered: Sequence[Pixels], real: Sequence[Pixels], steps: int, file: Path) -> None:
        """Train until `steps` are done, going on from `file` if it exists."""
        if file.exists():
            stored = safetensors.torch.load_file(file)
            if int(stored["format"]) > _FORMAT:
                raise NewerFormatError(file)
            if int(stored["format"]) == 1:  # it had no grain
                none = torch.zeros_like(self.generator.grain.weight)
                stored |= {"format": torch.tensor(_FORMAT), "generator.grain.weight": none}
            self.load_state_dict(stored)
        making = torch.optim.Adam(
            [*self.generator.parameters(), *self.contrast.parameters()], betas=(0.5, 0.99), fused=True
        )
        judging = torch.optim.Adam(self.critic.parameters(), betas=(0.5, 0.99), fused=True)
        with progress_bar("Training the translator", steps, "step", int(self.steps)) as bar:
            for step in range(int(self.steps), steps):
                for group in (*making.param_groups, *judging.param_groups):
                    group["lr"] = RATE * min(1, 2 * (1 - step / steps))
                random = np.random.default_rng([self._seed, step])
                batch = _as_tensor(
                    np.concatenate([_patches(rendered, random), _patches(real, random)]), self._device
                )
                self._step(batch, making, judging, torch.Generator().manual_seed(int(random.integers(2**62))))
                self.steps += 1
                bar.update()
                if (step + 1) % _SAVED_EVERY == 0 or step + 1 == steps:
                    write_file(file, safetensors.torch.save(self.state_dict()))

    def _step(
        self,
        batch: Tensor,
        making: torch.optim.Optimizer,
        judging: torch.optim.Optimizer,
        random: torch.Generator,
    ) -> None:
        """The batch is rendered patches, then as many real ones, which a translation should keep too."""
        with fast_precision(self._device):
            levels = self.generator.encode(batch)
            translated = self.generator.decode(batch, levels, random)
            fake, real = translated[:BATCH], batch[BATCH:]
            scores = self.critic(augmented(torch.cat([fake.detach(), real]), random)).float()
        judging.zero_grad()
        torch.autograd.backward(scores[:BATCH].square().mean() + (scores[BATCH:] - 1).square().mean())
        judging.step()
        with fast_precision(self._device):
            fooling = (self.critic(augmented(fake, random)).float() - 1).square().mean()
            keeping = self.contrast(levels, self.generator.encode(translated), random)
        making.zero_grad()
        torch.autograd.backward(fooling + CONTRAST_WEIGHT * keeping)
        making.step()

    def translate(self, pixels: Pixels) -> Pixels:
        random = torch.Generator().manual_seed(zlib.crc32(pixels.tobytes()))
        # Each new shape costs more to prepare than a crop takes to translate.
        height, width = pixels.shape[:2]
        padded = np.pad(pixels, ((0, -height % _SHAPE_STEP), (0, -width % _SHAPE_STEP), (0, 0)), "edge")
        with torch.no_grad(), fast_precision(self._device):
            translated = self.generator(_as_tensor(padded[None], self._device), random)[0, :, :height, :width]
        if not translated.isfinite().all():
            raise UserError("The translator's training diverged. Start again with another --seed.")
        tones = ((translated + 1) * 127.5).round().clamp(0, 255)
        return np.ascontiguousarray(tones.permute(1, 2, 0).cpu().numpy(), np.uint8)
