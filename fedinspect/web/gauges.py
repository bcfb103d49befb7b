"""Figures that are read when Prometheus asks for them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

Key = TypeVar("Key", bound=tuple[str, ...])


def gauge(name: str, meaning: str, labels: str, values: Mapping[Key, float | None]) -> Metric:
    """`labels` names the parts of each key, with spaces between. A value that is None is left out."""
    family = GaugeMetricFamily(f"fedinspect_{name}", meaning, labels=labels.split())
    for key, value in values.items():
        if value is not None:
            family.add_metric(key, value)
    return family


@dataclass(frozen=True)
class _Given(Collector):
    metrics: Iterable[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.metrics


def prometheus_text(metrics: Iterable[Metric]) -> bytes:
    return generate_latest(_Given(metrics))
