"""The geometry of the HTML report's pictures. The template draws them."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median_low

from ..record import Arm, Sample, unique
from . import findings, numbers, wording
from .change import Change, Row
from .figures import Figures

WIDTH, HEIGHT = 440, 250
LEFT, RIGHT, TOP, BOTTOM = 76, 424, 12, 206
_MOST_SERIES = 12
_MOST_COURSES = 100

Scale = Callable[[float], float]


@dataclass(frozen=True)
class Axis:
    label: str
    ticks: list[tuple[float, str]]


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    tip: str = ""  # only a point with one gets a mark


@dataclass(frozen=True)
class Chart:
    title: str
    x: Axis
    y: Axis
    series: dict[str, list[Point]]
    parity: float | None = None


@dataclass(frozen=True)
class Bar:
    """A row of the overview. Positions are percentages."""

    title: str
    x: float
    low: float
    high: float
    threshold: float | None
    side: str
    ratio: str
    verdict: str
    tip: str


@dataclass(frozen=True)
class Overview:
    axis: Axis
    parity: float
    groups: dict[str, list[Bar]]


def _linear(low: float, high: float, start: float, end: float) -> Scale:
    return lambda v: round(
        start + (end - start) * ((v - low) / (high - low) if high > low else 0.5), 1
    )


def _logarithmic(low: float, high: float, start: float, end: float) -> Scale:
    scale = _linear(math.log(low), math.log(high), start, end)
    return lambda v: scale(math.log(v))


def _ratio_ticks(low: float, high: float) -> list[float]:
    """The finest set that leaves room for its labels on a phone."""
    decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for steps in (
        (1, 1.1, 1.25, 1.5, 2, 5, 6, 7, 8, 9),
        (1, 1.5, 2, 3, 5, 7),
        (1, 2, 5),
        (1, 3),
        (1,),
    ):
        ticks = [
            v for d in decades for step in steps if low <= (v := round(step * 10.0**d, 12)) <= high
        ]
        if len(ticks) <= 7:
            return ticks
    return [tick for tick in ticks if round(math.log10(tick)) % (len(ticks) // 5 + 1) == 0]


def _even_ticks(high: float) -> list[float]:
    """From 0 to at least `high`."""
    unit = 10.0 ** math.floor(math.log10(high / 4))
    step = next(unit * n for n in (1, 2, 5, 10) if unit * n * 5 >= high)
    return [step * n for n in range(math.ceil(high / step) + 1)]


def overview(figures: Figures) -> Overview | None:
    """Every cell's change and its interval, on one axis."""
    changes = figures.changes
    if not changes:
        return None
    values = [
        v for c in changes for v in (c.ratio, c.low, c.high, c.gate and c.gate.threshold) if v
    ]
    low, high = min(0.8, *values) / 1.08, max(1.25, *values) * 1.08
    to_x = _logarithmic(low, high, 3, 97)
    groups: dict[str, list[Bar]] = defaultdict(list)
    for c in changes:
        threshold = to_x(c.gate.threshold) if c.gate and c.gate.threshold else None
        side = ("better" if c.ratio > 1 else "worse") if c.is_real else ""
        ratio, verdict = numbers.ratio(c.ratio), wording.verdict(c.gate) if c.gate else ""
        ends = (to_x(end or c.ratio) for end in (c.ratio, c.low, c.high))
        tip = f"{c.title}: {ratio} {numbers.interval(c.low, c.high)}"
        title = f"{c.arm.build} against {findings.reference(c, figures)}"
        x, left, right = ends
        groups[f"{title}: {figures.facts[c.row.family].title}"].append(
            Bar(c.title, x, left, right, threshold, side, ratio, verdict, tip)
        )
    ticks = [(to_x(v), f"{v:g}x") for v in _ratio_ticks(low, high)]
    return Overview(
        Axis("\N{LEFTWARDS ARROW} worse · ratio · better \N{RIGHTWARDS ARROW}", ticks),
        to_x(1),
        groups,
    )


def courses(figures: Figures) -> dict[str, list[Chart]]:
    """By measurement, a chart of a typical run for each cell, those that changed first."""
    found = {}
    order = {(c.row, c.arm.workers): n for n, c in reversed(list(enumerate(figures.changes)))}
    for family in figures.families:
        label = figures.facts[family].course
        cells = [(row, workers) for row in figures.rows(family) for workers in figures.workers(row)]
        cells.sort(key=lambda cell: order.get(cell, len(order) + len(figures.changes)))
        charts = [_course(figures, *cell, label) for cell in cells[:_MOST_COURSES]] if label else []
        if any(charts):
            found[f"{figures.facts[family].title.capitalize()} over time"] = list(
                filter(None, charts)
            )
    return found


def _course(figures: Figures, row: Row, workers: int, label: str) -> Chart | None:
    typical: dict[str, Sample] = {}
    for build in figures.labels:
        samples = [s for s in figures.samples(row, Arm(build, workers)) if len(s.course) > 1]
        samples = [s for s in samples if s.method == "whole"] or samples
        if values := [s.value(figures.metric(row).name) or 0 for s in samples]:
            typical[build] = samples[values.index(median_low(values))]
    top = max((value for sample in typical.values() for value in sample.course), default=0)
    if top <= 0:
        return None
    xs, ys = _even_ticks(max(s.seconds for s in typical.values())), _even_ticks(top)
    to_x, to_y = _linear(0, xs[-1], LEFT, RIGHT), _linear(0, ys[-1], BOTTOM, TOP)
    series = {
        build: [
            Point(
                to_x(s.seconds * (n + 0.5) / len(s.course)),
                to_y(value),
                f"{build}: {value:,g}" * (n % 5 == 0),
            )
            for n, value in enumerate(s.course)
        ]
        for build, s in typical.items()
    }
    x_axis = Axis("seconds", [(to_x(x), f"{x:g}") for x in xs])
    y_axis = Axis(label, [(to_y(y), f"{y:,g}") for y in ys])
    return Chart(row.title(workers), x_axis, y_axis, series)


def _speedup_chart(
    title: str, label: str, data: dict[str, list[tuple[int, Change]]]
) -> Chart | None:
    data = dict([(name, points) for name, points in data.items() if len(points) > 1][:_MOST_SERIES])
    if not data:
        return None
    xs = sorted(unique(x for points in data.values() for x, _ in points))
    values = [1.0, *(change.ratio for points in data.values() for _, change in points)]
    low, high = min(values) / 1.25, max(values) * 1.25
    to_x, to_y = (
        _logarithmic(xs[0], xs[-1], LEFT + 18, RIGHT - 18),
        _logarithmic(low, high, BOTTOM, TOP),
    )
    series = {
        name: [
            Point(to_x(x), to_y(c.ratio), f"{c.title}: {numbers.ratio(c.ratio)}") for x, c in points
        ]
        for name, points in data.items()
    }
    y_axis = Axis(
        "speedup over serial apply", [(to_y(v), f"{v:g}x") for v in _ratio_ticks(low, high)]
    )
    return Chart(title, Axis(label, [(to_x(x), str(x)) for x in xs]), y_axis, series, to_y(1))


def speedups(figures: Figures) -> list[Chart]:
    """For each build, its speedup against K and against the number of workers."""
    rows = figures.rows("drain")
    counts = [count for count in figures.workers(*rows) if count]
    charts = []
    for build in figures.labels:
        found = {
            (r, w): c
            for r in rows
            for w in figures.workers(r)
            if (c := figures.speedup(r, Arm(build, w)))
        }
        by_k = {
            numbers.arm(w): [
                (k, found[r, w]) for r in rows if (r, w) in found and (k := figures.k(r))
            ]
            for w in counts
        }
        by_workers = {
            r.title(): [(w, found[r, w]) for w in counts if (r, w) in found] for r in rows
        }
        charts.append(
            _speedup_chart(f"{build}: speedup against K", "K, rows per transaction", by_k)
        )
        charts.append(_speedup_chart(f"{build}: speedup against workers", "workers", by_workers))
    return list(filter(None, charts))
