"""The tables of results."""

from collections import Counter, defaultdict
from dataclasses import replace

from ..judging.figures import Figures
from ..judging.ratios import Row
from ..record import Arm, Metric, unique
from . import limits, numbers, sweep, timed, wording
from .account import Line
from .summary import Summary
from .table import Table


def is_compared(summary: Summary) -> bool:
    """Whether the table of findings has the figures that a reader wants first."""
    return bool(summary.lines) and bool(summary.figures.record.gates or summary.findings)


def in_brief(summary: Summary, verdicts: bool = True, rest: str = "The HTML report") -> list[Table]:
    """The table of findings. Where nothing was compared, the figures are the result.

    `rest` names the place that has the results for which this table lacks room.
    """
    figures = summary.figures
    found = [compared(summary.lines, figures, verdicts)] if is_compared(summary) else []
    if found and (more := len(summary.every_line) - len(summary.lines)):
        note = f"{found[0].note} {rest} has {numbers.counted(more, 'more result')}.".strip()
        found = [replace(found[0], note=note)]
    found += sweep.tables(figures)
    if not figures.was_surveyed:
        changes = figures.changes if figures.record.gates or found else []
        found += _uncompared(figures, [timed.line(change, figures) for change in changes])
        if len(figures.families) == 1 or not figures.record.baseline:
            found += _of_the_mails(figures)
        found += [_beside(figures, family) for family in figures.families if verdicts]
    return _tidied(found)


def results(figures: Figures) -> list[Table]:
    changes = [*figures.changes, *figures.costs]
    lines = [timed.line(change, figures) for change in changes]
    found = [compared(lines, figures, rows_too=True), *_uncompared(figures, lines)]
    found += [_beside(figures, family) for family in figures.families]
    found += [*_of_the_mails(figures), *of_local_clients(figures), *limits.ceilings(figures)]
    return _tidied([*found, _oracles(figures)])


def _tidied(tables: list[Table]) -> list[Table]:
    return [table.without() for table in tables if table.rows]


def figure(figures: Figures, row: Row, arm: Arm, metric: Metric | None = None) -> str:
    digits = 5 if metric and metric.agreement else 3
    text = numbers.figure(figures.value(row, arm, metric), digits)
    return text + ("*" if text and figures.was_cut(row, arm) else "")


def _if_cut(figures: Figures, row: Row, arm: Arm) -> str:
    return "*" if figures.was_cut(row, arm) else ""


def _group(line: Line) -> tuple[str, str, str]:
    return line.measure, line.against, line.build


def in_order(lines: list[Line], figures: Figures) -> list[Line]:
    """Those of one measure together, and among them a sweep in the order of its sizes."""
    groups = unique(map(_group, lines))
    return sorted(lines, key=lambda n: (groups.index(_group(n)), figures.place(n.row), n.workers))


def compared(
    lines: list[Line], figures: Figures, verdicts: bool = True, rows_too: bool = False
) -> Table:
    pairs = unique((line.against, line.build) for line in lines)
    names = list(pairs[0]) if len(pairs) == 1 else ["before", "after"]
    if all(against == build for against, build in pairs):
        names = ["serial", "parallel"]
    rows: list[list[str]] = []
    group = None
    for line in in_order(lines, figures):
        if group != (group := _group(line)):
            whose = line.build + (
                f" against {line.against}" if ", against " not in line.measure else ""
            )
            rows.append([f"{whose}: {line.measure}:" if len(pairs) > 1 else f"{line.measure}:"])
        ratio, low, high = line.ratios
        each = "transactions/s" in line.measure and rows_too
        rate = figures.rows_per_second(line.row, Arm(line.build, line.workers)) if each else None
        rows.append(
            [
                wording.short(line.row.title()),
                str(line.workers) if any(other.workers for other in lines) else "",
                line.before,
                line.after,
                numbers.figure(rate),
                numbers.ratio(ratio, line.digits) if ratio else "",
                numbers.interval(low, high, line.digits),
                line.verdict if verdicts else "",
            ]
        )
    header = ["workload", "workers", *names, "rows/s", "ratio", "interval", "verdict"]
    return Table("", header, rows, note=_note(lines, figures))


def _note(lines: list[Line], figures: Figures) -> str:
    cut = any("*" in line.before + line.after for line in lines)
    own = figures.record.gates and not any(sample.values for sample in figures.record.samples)
    notes = []
    if cut:
        notes.append("A rate with a * is from a run so slow that it was stopped early.")
    if len({line.workers > 0 for line in lines}) > 1:
        notes.append("0 workers means serial apply.")
    if own:
        notes.append("Each rate is that build's own median, and the ratio is of paired runs.")
    return " ".join(notes)


def _uncompared(figures: Figures, lines: list[Line]) -> list[Table]:
    """The arms that `lines` do not hold: those with a speedup, and then the others."""
    shown = {(line.row, Arm(line.build, line.workers)) for line in lines}
    shown |= {(line.row, Arm(line.against, w)) for line in lines for w in (0, line.workers)}
    speedups, rows = [], defaultdict(list)
    for family in (family for family in figures.families if figures.facts[family].main):
        for row in figures.rows(family):
            arms = [Arm(build, w) for w in figures.workers(row) for build in figures.labels]
            every = [arm for arm in arms if figures.value(row, arm)]
            arms = [arm for arm in every if (row, arm) not in shown]
            ungated = [] if figures.record.gates else every
            own = arms if len(figures.labels) == 1 else ungated
            found = [change for arm in own if (change := figures.speedup(row, arm))]
            speedups += [timed.line(change, figures) for change in found if family != "tablesync"]
            for arm in arms:
                if family != "tablesync" and not any(arm in (c.arm, c.against) for c in found):
                    each = numbers.figure(figures.rows_per_second(row, arm))
                    cells = [row.title(), str(arm.workers), figure(figures, row, arm), each]
                    rows[family, arm.build].append(cells)
    tables = [compared(speedups, figures, rows_too=True)]
    for (family, build), body in rows.items():
        facts, metric = figures.facts[family], figures.metric(figures.rows(family)[0])
        what = facts.title + (
            f" {metric.title}" if metric.title not in ("rate", facts.title) else ""
        )
        header = ["workload", "workers", wording.in_full(metric.unit), "rows/s"]
        tables.append(Table(f"{build}: {what}", header, body, keys=2))
    lone = [f for f in figures.families if len(figures.labels) == 1 and not figures.facts[f].main]
    return tables + [
        of_metrics(figures, family, [*figures.facts[family].metrics], figures.facts[family].title)
        for family in lone
    ]


def _of_the_mails(figures: Figures) -> list[Table]:
    """The grids that readers of pgsql-hackers know."""
    rows = figures.rows("drain")
    known = all(row.workload.startswith("tpcb") for row in rows)
    return [*(_seconds(figures, row) for row in rows if known), _sync_grid(figures)]


def _beside(figures: Figures, family: str) -> Table:
    facts = figures.facts[family]
    metrics = [m for name in (facts.main, *facts.beside) if (m := facts.metric(name))]
    own = (sample for sample in figures.record.samples if sample.family == family)
    has_any = any(sample.values.keys() & {*facts.beside} for sample in own)
    return of_metrics(figures, family, metrics if has_any else [], f"{facts.title} in detail")


def of_metrics(figures: Figures, family: str, metrics: list[Metric], title: str) -> Table:
    rows = []
    for row in figures.rows(family):
        for workers in figures.workers(row):
            for build in figures.labels:
                cells = [figure(figures, row, Arm(build, workers), metric) for metric in metrics]
                filled = 2 * sum(map(bool, cells)) >= len(cells) > 0
                if filled:
                    rows.append([row.title(workers), build, *cells])
    header = ["cell", "build", *(f"{metric.title}, {metric.unit}" for metric in metrics)]
    return Table(f"{title[0].upper()}{title[1:]}", header, rows, keys=2)


def _seconds(figures: Figures, row: Row) -> Table:
    """Workers by builds, as in Hayato Kuroda's mail."""
    size = figures.backlog(row)

    def cell(arm: Arm) -> str:
        rate = figures.value(row, arm)
        return f"{size / rate:.2f}{_if_cut(figures, row, arm)}" if rate else ""

    rows = [
        [str(w or "serial"), *(cell(Arm(b, w)) for b in figures.labels)]
        for w in figures.workers(row)
    ]
    rows = [cells for cells in rows if any(cells[1:])]
    title = f"{row.title()}: seconds to apply {size:,} transactions"
    return Table(title, ["workers", *figures.labels], rows if len(rows) > 1 else [])


def of_local_clients(figures: Figures) -> list[Table]:
    """The conflicts are those of all its rounds."""
    rows = []
    for row in (row for family in figures.families for row in figures.rows(family)):
        for arm in (Arm(build, w) for w in figures.workers(row) for build in figures.labels):
            kinds = sum((Counter(s.conflicts) for s in figures.samples(row, arm)), Counter[str]())
            counts = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common())
            if rate := figure(figures, row, arm, figures.metric(row, "subscriber_tps")):
                title = row.title(arm.workers) + (
                    f" ({row.family})" if row.family != "drain" else ""
                )
                rows.append([title, arm.build, rate, counts or "none logged"])
    header = ["cell", "build", "txn/s", "conflicts"]
    return [Table("The subscriber's own clients", header, rows, 2)] if rows else []


def _sync_grid(figures: Figures) -> Table:
    """Busy size by workers, as in Peter Smith's mail."""
    loads = figures.rows("tablesync")
    counts, rows = figures.workers(*loads), []
    for row in loads:
        size = figures.backlog(row)
        first = [figures.value(row, Arm(figures.labels[0], workers)) for workers in counts]
        for build in figures.labels:
            rates = [figures.value(row, Arm(build, workers)) for workers in counts]
            cells = [
                f"{1000 * size / rate:,.0f}{_if_cut(figures, row, Arm(build, w))}" if rate else ""
                for rate, w in zip(rates, counts, strict=True)
            ]
            rows += [[row.title(), build, *cells]] if any(cells) else []
            if build != figures.labels[0] and any(rates):
                pairs = zip(first, rates, strict=True)
                gains = [f"{round(100 * (1 - a / b))}%" if a and b else "" for a, b in pairs]
                rows.append([row.title(), "improvement", *gains])
    header = ["workload", "build", *(f"{workers}w" for workers in counts)]
    return Table("Table sync: milliseconds until every table is ready", header, rows, 2)


def _oracles(figures: Figures) -> Table:
    runs = figures.record.oracles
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
        for run in runs
    ]
    header = ["scenario", "build", "txns", "live checks", "crashes", "streaming", "verdict"]
    return Table("Correctness: serial and parallel apply against the publisher", header, rows, 2)
