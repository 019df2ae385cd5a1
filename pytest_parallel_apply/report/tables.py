"""The tables that every report shows, as rows of text."""

import re
from collections import defaultdict
from dataclasses import dataclass

from ..record import Attribution, Family, Gate, Record, unique
from . import wording
from .figures import Figures, Row


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    keys: int = 1  # leading columns that say what a row is about
    group: int = 1  # the other columns belong together in runs of this many

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether it holds figures, which are aligned to the right."""
        columns = zip(*self.rows, strict=True)
        return [any(re.fullmatch(r"[-0-9][-0-9.,%x*]*( s)?", c) for c in cs) for cs in columns]


def results(record: Record) -> list[Table]:
    figures = Figures(record)
    tables = []
    families: tuple[Family, ...] = ("drain", "tablesync")
    for family in families:
        tables.append(_comparison(figures, family))
        tables += [_speedups(figures, family, build) for build in figures.labels]
    tables += [_seconds(figures, r) for r in figures.rows("drain") if r.workload.startswith("tpcb")]
    return [table for table in (*tables, _sync_grid(figures), _oracles(record)) if table.rows]


def _unit(family: Family) -> str:
    return "txn/s" if family == "drain" else "seconds"


def _figure(figures: Figures, build: str, row: Row, workers: int) -> str:
    per_second = figures.rate(build, row, workers)
    if not per_second:
        return ""
    seconds = figures.seconds(build, row, workers)
    text = wording.rate(per_second) if row.family == "drain" else f"{seconds:.2f}"
    return text + "*" * figures.was_cut(build, row, workers)


def _speedups(figures: Figures, family: Family, build: str) -> Table:
    """In a comparison, only for a build that has floors, or if the record has no gates at all."""
    rows = []
    gates = [
        g for g in figures.record.gates if (g.build, g.family, g.kind) == (build, family, "speedup")
    ]
    wanted = len(figures.labels) == 1 or not figures.record.gates
    if family == "tablesync":  # the grid has the times
        wanted = False
    if wanted or any(gate.verdict != "skipped" for gate in gates):
        for row in figures.rows(family):
            for workers in figures.workers(row):
                gate = figures.gate("speedup", build, row, workers)
                found = figures.speedup(build, row, workers)
                cells = [
                    _figure(figures, build, row, workers),
                    wording.ratio(found.ratio) if found else "",
                    wording.interval(gate),
                    wording.ratio(gate.threshold)[:-1] if gate and gate.ratio else "",
                    wording.verdict(gate) if gate else "",
                ]
                rows += [[row.title(), str(workers or "serial"), *cells]] * any(cells)
    title = (
        "speedup over serial apply" if family == "drain" else "table sync, over the fewest workers"
    )
    header = ["workload", "workers", _unit(family), "speedup", "interval", "floor", "verdict"]
    return Table(f"{build}: {title}", header, rows, keys=2)


def _comparison(figures: Figures, family: Family) -> Table:
    if len(figures.labels) < 2:
        return Table("", [], [])
    baseline, *later = figures.labels
    rows, against_serial = [], False
    for row in figures.rows(family):
        for workers in figures.workers(row):
            cells = [row.title(workers), _figure(figures, baseline, row, workers)]
            for build in later:
                gate = figures.gate("regression", build, row, workers)
                against_serial |= bool(gate and gate.ratio and gate.by_floor)
                cells += [
                    _figure(figures, build, row, workers),
                    _ratio(
                        gate,
                        figures.rate(build, row, workers),
                        figures.rate(baseline, row, workers),
                    ),
                    wording.interval(gate),
                    wording.verdict(gate) if gate else "",
                ]
            rows += [cells] * any(cells[1:])
    what = "Apply" if family == "drain" else "Table sync"
    title = f"{what} against {baseline} ({_unit(family)}; a ratio above 1 is faster"
    title += "; s: against its serial apply)" if against_serial else ")"
    header = [text for build in later for text in (build, "ratio", "interval", "verdict")]
    return Table(title, ["cell", baseline, *header], rows, keys=2, group=4)


def _ratio(gate: Gate | None, rate: float | None, baseline_rate: float | None) -> str:
    if gate:
        return wording.ratio(gate.ratio) + " s" * gate.by_floor if gate.ratio else ""
    return wording.ratio(rate / baseline_rate) if rate and baseline_rate else ""


def _seconds(figures: Figures, row: Row) -> Table:
    """Workers by builds, as in Hayato Kuroda's mail."""

    def cell(build: str, workers: int) -> str:
        seconds = figures.seconds(build, row, workers)
        return f"{seconds:.2f}{'*' * figures.was_cut(build, row, workers)}" if seconds else ""

    rows = [
        [str(w or "serial"), *(cell(b, w) for b in figures.labels)] for w in figures.workers(row)
    ]
    title = f"{row.title()}: seconds to apply {figures.backlog(row):,} transactions (median)"
    return Table(title, ["workers", *figures.labels], [r for r in rows if any(r[1:])])


def _sync_grid(figures: Figures) -> Table:
    """Busy size by workers, as in Peter Smith's mail."""
    loads = figures.rows("tablesync")
    counts = figures.workers(*loads)
    rows = []
    for row in loads:
        first = [figures.seconds(figures.labels[0], row, workers) for workers in counts]
        for build in figures.labels:
            times = [figures.seconds(build, row, workers) for workers in counts]
            cells = [
                f"{1000 * t:,.0f}{'*' * figures.was_cut(build, row, w)}" if t else ""
                for t, w in zip(times, counts, strict=True)
            ]
            rows.append([row.title(), build, *cells])
            if build != figures.labels[0]:
                pairs = zip(first, times, strict=True)
                gains = [
                    f"{round(100 * (1 - new / old))}%" if old and new else "" for old, new in pairs
                ]
                rows.append([row.title(), "improvement", *gains])
    header = ["workload", "build", *(f"{workers}w" for workers in counts)]
    return Table("Table sync: milliseconds until every table is ready (median)", header, rows, 2)


def _oracles(record: Record) -> Table:
    rows = [
        [
            run.scenario,
            run.build,
            f"{run.transactions:,}",
            f"{run.live_checks:,}",
            str(len(run.recoveries) or ""),
            "forced" if run.forced_streaming else "",
            "FAIL" if run.verdict == "fail" else run.verdict,
        ]
        for run in record.oracles
    ]
    header = ["scenario", "build", "txns", "live checks", "crashes", "streaming", "verdict"]
    return Table("Oracle: serial and parallel apply against the publisher", header, rows, keys=2)


def attributions(record: Record) -> list[Table]:
    """One table per cell, with its builds side by side."""
    cells: dict[tuple[str, Row], list[Attribution]] = defaultdict(list)
    for found in record.attributions:
        cells[found.test, Row.of(found)].append(found)
    return [_attribution(found) for found in cells.values()]


def _attribution(arms: list[Attribution]) -> Table:
    rows = []
    for name in unique(role.name for arm in arms for role in arm.roles):
        roles = [next((role for role in arm.roles if role.name == name), None) for arm in arms]
        lines = []
        states = unique(s for r in roles if r for s, share in r.states.items() if share >= 0.03)
        lines += [[s, *(f"{r.states.get(s, 0):.0%}" if r else "" for r in roles)] for s in states]
        lines.append(["CPU seconds", *(f"{r.cpu_seconds:.2f}" if r else "" for r in roles)])
        lines.append(["peak memory, MB", *(str(r.peak_bytes >> 20) if r else "" for r in roles)])
        for function in unique(f for r in roles if r for f in list(r.functions)[:5]):
            shares = (r.functions.get(function) if r else None for r in roles)
            lines.append([f"{function}()", *(f"{share:.1%}" if share else "" for share in shares)])
        rows += [["" if n else name, *line] for n, line in enumerate(lines)]
    rows.append(["all", "workers' share of apply CPU", *(f"{a.worker_share:.0%}" for a in arms)])
    rows.append(["", "seconds sampled", *(f"{arm.seconds:.2f}" for arm in arms)])
    mixed = len({arm.workers for arm in arms}) > 1
    names = [f"{arm.build} w{arm.workers}" if mixed else arm.build for arm in arms]
    return Table(
        f"Where the time went in {arms[-1].title}", ["role", "state", *names], rows, keys=2
    )
