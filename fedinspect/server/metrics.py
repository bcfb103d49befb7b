"""The federation's status in Prometheus' format."""

from collections.abc import Iterator
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from fedinspect.server.home import CoordinatorHome
from fedinspect.server.status import status

_OF_RUNS = {
    "round": "Rounds done in the use case's latest run.",
    "rounds": "Rounds planned.",
    "score": "The latest score on the plants' held-out images.",
    "upload_bytes": "Bytes received from plants.",
    "download_bytes": "Bytes sent to plants.",
}


@dataclass(frozen=True)
class _Federation(Collector):
    home: CoordinatorHome
    superlink_up: bool

    def collect(self) -> Iterator[Metric]:
        now = status(self.home)
        plants = [plant for plant in now["plants"] if plant["state"] != "revoked"]
        runs = {run["usecase"]: run for run in reversed(now["runs"])}

        def gauge(name: str, meaning: str, label: str, values: dict[str, float | None]) -> Metric:
            family = GaugeMetricFamily(f"fedinspect_{name}", meaning, labels=[label])
            for key, value in values.items():
                if value is not None:
                    family.add_metric([key], value)
            return family

        yield GaugeMetricFamily("fedinspect_superlink_up", "Whether SuperLink runs.", self.superlink_up)
        yield GaugeMetricFamily(
            "fedinspect_disk_free_bytes", "Free space for the state.", self.home.free_bytes()
        )
        yield gauge(
            "plant_online",
            "Whether the plant is heard from.",
            "plant",
            {p["name"]: p["state"] == "online" for p in plants},
        )
        yield gauge(
            "plant_last_seen_seconds",
            "Unix time of its last check-in.",
            "plant",
            {p["name"]: p["last_seen"] for p in plants},
        )
        for state in ("running", "held", "failed"):
            yield gauge(
                f"run_{state}",
                f"Whether the latest run is {state}.",
                "usecase",
                {u: r["state"] == state for u, r in runs.items()},
            )
        for name, meaning in _OF_RUNS.items():
            yield gauge(
                f"run_{name}", meaning, "usecase", {usecase: run[name] for usecase, run in runs.items()}
            )


def prometheus_text(home: CoordinatorHome, *, superlink_up: bool) -> bytes:
    return generate_latest(_Federation(home, superlink_up))
