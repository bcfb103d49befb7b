"""A plant's good images as the autoencoder perceives them."""

import zlib
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fedinspect.datasets.image_cache import IMAGES
from fedinspect.datasets.images import Pixels, Size
from fedinspect.datasets.labelled import LabelledImage
from fedinspect.shared_models.anomaly.network import Autoencoder
from fedinspect.shared_models.anomaly.regions import PARTS, Region, Regions, whole
from fedinspect.shared_models.anomaly.settings import AnomalyUseCase
from fedinspect.shared_models.flat_network import FlatNetwork
from fedinspect.shared_models.hardware import fast_precision
from fedinspect.shared_models.network_task import canvas_of
from fedinspect.shared_models.task import SharedModel


class Views:
    def __init__(self, usecase: AnomalyUseCase, network: Callable[[], FlatNetwork[Autoencoder]]) -> None:
        self._usecase, self._network = usecase, network
        self._regions: Regions | None = None

    def regions(self, image: LabelledImage, model: SharedModel, canvas: Size | None = None) -> list[Region]:
        if not (pin := self._usecase.detector):
            side = 2 * max(canvas or (0,))
            return whole(image.picture((side, side) if canvas else None))
        if self._regions is None:
            self._regions = Regions(
                {name: model.attachments[name].tobytes() for name in PARTS}, pin, self._usecase.regions
            )
        return self._regions.find(image.picture())[0]

    def crops(self, image: LabelledImage, model: SharedModel) -> list[Pixels]:
        canvas = canvas_of(model.facts)
        return [region.at(canvas) for region in self.regions(image, model, canvas)]

    def perceive(self, crops: list[Pixels]) -> Tensor:
        """The shared model must have been loaded."""
        network = self._network()
        with torch.no_grad(), fast_precision(network.device):
            return network.module.perceive(torch.from_numpy(np.stack(crops)).to(network.device)).float()

    def seen(self, image: LabelledImage, model: SharedModel) -> Tensor:
        """Return a row for each region of the image."""

        def make(image: LabelledImage) -> NDArray[np.float16]:
            crops = self.crops(image, model)
            return self.perceive(crops).half().cpu().numpy() if crops else np.empty(0, np.float16)

        # The last weights belong to the frozen backbone, if there is one, and tell one from another.
        backbone = zlib.crc32(model.weights[-1000:].data) if self._usecase.model == "features" else None
        form = (backbone, self._usecase.detector, canvas_of(model.facts))
        return torch.from_numpy(IMAGES.one(image, form, make)).to(self._network().device).float()
