"""What the survey and the logs showed, in words. Findings with one cause are told once."""

import math
from collections import Counter
from dataclasses import replace

from ..judging import differences, growth
from ..judging.differences import Difference, Side, Symptom
from ..record import MALLOC, Arm, Record, Sample, unique
from . import numbers, timed, wording
from .change import Row
from .figures import Figures, severity
from .finding import Finding, Gravity, Line
from .table import Table

_WHO = {"apply": "apply worker", "decode": "walsender"}
_WHAT = {
    "syscalls": "system calls",
    "wal_bytes": "bytes of WAL on the subscriber",
    "spill_bytes": "bytes spilled to disk",
    "stream_bytes": "bytes streamed",
}
_OTHERS = {
    Symptom.MEMORY: "peak memory",
    Symptom.INSTRUCTIONS: "instructions",
    Symptom.SLEEP: "time asleep",
}
_BY_SQL = "life_cycle"  # its leaks are those of a session that decodes again and again
_MOST_FUNCTIONS = 3
_GRAVITIES = {
    Symptom.MESSAGE: Gravity.MESSAGE,
    Symptom.LEAK: Gravity.LEAK,
    Symptom.MEMORY: Gravity.MEMORY,
    Symptom.INSTRUCTIONS: Gravity.INSTRUCTIONS,
}


def groups(record: Record, side: Side) -> list[list[Difference]]:
    """The gravest first."""
    found = differences.by_cause(d for d in differences.of_record(record) if d.side == side)
    return sorted(found, key=lambda group: list(Symptom).index(group[0].symptom))


def findings(figures: Figures) -> list[Finding]:
    every = (groups(figures.record, side) for side in (Side.WORSE, Side.BETTER))
    return [_told(g, more, figures) for each in every for g, *more in differences.told_once(each)]


def _told(group: list[Difference], companions: list[list[Difference]], figures: Figures) -> Finding:
    first, record = group[0], figures.record
    row, arm = Row.of(first.cell), first.cell.arm
    metric = record.facts(row.family).metric(first.metric)
    # A row for a mix of many features would tell a reader nothing more.
    others = [d for d in group[1:] if not _is_smaller(d) and d.cell.workload.count("+") < 3]
    lines = [_line(d, figures) for d in (first, *others)]
    drain = row._replace(family="drain")
    if drain in figures.rows("drain") and (speed := figures.change(drain, arm)):
        lines.insert(1, timed.line(speed, figures))
    gate = min(figures.gates(row, arm, metric), key=severity, default=None) if metric else None
    counted = first.symptom == Symptom.INSTRUCTIONS
    change = figures.of_gate(gate) if gate and counted else None
    within = first.side == Side.WORSE and gate and gate.verdict == "pass" and counted
    return Finding(
        sentence(group, record, timed.allowed(change) if change and within else "")
        + _companions(companions),
        Gravity.MEMORY if first.name == MALLOC else _GRAVITIES.get(first.symptom, Gravity.COST),
        worse=first.side == Side.WORSE,
        fails=first.is_fault or any("FAIL" in line.verdict for line in lines[:1]),
        size=math.log(first.size),
        subject=metric.title if metric else "log messages",
        cell=first.cell,
        against=Arm(first.against, arm.workers) if first.against else None,
        lines=lines,
        functions=[(f, new - old) for f, old, new in figures.functions(change)] if change else [],
        passed_by=change.passed_by if change else "",
        describes=first.is_shrunk,
    )


def _line(d: Difference, figures: Figures) -> Line:
    row, arm = Row.of(d.cell), d.cell.arm
    metric = figures.record.facts(row.family).metric(d.metric)
    gate = min(figures.gates(row, arm, metric), key=severity, default=None) if metric else None
    change = figures.of_gate(gate) if gate and not d.name else None
    verdict = "FAIL" * (d.is_fault and d.confirmed)
    if change:
        found = timed.line(change, figures)
        return replace(found, side=d.side, verdict=verdict or found.verdict)
    measure = wording.in_full(f"{metric.title}, {metric.unit}") if metric else ""
    before, after = numbers.figure(d.before), numbers.figure(d.after)
    if d.symptom == Symptom.LEAK:
        measure = measure.replace(",", f" ({d.name.strip('()')}),", 1)
    if d.message:
        measure, before, after = "times that it is logged", f"{d.before:,.0f}", f"{d.after:,.0f}"
    ratios = (d.after / d.before if d.before and d.after else None), None, None
    cells = row, arm.workers, before * bool(d.against), after, ratios
    return Line(measure, d.against, arm.build, *cells, verdict=verdict, side=d.side)


def shared(record: Record, brief: bool = False) -> list[str]:
    """What every build does, and no patch is to blame for."""
    every = groups(record, Side.SHARED)
    if brief and len(every) > 1:
        kinds = Counter("message" if group[0].message else "leak" for group in every)
        counts = numbers.listed([numbers.counted(n, kind) for kind, n in kinds.items()])
        return [f"the builds have {counts} in common, which the HTML report lists"]
    return [sentence(sorted(g, key=lambda d: len(_name(d))), record).rstrip(".") for g in every]


def sentence(group: list[Difference], record: Record, allowed: str = "") -> str:
    first = group[0]
    told = [f"{_finding(first, allowed)}."]
    if first.is_shrunk and (what := record.workloads.get(first.cell.workload)):
        what = what[0].lower() + what[1:] if what[1].islower() else what
        told.append(f"That workload is {what}")
    for each in growth.of(first, record):
        shares = [f"{r - 1:+.1%} at {n:,}" for r, n in zip(each.ratios, each.sizes, strict=True)]
        told.append(f"The gap grows with the number in {each.parameter}: {', '.join(shares)}.")
    others = {d.cell.workload for d in group if not _is_smaller(d)} - {first.cell.workload}
    if others:
        told.append(f"The same shows in {numbers.counted(len(others), 'more workload')}.")
    return " ".join(told)


def _companions(groups: list[list[Difference]]) -> str:
    def what(d: Difference) -> str:
        if d.message:
            return f'the message "{d.message.example}"'
        if d.symptom == Symptom.LEAK:
            return "the memory that malloc keeps" if d.name == MALLOC else f'the leak in "{d.name}"'
        kind = d.metric.partition("_")[2]
        return _WHAT.get(kind) or _WHAT.get(d.metric) or _OTHERS[d.symptom]

    names = unique(what(group[0]) for group in groups)
    side = groups[0][0].side if groups else ""
    told = f" In such workloads it is also {side} in {numbers.listed(names)}."
    return told * bool(names)


def _is_smaller(difference: Difference) -> bool:
    return isinstance(difference.cell, Sample) and difference.cell.derived == "smaller"


def _name(difference: Difference) -> str:
    cell = difference.cell
    return wording.place(cell.workload, cell.workers * (cell.family != "oracle"))


def _finding(d: Difference, allowed: str) -> str:
    build, where, (role, _, what) = d.cell.build, _name(d), d.metric.partition("_")
    who = f"{build}'s {_WHO.get(role, 'replication')}"
    if d.message:
        return _logged(d, f"{d.message.level}: {d.message.example}")
    if d.symptom == Symptom.LEAK:
        if where == _BY_SQL:
            return _leaked(d, "SQL session").replace("a transaction", "each time it decodes,", 1)
        return _leaked(d, _WHO[role])
    before, after = numbers.figure(d.before), numbers.figure(d.after)
    if d.symptom == Symptom.MEMORY:
        return f"{who} holds {after} MB at its peak in {where}, against {d.against}'s {before} MB"
    if d.symptom == Symptom.SLEEP:
        return f"{build} sleeps {after} ms a transaction in {where}, against {d.against}'s {before}"
    causes = numbers.listed([name for name, _ in d.causes[:_MOST_FUNCTIONS]])
    mostly = f"; most of the difference is in {causes}" * bool(causes)
    if d.symptom == Symptom.INSTRUCTIONS:
        share = f"{abs(d.after / d.before - 1):.1%} {'more' if d.after > d.before else 'fewer'}"
        amount = f"{share} instructions than"
        if d.after >= 2 * d.before:
            amount = f"{numbers.change(d.after / d.before)} the instructions of"
        return f"{who} runs {amount} {d.against}'s in {where}{allowed}{mostly}"
    subject = f"{who} makes" if what == "syscalls" else f"{build} has"
    return (
        f"{subject} {after} {_WHAT.get(what) or _WHAT[d.metric]} per transaction in {where}, "
        f"against {d.against}'s {before}{mostly}"
    )


def _logged(d: Difference, text: str) -> str:
    build, where = d.cell.build, _name(d)
    if d.side == Side.BETTER:
        return f'{build} no longer logs "{text}", which {d.against} logs in {where}'
    who = f"{d.against} and {build} both log" if d.against and d.before else f"{build} logs"
    unlike = f", which {d.against} does not" * bool(d.against and not d.before)
    return f'{who} "{text}" in {where} ({numbers.counted(int(d.after), "time")}){unlike}'


def _leaked(d: Difference, role: str) -> str:
    build, where = d.cell.build, _name(d)
    place = "by malloc, outside any memory context"
    if d.name != MALLOC:
        place = f'in the memory context "{d.name}"'
    before, after = numbers.figure(d.before), numbers.figure(d.after)
    if d.side == Side.BETTER:
        leak = f"{d.against}'s {role} leaks {before} bytes a transaction {place}"
        return f"{leak} in {where}, and {build}'s {after if d.after else 'does not'}"
    if d.side == Side.SHARED:
        both = f"the {role}s of both {d.against} and {build}"
        return f"{both} keep {after} bytes a transaction {place} in {where}"
    unlike = f"; {d.against}'s {f'leaks {before}' if d.before else 'does not'}" * bool(d.against)
    return f"{build}'s {role} leaks {after} bytes a transaction {place} in {where}{unlike}"


def every_count(record: Record) -> list[Table]:
    rows: dict[tuple[str, str], dict[str, float]] = {}
    families = [facts for facts in record.measurements.values() if facts.screening]
    for sample in record.samples:
        if record.facts(sample.family).screening:
            rows.setdefault((sample.workload, sample.build), {}).update(sample.values)
    return [
        Table(
            "Every count of the survey",
            ["workload", "build", *(f"{m.title}, {m.unit}" for m in facts.metrics)],
            [
                [*key, *(numbers.figure(values.get(m.name), 4) for m in facts.metrics)]
                for key, values in rows.items()
            ],
            keys=2,
        ).without()
        for facts in families
        if rows
    ]
