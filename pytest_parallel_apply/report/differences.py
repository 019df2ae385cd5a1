"""Accounts of what the survey and the logs showed. Findings with one cause are told once."""

import math
from collections import Counter
from dataclasses import replace

from msgspec.structs import replace as with_fields

from ..judging import differences, findings
from ..judging.figures import Figures, severity
from ..judging.ratios import Ratio, Row
from ..record import (
    HANDLES,
    MALLOC,
    Arm,
    Finding,
    FindingKind,
    Record,
    Side,
)
from . import numbers, timed, wording
from .account import Account, Gravity, Line
from .difference_sentences import is_smaller, place, sentence, with_companions

_GRAVITIES = {
    FindingKind.STALL: Gravity.STALL,
    FindingKind.MESSAGE: Gravity.MESSAGE,
    FindingKind.LEAK: Gravity.LEAK,
    FindingKind.MEMORY: Gravity.MEMORY,
    FindingKind.INSTRUCTIONS: Gravity.INSTRUCTIONS,
    FindingKind.CPU: Gravity.INSTRUCTIONS,
}


def of_side(record: Record, side: Side) -> list[Finding]:
    """Those that were confirmed, the gravest first."""
    found = (each for each in findings.of(record) if each.kind in differences.KINDS)
    return [each for each in found if each.side == side and each.confirmed and not each.accepted]


def accounts(figures: Figures) -> list[Account]:
    every = [each for side in (Side.WORSE, Side.BETTER) for each in of_side(figures.record, side)]
    return [
        _told(each, [other for other in every if _is_told_with(other, each)], figures)
        for each in every
        if not each.comes_with
    ]


def _is_told_with(finding: Finding, other: Finding) -> bool:
    return (finding.comes_with, finding.build, finding.side) == (other.key, other.build, other.side)


def _is_other_news(companion: Finding, first: Finding) -> bool:
    """More instructions in yet another function would only repeat the first finding's words."""
    return companion.kind != FindingKind.INSTRUCTIONS or companion.metric != first.metric


def _told(first: Finding, companions: list[Finding], figures: Figures) -> Account:
    record = figures.record
    row, arm = Row.of(first), first.arm
    metric = record.facts(row.family).metric(first.metric)
    # A row for a mix of many features would tell a reader nothing more.
    others = [d for d in first.also if not is_smaller(d) and d.workload.count("+") < 3]
    lines = [_line(d, figures) for d in (first, *others)]
    drain = row._replace(family="drain")
    speed = figures.change(drain, arm) if drain in figures.rows("drain") else None
    if speed:
        lines.insert(1, timed.line(speed, figures))
    gate = min(figures.gates(row, arm, metric), key=severity, default=None) if metric else None
    counted = first.kind == FindingKind.INSTRUCTIONS
    change = figures.of_gate(gate) if gate and counted else None
    within = first.side == Side.WORSE and gate and gate.verdict == "pass" and counted
    allowed = timed.allowed(change) if change and within else ""
    costs_apply = counted and first.side == Side.WORSE and first.metric != "write_instructions"
    by_the_clock = _not_felt(speed) if speed and costs_apply else ""
    return Account(
        sentence(first, record, allowed, by_the_clock)
        + with_companions([each for each in companions if _is_other_news(each, first)]),
        Gravity.MEMORY if first.name == MALLOC else _GRAVITIES.get(first.kind, Gravity.COST),
        worse=first.side == Side.WORSE,
        fails=any(each.fails for each in (first, *companions)),
        size=math.log(max(each.size for each in first.places)),
        subject=metric.title if metric else "log messages",
        cell=first,
        against=Arm(first.against, arm.workers) if first.against else None,
        lines=lines,
        functions=[(f, new - old) for f, old, new in figures.functions(change)] if change else [],
        passed_by=change.passed_by if change else "",
        describes=first.is_shrunk or first.kind == FindingKind.STALL,
    )


def _not_felt(speed: Ratio) -> str:
    """Or else a reader would take its row of the table for a mistake."""
    if not speed.is_quiet:
        return ""
    return f"Timing showed no clear change of speed there ({numbers.ratio(speed.ratio)})."


def _line(d: Finding, figures: Figures) -> Line:
    row, arm = Row.of(d), d.arm
    metric = figures.record.facts(row.family).metric(d.metric)
    gate = min(figures.gates(row, arm, metric), key=severity, default=None) if metric else None
    change = figures.of_gate(gate) if gate and not d.name else None
    verdict = "FAIL" if d.fails else ""
    if change:
        found = timed.line(change, figures)
        return replace(found, side=d.side, verdict=verdict or found.verdict)
    measure = wording.in_full(f"{metric.title}, {metric.unit}") if metric else ""
    before, after = numbers.figure(d.before), numbers.figure(d.after)
    if d.name in HANDLES:
        measure = f"{d.name.strip('()')} that are leaked, per transaction"
    elif d.kind in (FindingKind.LEAK, FindingKind.FUNCTION):
        measure = measure.replace(",", f" ({d.name.strip('()')}),", 1)
    if d.message:
        measure, before, after = "times that it is logged", f"{d.before:,.0f}", f"{d.after:,.0f}"
    ratios = (d.after / d.before if d.before and d.after else None), None, None
    cells = row, arm.workers, before if d.against else "", after, ratios
    return Line(measure, d.against, arm.build, *cells, verdict=verdict, side=d.side)


def shared(record: Record, brief: bool = False) -> list[str]:
    """What every build does, and no patch is to blame for."""
    every = of_side(record, Side.SHARED)
    if brief and len(every) > 1:
        kinds = Counter(each.kind.value for each in every)
        counts = numbers.listed([numbers.counted(n, kind) for kind, n in kinds.items()])
        return [f"the builds have {counts} in common, which the HTML report lists"]
    return [sentence(_plainest(each), record).removesuffix(".") for each in every]


def once(record: Record) -> list[str]:
    """Messages that no later run brought back."""
    return [
        f'{each.build if each.after else each.against} logged "{each.name}" in {place(each)} once, '
        "but not when that ran again"
        for each in of_side(record, Side.ONCE)
    ]


def _plainest(finding: Finding) -> Finding:
    first, *others = sorted(finding.places, key=lambda each: len(place(each)))
    return with_fields(first, also=others)
