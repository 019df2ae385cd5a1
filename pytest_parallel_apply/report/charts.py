"""The geometry of the HTML report's pictures. The template draws them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

from ..record import Gate, unique
from . import wording
from .figures import Figures, Row, Speedup

WIDTH, HEIGHT = 420, 270
LEFT, RIGHT, TOP, BOTTOM = 52, 402, 12, 226


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    low: float
    high: float
    floor: float | None
    tip: str


@dataclass(frozen=True)
class Chart:
    title: str
    axis: str
    series: dict[str, list[Point]]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    parity: float
    crossings: list[float]


@dataclass(frozen=True)
class Tile:
    text: str
    verdict: str
    slower: bool
    strength: int  # percent of the full colour


def _log_scale(low: float, high: float, start: float, end: float) -> Callable[[float], float]:
    span = math.log(high / low)
    return lambda v: round(start + (end - start) * (math.log(v / low) / span if span else 0.5), 1)


def _y_ticks(low: float, high: float) -> list[float]:
    steps = (1,) if high / low > 300 else (1, 2, 5) if high / low > 5 else (1, 1.5, 2, 3, 5, 7)
    decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    return [v for decade in decades for step in steps if low <= (v := step * 10.0**decade) <= high]


def _chart(title: str, axis: str, data: dict[str, list[tuple[int, Speedup]]]) -> Chart | None:
    data = {name: points for name, points in data.items() if points}
    xs = sorted(unique(x for points in data.values() for x, _ in points))
    if len(xs) < 2:
        return None
    values = [1.0]
    for _, found in (point for points in data.values() for point in points):
        gate = found.gate
        values += filter(
            None, [found.ratio, *((gate.low, gate.high, gate.threshold) if gate else ())]
        )
    low, high = min(values) / 1.25, max(values) * 1.25
    to_x = _log_scale(xs[0], xs[-1], LEFT + 18, RIGHT - 18)
    to_y = _log_scale(low, high, BOTTOM, TOP)

    def point(name: str, x: int, found: Speedup) -> Point:
        gate = found.gate
        ends = [to_y(end or found.ratio) for end in ((gate.low, gate.high) if gate else (0, 0))]
        floor = to_y(gate.threshold) if gate and gate.threshold else None
        tip = f"{name}, {x}: {wording.ratio(found.ratio)} {wording.interval(gate)}"
        return Point(to_x(x), to_y(found.ratio), ends[0], ends[1], floor, tip)

    series = {name: [point(name, *p) for p in points] for name, points in data.items()}
    parity = to_y(1)
    crossings = [
        round(a.x + (b.x - a.x) * (a.y - parity) / (a.y - b.y), 1)
        for name, points in series.items()
        for (a, b), (_, after) in zip(pairwise(points), data[name][1:], strict=True)
        if a.y >= parity > b.y and after.engaged
    ]
    x_ticks = [(to_x(x), str(x)) for x in xs]
    y_ticks = [(to_y(v), f"{v:g}x") for v in _y_ticks(low, high)]
    return Chart(title, axis, series, x_ticks, y_ticks, parity, crossings)


def speedup_charts(figures: Figures) -> list[Chart]:
    """For each build, its speedup against K and against the number of workers."""
    rows = figures.rows("drain")
    counts = [count for count in figures.workers(*rows) if count]
    charts = []
    for build in figures.labels:
        found = {(r, w): s for r in rows for w in counts if (s := figures.speedup(build, r, w))}
        by_k = {
            wording.arm(w): [(r.k, found[r, w]) for r in rows if r.k and (r, w) in found]
            for w in counts
        }
        by_workers = {
            r.title(): [(w, found[r, w]) for w in counts if (r, w) in found] for r in rows
        }
        charts.append(_chart(f"{build}: speedup against K", "K, rows per transaction", by_k))
        charts.append(_chart(f"{build}: speedup against workers", "workers", by_workers))
    return [chart for chart in charts if chart]


def heat_maps(figures: Figures) -> dict[str, tuple[list[int], dict[str, list[Tile | None]]]]:
    """For each build, the worker counts and a row of tiles per workload."""
    rows = figures.rows("drain")
    counts = [count for count in figures.workers(*rows) if count]

    def tile(build: str, row: Row, workers: int) -> Tile | None:
        found = figures.speedup(build, row, workers)
        if not found:
            return None
        strength = min(45, round(10 + 12 * abs(math.log2(found.ratio))))
        verdict = wording.verdict(found.gate) if found.gate else ""
        return Tile(wording.ratio(found.ratio), verdict, found.ratio < 1, strength)

    maps = {}
    for build in figures.labels:
        tiles = {row.title(): [tile(build, row, workers) for workers in counts] for row in rows}
        if tiles := {title: line for title, line in tiles.items() if any(line)}:
            maps[build] = (counts, tiles)
    return maps


def strip(gate: Gate) -> tuple[list[float], float | None]:
    """Where a gate's ratios and its threshold lie on a line from 0 to 100."""
    values = [*gate.ratios, *filter(None, [gate.threshold])]
    to_x = _log_scale(min(values), max(values), 4, 96)
    return [to_x(r) for r in gate.ratios], to_x(gate.threshold) if gate.threshold else None
