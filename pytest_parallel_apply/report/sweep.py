"""The sweep as the mails give it: workloads against workers, beside serial apply."""

from dataclasses import replace

from ..judging.figures import Figures
from ..judging.pairing import mostly_engaged
from ..judging.ratios import Row
from ..record import Arm
from . import numbers, wording
from .table import Table

_SIDE_BY_SIDE = 2  # builds
_OF_THE_LEADER = (
    "Parentheses mean that the leader applied most transactions itself, so that the figure says "
    "little about the workers."
)


def tables(figures: Figures) -> list[Table]:
    """None unless builds are compared, and the workers of one did the work."""
    rows = rows_of(figures)
    if not rows or not figures.record.baseline:
        return []
    labels = figures.labels
    groups = [labels] if len(labels) <= _SIDE_BY_SIDE else [[label] for label in labels]
    found = (_table(figures, rows, builds) for builds in groups)
    return [table for table in found if len(table.header) > 2]


def rows_of(figures: Figures) -> list[Row]:
    return [row for row in figures.rows("drain") if _has_workers(figures, row)]


def _has_workers(figures: Figures, row: Row) -> bool:
    arms = (Arm(build, w) for build in figures.labels for w in figures.workers(row) if w)
    has_serial = any(figures.value(row, Arm(build, 0)) for build in figures.labels)
    return has_serial and any(s.workers_started for arm in arms for s in figures.samples(row, arm))


def _table(figures: Figures, rows: list[Row], builds: list[str]) -> Table:
    counts = [count for count in figures.workers(*rows) if count]
    header, body = ["workload"], [[wording.short(row.title())] for row in rows]
    for build in builds:
        header += [build, *(f"{count}w" for count in counts)]
        for row, cells in zip(rows, body, strict=True):
            cells.append(numbers.figure(figures.value(row, Arm(build, 0))))
            cells += [_speedup(figures, row, Arm(build, count)) for count in counts]
    title = (
        "Each build's serial rate in transactions a second, and the speedup over that rate with "
        f"workers ({counts[-1]}w means {numbers.arm(counts[-1])}):"
    )
    speedups = [cell for cells in body for cell in cells[1:]]
    note = _OF_THE_LEADER if any(cell.startswith("(") for cell in speedups) else ""
    table = Table(title, header, body, note=note).without()
    if not all(cell for row in table.rows for cell in row):
        return replace(table, note=f"{note} A blank was not measured.".strip())
    return table


def _speedup(figures: Figures, row: Row, arm: Arm) -> str:
    found = figures.speedup(row, arm)
    samples = figures.samples(row, arm) if found and found.gate else figures.comparable(row, arm)
    if not (samples and found):
        return ""
    text = numbers.ratio(found.ratio)
    return text if mostly_engaged(samples) else f"({text})"
