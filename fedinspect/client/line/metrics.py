"""The line's figures in Prometheus' format."""

from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import Metric

from fedinspect.web.gauges import gauge, prometheus_text

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)


class Meters:
    """What is counted as it happens, since the service started."""

    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"fedinspect_{name}", meaning, ("station", *labels), registry=registry)

        def histogram(name: str, meaning: str, *labels: str) -> Histogram:
            return Histogram(
                f"fedinspect_{name}", meaning, ("station", *labels), registry=registry, buckets=_SECONDS
            )

        self._verdicts = counter("verdicts", "Stored verdicts.", "verdict")
        self._to_lab = counter("lab_requests", "Parts sent to the lab.", "why")
        self.refusals = counter("refusals", "Parts refused for overload.")
        self._whole = histogram("inspection_seconds", "From a part's arrival to its stored verdict.", "via")
        self._model = histogram("model_seconds", "Decoding and judging a part.")

    def count(self, record: Mapping[str, Any], seconds: float, model_seconds: float) -> None:
        station = record["station"]
        self._verdicts.labels(station, record["verdict"]).inc()
        self._whole.labels(station, record["via"]).observe(seconds)
        if model_seconds:
            self._model.labels(station).observe(model_seconds)
        if record["lab"]:
            self._to_lab.labels(station, record["lab"]).inc()

    def text(self, status: Mapping[str, Any]) -> bytes:
        return generate_latest(self._registry) + prometheus_text(_standing(status))


def _standing(status: Mapping[str, Any]) -> Iterator[Metric]:
    stations, alarms = status["stations"], status["alarms"]
    yield gauge("disk_free_bytes", "Free space for the state.", "", {(): status["free_bytes"]})
    yield gauge(
        "alarm", "An alarm that stands.", "station kind", {(a["station"], a["kind"]): 1 for a in alarms}
    )
    releases = {(s["name"], s["release"]): 1 for s in stations if s["release"]}
    yield gauge("release", "The release in charge.", "station release", releases)
    for name, meaning, value in (
        ("lab_queue", "Parts that await a result.", lambda s: s["lab_queue"]),
        ("candidate_waiting", "Whether a release awaits approval.", lambda s: bool(s["candidate"])),
        (
            "escape_rate",
            "Estimated share of defects among passed parts.",
            lambda s: s["escapes"] and s["escapes"]["rate"],
        ),
    ):
        yield gauge(name, meaning, "station", {(s["name"],): value(s) for s in stations})
