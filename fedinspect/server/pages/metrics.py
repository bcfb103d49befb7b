"""The federation's status as Prometheus' metrics."""

from collections.abc import Iterator

from prometheus_client.core import Metric

from fedinspect.server.home import CoordinatorHome
from fedinspect.server.status import latest_runs, plant_states
from fedinspect.web.gauges import gauge

_OF_RUNS = {
    "round": "Rounds done in the use case's latest run.",
    "rounds": "Rounds planned.",
    "score": "The latest score on the plants' held-out data.",
    "upload_bytes": "Bytes received from plants.",
    "download_bytes": "Bytes sent to plants.",
}


def federation_metrics(home: CoordinatorHome, *, superlink_up: bool) -> Iterator[Metric]:
    plants = {(plant["name"],): plant for plant in plant_states(home) if plant["state"] != "revoked"}
    runs = {(run["usecase"],): run for run in latest_runs(home)}
    yield gauge("superlink_up", "Whether SuperLink runs.", "", {(): superlink_up})
    yield gauge("disk_free_bytes", "Free space for the state.", "", {(): home.free_bytes()})
    online = {name: plant["state"] == "online" for name, plant in plants.items()}
    yield gauge("plant_online", "Whether the plant is heard from.", "plant", online)
    seen = {name: plant["last_seen"] for name, plant in plants.items()}
    yield gauge("plant_last_seen_seconds", "Unix time of its last check-in.", "plant", seen)
    for state in ("running", "held", "failed"):
        found = {usecase: run["state"] == state for usecase, run in runs.items()}
        yield gauge(f"run_{state}", f"Whether the latest run is {state}.", "usecase", found)
    for name, meaning in _OF_RUNS.items():
        yield gauge(f"run_{name}", meaning, "usecase", {usecase: run[name] for usecase, run in runs.items()})
