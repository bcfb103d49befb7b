"""The conformity commands. A `Home` is the line's."""

from fedinspect.client.line.conformity.checker import Check, Checker
from fedinspect.client.line.conformity.checks import recent_checks
from fedinspect.client.line.conformity.offline import open_checker, read_views
from fedinspect.client.line.conformity.reports import (
    Decision,
    Report,
    export_reports,
    frequent_faults,
    search_reports,
    submit_report,
)
from fedinspect.client.line.home import LineHome as Home
from fedinspect.client.line.settings import Conformity
from fedinspect.datasets.scenes.synth import Rendered, synth
from fedinspect.shared_models.translation.folders import translate
from fedinspect.simulation.conformity_demo import demo_conformity
from fedinspect.simulation.conformity_stages import Stage

__all__ = [
    "Check",
    "Checker",
    "Conformity",
    "Decision",
    "Home",
    "Rendered",
    "Report",
    "Stage",
    "demo_conformity",
    "export_reports",
    "frequent_faults",
    "open_checker",
    "read_views",
    "recent_checks",
    "search_reports",
    "submit_report",
    "synth",
    "translate",
]
