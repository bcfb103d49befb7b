"""The one place that imports Ultralytics, undoing what that does to the process."""

import os

import torch

_threads, _variable = torch.get_num_threads(), os.environ.get("OMP_NUM_THREADS")

from ultralytics.nn.modules import SPPF, C2f, Concat, Conv, Detect, Index  # noqa: E402
from ultralytics.nn.tasks import DetectionModel, torch_safe_load, yaml_model_load  # noqa: E402
from ultralytics.utils.loss import v8DetectionLoss  # noqa: E402
from ultralytics.utils.torch_utils import initialize_weights  # noqa: E402

# It limits this process and its children to one thread.
torch.set_num_threads(_threads)
if _variable is None:
    os.environ.pop("OMP_NUM_THREADS", None)

__all__ = [
    "SPPF",
    "C2f",
    "Concat",
    "Conv",
    "Detect",
    "DetectionModel",
    "Index",
    "initialize_weights",
    "torch_safe_load",
    "v8DetectionLoss",
    "yaml_model_load",
]
