"""The geometry of the report's charts, which its template renders as SVG."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

LEFT, RIGHT, TOP, BOTTOM = 52, 590, 12, 170  # the plot area, in a view box of 600 by 200
type Row = Mapping[str, Any]
type Tick = tuple[float, str]  # a y coordinate and its label


class DataPoint(NamedTuple):
    x: float
    y: float
    row: Row


class RateChart(NamedTuple):
    points: list[DataPoint]
    band_polygon: str  # the expected range, as the `points` attribute of an SVG polygon
    ticks: list[Tick]


class Histogram(NamedTuple):
    bars: list[DataPoint]
    bar_width: float
    ticks: list[Tick]


def build_rate_chart(rows: Sequence[Row]) -> RateChart:
    """Space the rows evenly along the x axis, in order."""
    max_rate = max([0.01, *(row["hateful_rate"] for row in rows), *(row["expected_high"] or 0 for row in rows[-7:])])
    magnitude = 10 ** math.floor(math.log10(max_rate / 4))
    tick_step = next(magnitude * factor for factor in (1, 2, 5, 10) if 4 * magnitude * factor >= max_rate)
    axis_maximum, column_width = math.ceil(max_rate / tick_step) * tick_step, (RIGHT - LEFT) / len(rows)

    def scale_y(rate: float) -> float:
        return round(BOTTOM - min(rate / axis_maximum, 1) * (BOTTOM - TOP), 1)

    points = [
        DataPoint(round(LEFT + (index + 0.5) * column_width, 1), scale_y(row["hateful_rate"]), row)
        for index, row in enumerate(rows)
    ]
    edges = [(x + sign * column_width / 2, row) for x, _, row in points for sign in (-1, 1) if row["expected_high"]]
    vertices = [(x, row["expected_high"]) for x, row in edges] + [(x, row["expected_low"]) for x, row in edges[::-1]]
    ticks = [
        (scale_y(index * tick_step), f"{100 * index * tick_step:.3g}%")
        for index in range(round(axis_maximum / tick_step) + 1)
    ]
    return RateChart(points, " ".join(f"{x:.1f},{scale_y(rate)}" for x, rate in vertices), ticks)


def build_histogram(rows: Sequence[Row], bin_count: int) -> Histogram:
    """The y axis is logarithmic, because nearly every score is close to zero."""
    decade_count = len(str(max([1, *(row["objects"] for row in rows)])))

    def scale_y(object_count: int) -> float:
        return round(BOTTOM - (math.log10(object_count) + 0.3) / (decade_count + 0.3) * (BOTTOM - TOP), 1)

    bars = [DataPoint(scale_x(row["bin"] / bin_count), scale_y(row["objects"]), row) for row in rows]
    ticks = [
        (scale_y(10**exponent), f"{10 ** (exponent % 3)}{' kMB'[exponent // 3]}".strip())
        for exponent in range(decade_count + 1)
    ]
    return Histogram(bars, (RIGHT - LEFT) / bin_count, ticks)


def scale_x(fraction: float) -> float:
    return round(LEFT + fraction * (RIGHT - LEFT), 1)
