"""What the commands do, for Python programs. A user's mistake raises `UserError`."""

from fedinspect.client.picking import Pick, pick
from fedinspect.client.sampling import LabResult, Policy, Sampler, escape_rate
from fedinspect.errors import UserError
from fedinspect.progress import show_progress
from fedinspect.shared_models.anomaly.calibration import Calibration, calibrate
from fedinspect.shared_models.inspection import (
    Evaluation,
    Inspection,
    Inspector,
    Verdict,
    evaluate,
    open_inspector,
)
from fedinspect.shared_models.predicting import Prediction, predict
from fedinspect.shared_models.preparing import Checkup, check, init
from fedinspect.shared_models.release import Release
from fedinspect.shared_models.tasks import load_usecase, parse_usecase
from fedinspect.simulation.conditions import Attendance, Conditions
from fedinspect.simulation.demos import demo
from fedinspect.simulation.experiment import simulate
from fedinspect.simulation.repeating import Repetition, repeat
from fedinspect.simulation.replay import Replay, replay
from fedinspect.simulation.results import Results
from fedinspect.simulation.sweeping import Cell, Sweep, sweep
from fedinspect.usecase import UseCase

__all__ = [
    "Attendance",
    "Calibration",
    "Cell",
    "Checkup",
    "Conditions",
    "Evaluation",
    "Inspection",
    "Inspector",
    "LabResult",
    "Pick",
    "Policy",
    "Prediction",
    "Release",
    "Repetition",
    "Replay",
    "Results",
    "Sampler",
    "Sweep",
    "UseCase",
    "UserError",
    "Verdict",
    "calibrate",
    "check",
    "demo",
    "escape_rate",
    "evaluate",
    "init",
    "load_usecase",
    "open_inspector",
    "parse_usecase",
    "pick",
    "predict",
    "repeat",
    "replay",
    "show_progress",
    "simulate",
    "sweep",
]
