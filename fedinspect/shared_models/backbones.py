"""The timm backbones that a use case may name."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Backbone:
    timm_name: str
    stages: tuple[int, ...]
    """How many of its stages lead to strides 8, 16 and 32."""
    frozen: int
    """How many of its stages, after the stem, are not trained."""
    licence: str = "Apache-2.0"


BACKBONES = {
    "mobilenetv4-small": Backbone("mobilenetv4_conv_small.e2400_r224_in1k", (2, 3, 4), 1),
    "mobilenetv3-small": Backbone("mobilenetv3_small_100.lamb_in1k", (2, 4, 5), 1),
    "mobilenetv3-large": Backbone("mobilenetv3_large_100.ra_in1k", (3, 5, 6), 2),
    "resnet18": Backbone("resnet18.a1_in1k", (2, 3, 4), 1),
}

PATCH_BACKBONE = Backbone("resnet18.tv_in1k", (2, 3), 1, licence="BSD-3-Clause")
"""Describes an image cell by cell. Its plainly trained weights tell textures apart better than newer ones."""
