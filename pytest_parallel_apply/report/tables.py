"""The tables of results."""

from collections import Counter, defaultdict

from ..record import Arm, Metric
from . import findings, limits, numbers, wording
from .change import Change, Row
from .figures import Figures
from .table import Table

_MOST_UNCHANGED = 12  # rows; a brief table folds more than that into a line


def results(figures: Figures, brief: bool = False) -> list[Table]:
    """`brief` is for the terminal and the mail."""
    tables = _comparisons(figures, brief)
    for family in figures.families:
        tables += [_of_one_build(figures, family, build) for build in figures.labels]
        tables.append(_beside(figures, family))
    tables += [_seconds(figures, r) for r in figures.rows("drain") if r.workload.startswith("tpcb")]
    tables += [
        _local(figures),
        *limits.ceilings(figures),
        _sync_grid(figures),
        _oracles(figures, brief),
    ]
    return [table.without(set()) for table in tables if table.rows]


def figure(figures: Figures, row: Row, arm: Arm, metric: Metric | None = None) -> str:
    digits = 5 if metric and metric.agreement else 3
    text = numbers.figure(figures.value(row, arm, metric), digits)
    return text + "*" * bool(text and figures.was_cut(row, arm))


def _comparisons(figures: Figures, brief: bool) -> list[Table]:
    groups: dict[tuple[object, ...], list[Change]] = defaultdict(list)
    for c in figures.changes:
        if c.arm.build != c.against.build:
            gain = bool(c.gate and c.gate.kind == "gain")
            groups[c.row.family, c.arm.build, findings.reference(c, figures), gain].append(c)
    return [_comparison(figures, changes, brief) for changes in groups.values()]


def _comparison(figures: Figures, changes: list[Change], brief: bool) -> Table:
    first, note = changes[0], ""
    quiet = [c for c in changes if c.is_quiet]
    if brief and len(quiet) > _MOST_UNCHANGED:
        low, high = (numbers.ratio(pick(c.ratio for c in quiet)) for pick in (min, max))
        note = f"{len(quiet)} more cells passed with no change, from {low} to {high}."
        folded = set(map(id, quiet))
        changes = [change for change in changes if id(change) not in folded]
    rows = []
    for c in changes:
        own = figures.change(c.row, c.arm) == c
        per_second = numbers.figure(figures.rows_per_second(c.row, c.arm))
        rates = [figure(figures, c.row, c.against), figure(figures, c.row, c.arm), per_second]
        verdict = wording.verdict(c.gate) if c.gate else ""
        interval = numbers.interval(c.low, c.high) if len(c.rounds) > 1 else ""
        rows.append(
            [c.title, *(rates if own else [""] * 3), numbers.ratio(c.ratio), interval, verdict]
        )
    facts, metric = figures.facts[first.row.family], first.metric
    what = facts.title if metric.name == "rate" else metric.title
    asked = ", for the gain asked" * bool(first.gate and first.gate.kind == "gain")
    title = f"{first.arm.build} against {findings.reference(first, figures)}{asked}: "
    title += f"{facts.title} " * (facts.title not in what) + f"{what}, {metric.unit}"
    title += " (a ratio above 1 is better)" * (metric.better == "lower")
    header = [
        "cell",
        first.against.build,
        first.arm.build,
        "rows/s",
        "ratio",
        "interval",
        "verdict",
    ]
    return Table(title, header, rows, spare=("rows/s", "interval"), note=note)


def _of_one_build(figures: Figures, family: str, build: str) -> Table:
    """Its figures and speedups. In a comparison, only what the comparison's tables do not hold."""
    facts, rows = figures.facts[family], []
    alone = not figures.record.baseline or not figures.record.gates
    for row in figures.rows(family) if facts.main else []:
        for workers in figures.workers(row):
            arm = Arm(build, workers)
            gates = figures.gates(row, arm, figures.metric(row))
            gate = next((g for g in gates if g.kind == "speedup" and g.verdict != "skipped"), None)
            in_the_grid = not facts.parallel_apply and family == "tablesync"
            if not (gate or (alone and not in_the_grid) or any(g.blocked for g in gates)):
                continue
            found = figures.speedup(row, arm)
            # In a comparison the rate follows from the baseline's, and not from this ratio.
            shown = alone or not found
            cells = [
                figure(figures, row, arm) if shown else "",
                numbers.figure(figures.rows_per_second(row, arm)) if shown else "",
                numbers.ratio(found.ratio) if found else "",
                numbers.interval(found.low, found.high) if found else "",
                numbers.ratio(gate.threshold)[:-1] if gate and gate.ratio else "",
                wording.verdict(gate) if gate else "",
            ]
            rows += [[row.title(), str(workers or "serial"), *cells]] * any(cells)
    metric = facts.metric(facts.main)
    over = "serial apply" if facts.parallel_apply else "the fewest workers"
    what = metric.title if metric and metric.name != "rate" else facts.title
    title = f"{build}: " + f"{facts.title} " * (facts.title not in what) + what
    title += f", and the speedup over {over}" * any(row[4] for row in rows)
    unit = metric.unit if metric else ""
    header = ["workload", "workers", unit, "rows/s", "speedup", "interval", "floor", "verdict"]
    return Table(title, header, rows, keys=2, spare=("interval", "rows/s"))


def _beside(figures: Figures, family: str) -> Table:
    facts = figures.facts[family]
    metrics = [m for name in (facts.main, *facts.beside) if (m := facts.metric(name))]
    return of_metrics(figures, family, metrics if facts.beside else [], f"{facts.title} in detail")


def of_metrics(figures: Figures, family: str, metrics: list[Metric], title: str) -> Table:
    rows = []
    for row in figures.rows(family):
        for workers in figures.workers(row):
            for build in figures.labels:
                cells = [figure(figures, row, Arm(build, workers), metric) for metric in metrics]
                rows += [[row.title(workers), build, *cells]] * any(cells)
    header = ["cell", "build", *(f"{metric.title}, {metric.unit}" for metric in metrics)]
    return Table(f"{title[0].upper()}{title[1:]}", header, rows, keys=2)


def side_by_side(figures: Figures) -> list[Table]:
    tables = []
    for family in figures.families if len(figures.labels) > 1 else []:
        facts, rows = figures.facts[family], []
        for row in figures.rows(family):
            for workers in figures.workers(row):
                cells = [figure(figures, row, Arm(build, workers)) for build in figures.labels]
                rows += [[row.title(workers), *cells]] * any(cells)
        if rows and (metric := facts.metric(facts.main)):
            title = f"{facts.title.capitalize()}: {metric.title}, {metric.unit}"
            tables.append(Table(title, ["cell", *figures.labels], rows))
    return tables


def _seconds(figures: Figures, row: Row) -> Table:
    """Workers by builds, as in Hayato Kuroda's mail."""
    size = figures.backlog(row)

    def cell(arm: Arm) -> str:
        rate = figures.value(row, arm)
        return f"{size / rate:.2f}{'*' * figures.was_cut(row, arm)}" if rate else ""

    rows = [
        [str(w or "serial"), *(cell(Arm(b, w)) for b in figures.labels)]
        for w in figures.workers(row)
    ]
    rows = [cells for cells in rows if any(cells[1:])]
    title = f"{row.title()}: seconds to apply {size:,} transactions"
    return Table(title, ["workers", *figures.labels], rows if len(rows) > 1 else [])


def _local(figures: Figures) -> Table:
    """The conflicts are those of all its rounds."""
    rows = []
    for row in (row for family in figures.families for row in figures.rows(family)):
        for arm in (Arm(build, w) for w in figures.workers(row) for build in figures.labels):
            kinds = sum((Counter(s.conflicts) for s in figures.samples(row, arm)), Counter[str]())
            counts = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common())
            if rate := figure(figures, row, arm, figures.metric(row, "subscriber_tps")):
                title = row.title(arm.workers) + f" ({row.family})" * (row.family != "drain")
                rows.append([title, arm.build, rate, counts or "none logged"])
    return Table("The subscriber's own clients", ["cell", "build", "txn/s", "conflicts"], rows, 2)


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
                f"{1000 * size / rate:,.0f}{'*' * figures.was_cut(row, Arm(build, w))}"
                if rate
                else ""
                for rate, w in zip(rates, counts, strict=True)
            ]
            rows.append([row.title(), build, *cells])
            if build != figures.labels[0]:
                pairs = zip(first, rates, strict=True)
                gains = [f"{round(100 * (1 - a / b))}%" if a and b else "" for a, b in pairs]
                rows.append([row.title(), "improvement", *gains])
    header = ["workload", "build", *(f"{workers}w" for workers in counts)]
    return Table("Table sync: milliseconds until every table is ready", header, rows, 2)


def _oracles(figures: Figures, brief: bool) -> Table:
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
        if not brief or run.verdict == "fail"
    ]
    header = ["scenario", "build", "txns", "live checks", "crashes", "streaming", "verdict"]
    return Table("Correctness: serial and parallel apply against the publisher", header, rows, 2)
