"""Switches off what our libraries would send to outside hosts.

They read these variables on import, so the package sets them before anything else. Child
processes inherit them.
"""

import os

_NO_CALLS_HOME = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "YOLO_AUTOINSTALL": "false",
    "YOLO_OFFLINE": "true",
}


def stop_calls_home() -> None:
    os.environ.update(_NO_CALLS_HOME)
