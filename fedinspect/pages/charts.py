"""The geometry of a line chart; `chart.html` draws it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

Point = tuple[float, float]
_LEFT, _RIGHT, _TOP, _BOTTOM = 44, 505, 12, 212


@dataclass(frozen=True)
class Chart:
    lines: dict[str, list[Point]]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def _ticks(highest: float, *, least_step: float = 0) -> list[float]:
    """Return about five round values from 0 to at least `highest`."""
    rough = max(highest, 1e-6) / 5
    unit = 10 ** math.floor(math.log10(rough))
    step = max(least_step, next(unit * multiple for multiple in (1, 2, 5, 10) if unit * multiple >= rough))
    return [index * step for index in range(max(1, math.ceil(highest / step - 1e-9)) + 1)]


def line_chart(
    series: Mapping[str, Sequence[Sequence[float]]], rounds: float, top: float | None = None
) -> Chart:
    """Lay out series whose points start with the round or another count, and end with the value."""
    xs = _ticks(rounds, least_step=1)
    ys = _ticks(top or max((point[-1] for points in series.values() for point in points), default=1))

    def x(value: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * value / xs[-1], 1)

    def y(value: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * value / ys[-1], 1)

    lines = {name: [(x(point[0]), y(point[-1])) for point in points] for name, points in series.items()}
    return Chart(lines, [(x(tick), f"{tick:g}") for tick in xs], [(y(tick), f"{tick:g}") for tick in ys])
