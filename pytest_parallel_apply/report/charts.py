"""The HTML report's line charts, as SVG. The page's style sheet gives them their colours."""

import math
from statistics import median_low
from typing import NamedTuple

import pygal

from ..judging.figures import Figures
from ..judging.pairing import mostly_engaged
from ..judging.ratios import Row
from ..record import Arm, Sample, unique
from . import numbers, wording

_MOST_SERIES = 12
_MOST_COURSES = 24
_K = "K, rows per transaction"
_SHORTEST_COURSE = 1.0  # seconds; a shorter one shows only noise

Series = dict[str, list[tuple[float, float]]]


class Chart(NamedTuple):
    title: str
    names: list[str]
    svg: str


def _chart(title: str, series: Series, x: str, y: str, **options: object) -> Chart:
    """The legend is the page's, which can wrap."""
    size = {"width": 440, "height": 260, "margin": 8, "show_legend": False}
    bare = {"js": [], "css": [], "disable_xml_declaration": True, "no_prefix": True}
    style = pygal.style.Style(label_font_size=12, major_label_font_size=12, title_font_size=12)
    plot = pygal.XY(x_title=x, y_title=y, style=style, max_scale=5, **size, **bare, **options)
    for number, points in enumerate(series.values()):
        plot.add(str(number), points)
    return Chart(title, list(series), plot.render())


def courses(figures: Figures) -> dict[str, list[Chart]]:
    """By measurement, a chart of a typical run for each cell, those that changed first."""
    found = {}
    order = {(c.row, c.arm.workers): n for n, c in reversed(list(enumerate(figures.changes)))}
    for family in figures.families:
        facts = figures.facts[family]
        cells = [(row, workers) for row in figures.rows(family) for workers in figures.workers(row)]
        cells.sort(key=lambda cell: order.get(cell, len(figures.changes)))
        every = [(cell, series) for cell in cells if (series := _course(figures, *cell))]
        if facts.course and every:
            found[f"{facts.title.capitalize()} over time"] = [
                _chart(
                    wording.place(row.title(), workers),
                    series,
                    "seconds",
                    facts.course,
                    include_x_axis=True,
                    show_dots=False,
                )
                for (row, workers), series in every[:_MOST_COURSES]
            ]
    return found


def _course(figures: Figures, row: Row, workers: int) -> Series:
    typical: dict[str, Sample] = {}
    for build in figures.labels:
        samples = [s for s in figures.samples(row, Arm(build, workers)) if len(s.course) > 1]
        samples = [s for s in samples if s.method == "whole"] or samples
        if values := [s.value(figures.metric(row).name) or 0 for s in samples]:
            typical[build] = samples[values.index(median_low(values))]
    if all(s.seconds < 0.95 * _SHORTEST_COURSE for s in typical.values()):
        return {}
    return {
        build: [(s.seconds * (n + 0.5) / len(s.course), value) for n, value in enumerate(s.course)]
        for build, s in typical.items()
    }


def _speedups(title: str, label: str, data: Series, scale: list[float]) -> list[Chart]:
    """Both axes are logarithmic. The upright one has room for all the ratios in `scale`."""
    data = dict([(name, points) for name, points in data.items() if len(points) > 1][:_MOST_SERIES])
    if not data:
        return []
    ratios = [1.0, *scale]
    low, high = math.floor(math.log2(min(ratios))), math.ceil(math.log2(max(ratios)) + 1e-9)
    step = (high - low) // 7 + 1
    powers = range(low // step * step, high + step, step)
    xs = sorted(unique(x for points in data.values() for x, _ in points))
    chart = _chart(
        title,
        {name: [(math.log2(x), math.log2(y)) for x, y in points] for name, points in data.items()},
        label,
        "speedup over serial apply",
        x_labels=[{"value": math.log2(x), "label": f"{x:g}"} for x in xs],
        y_labels=[{"value": n, "label": numbers.ratio(2.0**n)} for n in powers],
        dots_size=3,
    )
    return [chart]


def speedups(figures: Figures) -> list[Chart]:
    """For each build, its speedup against K and against the number of workers, to one scale."""
    rows = figures.rows("drain")
    counts = [count for count in figures.workers(*rows) if count]
    every = {build: _of_a_build(figures, build) for build in figures.labels}
    scale = [ratio for found in every.values() for ratio in found.values()]
    charts = []
    for build, found in every.items():
        by_k: Series = {
            numbers.arm(w): [
                (k, found[r, w]) for r in rows if (r, w) in found and (k := figures.k(r))
            ]
            for w in counts
        }
        by_workers: Series = {
            r.title(): [(w, found[r, w]) for w in counts if (r, w) in found] for r in rows
        }
        arms = [(r, Arm(build, w)) for r, w in found if figures.k(r)]
        if any(mostly_engaged(figures.samples(*each)) for each in arms):  # or it shows only noise
            charts += _speedups(f"{build}: speedup against K", _K, by_k, scale)
        charts += _speedups(f"{build}: speedup against workers", "workers", by_workers, scale)
    return charts


def _of_a_build(figures: Figures, build: str) -> dict[tuple[Row, int], float]:
    return {
        (row, workers): speedup.ratio
        for row in figures.rows("drain")
        for workers in figures.workers(row)
        if (speedup := figures.speedup(row, Arm(build, workers)))
    }
