"""A benchmark's result as one line of JSON."""

import json
import platform

from fedinspect.threads import usable_cores


def report(**figures: object) -> None:
    print(json.dumps(figures | {"machine": platform.machine(), "cores": usable_cores()}), flush=True)
