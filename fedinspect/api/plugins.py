"""What a task or a strategy of your own is made of."""

from fedinspect.datasets.images import Picture
from fedinspect.datasets.labelled import Dataset, LabelledImage, LabelledRow
from fedinspect.datasets.labels.boxed import read_dataset
from fedinspect.datasets.labels.graded import is_defective, read_graded
from fedinspect.shared_models.plugins import load_plugin
from fedinspect.shared_models.release import RANDOM, Metrics, Origin
from fedinspect.shared_models.strategies import PlantwiseStrategy, Strategy, Updates, register_strategy
from fedinspect.shared_models.task import (
    WEIGHT,
    Arrays,
    Ask,
    Contribution,
    Export,
    Local,
    Outcome,
    Phase,
    Reach,
    SharedModel,
    Sources,
    Step,
    Task,
    Vector,
)
from fedinspect.shared_models.tasks import register_task

__all__ = [
    "RANDOM",
    "WEIGHT",
    "Arrays",
    "Ask",
    "Contribution",
    "Dataset",
    "Export",
    "LabelledImage",
    "LabelledRow",
    "Local",
    "Metrics",
    "Origin",
    "Outcome",
    "Phase",
    "Picture",
    "PlantwiseStrategy",
    "Reach",
    "SharedModel",
    "Sources",
    "Step",
    "Strategy",
    "Task",
    "Updates",
    "Vector",
    "is_defective",
    "load_plugin",
    "read_dataset",
    "read_graded",
    "register_strategy",
    "register_task",
]
