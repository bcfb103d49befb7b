"""What all tasks that train a torch network do alike."""

import hashlib
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Generic

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from fedinspect.datasets.images import Size
from fedinspect.errors import UserError
from fedinspect.shared_models.backbones import Backbone
from fedinspect.shared_models.flat_network import FlatNetwork, Module
from fedinspect.shared_models.hardware import seeded, training_device
from fedinspect.shared_models.pretrained import timm_weights
from fedinspect.shared_models.release import GRAPH, RANDOM, WEIGHTS, Origin, Release
from fedinspect.shared_models.task import Arrays, Export, SharedModel, Sources, Task
from fedinspect.shared_models.tasks import require_continuable

_CPU = torch.device("cpu")


def canvas_of(facts: Arrays) -> Size:
    return int(facts["canvas"][0]), int(facts["canvas"][1])


def own_origin(file: Path, licence: str) -> Origin:
    digest = hashlib.sha256(file.read_bytes()).hexdigest()
    return Origin(weights=f"the starter's own checkpoint, SHA-256 {digest}", licence=licence)


def pretrain(net: nn.Module, backbone: Backbone, sources: Sources, *, wanted: bool) -> Origin:
    """Load timm's weights, or the starter's own, into a module that keeps timm's names."""
    if not sources.weights and not wanted:
        return RANDOM
    file = sources.weights or timm_weights(backbone.timm_name)
    try:
        stored = safetensors.torch.load_file(file)
        net.load_state_dict({name: stored[name] for name in net.state_dict()})
    except (safetensors.SafetensorError, KeyError, RuntimeError) as error:
        raise UserError(f"{file} is not timm's model.safetensors for this network's backbone.") from error
    if sources.weights:
        return own_origin(file, "as its maker states")
    return Origin(weights=f"timm/{backbone.timm_name}", licence=backbone.licence)


class NetworkTask(Task, Generic[Module]):
    _network: FlatNetwork[Module] | None = None

    @abstractmethod
    def _build(self) -> Module:
        """Return the network with random weights."""

    @abstractmethod
    def _initialise(self, module: Module, sources: Sources) -> Origin:
        """Load whatever the network starts from."""

    def _new(self, seed: int = 0) -> Module:
        with seeded(seed):
            return self._build()

    def network(self) -> FlatNetwork[Module]:
        """Return the working copy. Each use loads a shared model into it first."""
        if self._network is None:
            self._network = FlatNetwork(self._new(), training_device())
        return self._network

    def start(self, seed: int, sources: Sources | None = None) -> tuple[SharedModel, Origin]:
        module = self._new(seed)
        origin = self._initialise(module, sources or Sources())
        return FlatNetwork(module, _CPU).snapshot(), origin

    def model_of(self, release: Release, seed: int = 0) -> SharedModel:
        module = self._new(seed)
        module.load_state_dict(self._stored_weights(release))
        return self._continuing(module, release)

    def _stored_weights(self, release: Release) -> dict[str, Tensor]:
        require_continuable(self.usecase, release)
        stored: dict[str, Tensor] = safetensors.torch.load(release.part(WEIGHTS))
        return stored

    def _continuing(self, module: Module, release: Release) -> SharedModel:
        model = FlatNetwork(module, _CPU).snapshot()
        facts = {name: np.atleast_1d(value) for name, value in release.manifest.inference.items()}
        facts |= {"canvas": facts.pop("image_size"), "released": np.ones(1)}
        return SharedModel(model.weights, model.facts | facts)

    def _loaded(self, model: SharedModel) -> Module:
        network = FlatNetwork(self._new(), _CPU)
        network.load(model)
        return network.module

    def _export(
        self,
        module: Module,
        canvas: Size,
        outputs: Sequence[str],
        inference: Mapping[str, Any],
        *,
        served: nn.Module | None = None,
        any_width: bool = False,
    ) -> Export:
        """`served` is what the graph computes, if that is more than the module."""
        from fedinspect.shared_models.export import to_onnx  # plants need no ONNX to train

        state = {name: tensor.clone() for name, tensor in module.state_dict().items()}
        graph = to_onnx((served or module).eval(), canvas, outputs, any_width=any_width)
        return Export(
            {WEIGHTS: safetensors.torch.save(state), GRAPH: graph},
            {"image_size": list(canvas), **inference},
            parameters=sum(weight.numel() for weight in module.parameters()),
        )
