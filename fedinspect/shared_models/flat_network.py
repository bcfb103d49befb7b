"""A torch network whose weights are views into one vector, the form in which they travel."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import groupby, pairwise
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor, nn

from fedinspect.errors import UserError
from fedinspect.shared_models.task import Arrays, SharedModel


class PacedModule(nn.Module):
    def pace(self, parameter: str) -> float:
        """Return a parameter's learning rate as a share of the run's; 0 freezes it."""
        return 1


Module = TypeVar("Module", bound=PacedModule)


class FlatNetwork(Generic[Module]):
    """BatchNorm layers at full pace learn their statistics together, as facts.

    The others are pretrained, and their statistics are frozen weights.
    """

    def __init__(self, module: Module, device: torch.device) -> None:
        pace = module.pace
        self.module: Module = module.to(device).eval()
        self.device = device
        norms = {name: m for name, m in module.named_modules() if isinstance(m, nn.BatchNorm2d)}
        self.shared_norms = [norm for name, norm in norms.items() if pace(f"{name}.weight") == 1]
        paced: list[tuple[float, Tensor]] = [
            (pace(name) if weight.requires_grad else 0, weight) for name, weight in module.named_parameters()
        ]
        paced += [
            (0, stat) for norm in norms.values() if norm not in self.shared_norms for stat in _moments(norm)
        ]
        paced.sort(key=lambda entry: -entry[0])

        self.stretches: list[tuple[float, slice]] = []
        """Each pace, with the part of the vector that moves at it."""
        moving = 0
        for share, tensors in groupby(paced, lambda entry: entry[0]):
            if share:
                size = sum(tensor.numel() for _, tensor in tensors)
                self.stretches.append((share, slice(moving, moving := moving + size)))
        self.vector = torch.cat([tensor.detach().flatten() for _, tensor in paced])
        self.gradient = torch.zeros(moving, device=device)
        start = 0
        for share, tensor in paced:
            span = slice(start, start := start + tensor.numel())
            tensor.data = self.vector[span].view_as(tensor)
            tensor.requires_grad_(bool(share))
            tensor.grad = self.gradient[span].view_as(tensor) if share else None

        self.norm_channels = sum(norm.num_features for norm in self.shared_norms)
        self._norm_moments = torch.empty(2, self.norm_channels, device=device)
        homes = torch.split(self._norm_moments, [norm.num_features for norm in self.shared_norms], dim=1)
        for norm, home in zip(self.shared_norms, homes, strict=True):
            for tensor, row in zip(_moments(norm), home, strict=True):
                tensor.data = row.copy_(tensor)

    def load(self, model: SharedModel) -> None:
        if model.weights.shape != self.vector.shape:
            raise UserError("The shared weights do not fit the network. Use the same version on both sides.")
        self.vector.copy_(torch.tensor(model.weights))
        self._norm_moments.copy_(torch.tensor(model.facts["norms"]))

    def norm_facts(self) -> Arrays:
        return {"norms": self._norm_moments.cpu().numpy().copy()}

    def snapshot(self) -> SharedModel:
        return SharedModel(self.vector.cpu().numpy().copy(), self.norm_facts())

    @contextmanager
    def frozen_norms_folded(self) -> Iterator[None]:
        """Merge each BatchNorm in eval mode into the convolution before it.

        The result and the gradients are the same, but the norm costs a pass over the weights
        and not several over the activations.
        """
        pairs = [
            (conv, norm)
            for parent in self.module.modules()
            for conv, norm in pairwise(parent.children())
            if type(conv) is nn.Conv2d and conv.bias is None
            if isinstance(norm, nn.BatchNorm2d) and not norm.training
        ]
        for conv, norm in pairs:
            vars(conv)["forward"] = partial(_folded_convolution, conv, norm)
            vars(norm)["forward"] = getattr(norm, "act", nn.Identity())  # timm's norms also activate
        try:
            yield
        finally:
            for conv, norm in pairs:
                del vars(conv)["forward"], vars(norm)["forward"]


def _moments(norm: nn.BatchNorm2d) -> tuple[Tensor, Tensor]:
    assert norm.running_mean is not None
    assert norm.running_var is not None
    return norm.running_mean, norm.running_var


def _folded_convolution(conv: nn.Conv2d, norm: nn.BatchNorm2d, features: Tensor) -> Tensor:
    mean, variance = _moments(norm)
    scale = norm.weight * torch.rsqrt(variance + norm.eps)
    weight, bias = conv.weight * scale[:, None, None, None], norm.bias - mean * scale
    geometry: tuple[Any, Any, Any, int] = conv.stride, conv.padding, conv.dilation, conv.groups
    if conv.groups > 1 and conv.stride != (1, 1) and features.requires_grad and features.is_cpu:
        # oneDNN has no fast bf16 gradient for strided depthwise filters: fp32 is 30 times faster.
        with torch.autocast("cpu", enabled=False):
            return nn.functional.conv2d(features.float(), weight, bias, *geometry).to(features.dtype)
    return nn.functional.conv2d(features, weight, bias, *geometry)
