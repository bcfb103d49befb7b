"""The line's commands. Each takes a `Home`, from `Home.open(folder, create=True)`."""

from fedinspect.client.line.accounts import add_account, remove_account
from fedinspect.client.line.drift import accept_drift
from fedinspect.client.line.history.audit import export_history, history
from fedinspect.client.line.history.examples import station_examples
from fedinspect.client.line.history.lab_files import import_labels
from fedinspect.client.line.history.labels import Label, Receipt, add_label
from fedinspect.client.line.home import LineHome as Home
from fedinspect.client.line.service import Service
from fedinspect.client.line.settings import LineSettings, load_line
from fedinspect.client.line.station import Part
from fedinspect.client.line.status import line_status as status
from fedinspect.client.line.updates.approval import approve, roll_back

__all__ = [
    "Home",
    "Label",
    "LineSettings",
    "Part",
    "Receipt",
    "Service",
    "accept_drift",
    "add_account",
    "add_label",
    "approve",
    "export_history",
    "history",
    "import_labels",
    "load_line",
    "remove_account",
    "roll_back",
    "station_examples",
    "status",
]
