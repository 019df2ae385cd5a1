"""The findings of timed runs: changes of speed and of costs."""

import math
from collections import defaultdict
from dataclasses import replace

from ..judging import findings
from ..judging.figures import Figures
from ..judging.ratios import Ratio
from ..record import Cause, Finding, FindingKind, Gate, Side
from . import explanations, numbers, reasons, wording
from .account import Account, Gravity, Line

FEWEST_FOR_AN_INTERVAL = 6  # runs; fewer give their range
_GREAT_LOSS = 0.5  # of the speed of serial apply


def accounts(figures: Figures) -> list[Account]:
    """Changes that differ only in their cell are told together."""
    found, groups = [], defaultdict(list)
    for each in findings.of(figures.record):
        if each.accepted:
            continue
        if each.kind in (FindingKind.SPEED, FindingKind.COST) and (
            ratio := figures.of_finding(each)
        ):
            groups[ratio.topic].append((each, ratio))
        elif each.kind == FindingKind.THRESHOLD and each.gate is not None:
            found.append(_of_a_verdict(each, figures.record.gates[each.gate], figures))
        elif each.kind == FindingKind.IDLE_WORKERS:
            where = wording.place(each.workload, each.workers)
            text = f"On {each.build}, {reasons.NOT_ENGAGED} in {where}."
            found.append(
                Account(text, Gravity.SPEED, fails=True, subject="idle workers", cell=each)
            )
    ordered = (
        sorted(g, key=lambda both: (not both[0].fails, -both[1].size)) for g in groups.values()
    )
    return [_of_changes(g[0][0], [ratio for _, ratio in g], figures) for g in ordered] + found


def _of_changes(finding: Finding, group: list[Ratio], figures: Figures) -> Account:
    first = group[0]
    is_speed = first.metric == figures.metric(first.row)
    cause = explanations.cause(first, figures)
    told = [_sentence(first, figures), cause[:1].upper() + cause[1:]]
    told += [_others(group, figures), _still_behind_serial_apply(group, figures)]
    gravity = Gravity.INSTRUCTIONS if first.metric.agreement else Gravity.COST
    return Account(
        " ".join(filter(None, told)),
        Gravity.SPEED if is_speed else gravity,
        worse=first.ratio < 1,
        fails=finding.fails,
        size=first.size,
        subject=_speed_of(first, figures) if is_speed else first.metric.title,
        cell=first.gate or next(iter(figures.samples(first.row, first.arm)), None),
        against=first.against,
        lines=[line(change, figures) for change in group],
        passed_by=first.passed_by,
        functions=[(name, new - old) for name, old, new in figures.functions(first)],
    )


def _speed_of(change: Ratio, figures: Figures) -> str:
    if len(figures.labels) > 2 or change.against.workers != change.arm.workers:
        return f"{change.arm.build}'s speed against {reference(change, figures)}"
    return f"the speed of {figures.facts[change.row.family].title}"


def reference(change: Ratio, figures: Figures) -> str:
    """What a change is measured against, as a reader would say it."""
    against = change.against
    if against.workers == change.arm.workers:
        return against.build
    whose = "its own" if against.build == change.arm.build else f"{against.build}'s"
    if figures.facts[change.row.family].parallel_apply:
        return f"{whose} serial apply"
    return f"{whose} run with {numbers.arm(against.workers)}"


def place(change: Ratio) -> str:
    return wording.place(change.row.title(), change.arm.workers)


def spread_of(change: Ratio, figures: Figures) -> str:
    """How sure its ratio is. A single run gives nothing."""
    shown, runs = line(change, figures), len(change.rounds)
    if not (ends := numbers.interval(*shown.ratios[1:], shown.digits)):
        return ""
    return f"{ends} in {runs} runs" if runs < FEWEST_FOR_AN_INTERVAL else f"90% interval {ends}"


def _sentence(change: Ratio, figures: Figures) -> str:
    facts, metric, build = figures.facts[change.row.family], change.metric, change.arm.build
    other, shown = reference(change, figures), line(change, figures)
    spread = spread_of(change, figures)
    sure = f" ({spread})" if spread else ""
    if metric.unit == "tables/s":
        amount = f"{numbers.ratio(1 / change.ratio)} as long as {other}{sure}"
        text = f"{build} takes {amount} for the table sync {place(change)}"
    elif metric.better == "higher" and metric.name == facts.main:
        lead = f"In {facts.title}, " if facts.title != "apply" else ""
        side = "faster" if change.ratio > 1 else "slower"
        amount = f"{numbers.ratio(change.ratio)} the speed{sure}"
        who, where = build, place(change)
        if change.against.workers != change.arm.workers:  # or the workers would seem the other's
            who, where = (
                f"{build} with {numbers.arm(change.arm.workers)}",
                wording.short(change.row.title()),
            )
        elif facts.parallel_apply and not change.arm.workers:
            who, other = f"{build}'s serial apply", f"{other}'s"
        text = f"{lead}{who} is {side} than {other} in {where}: {amount}"
    else:
        side = "higher" if change.factor > 1 else "lower"
        amount = f"{shown.after} against {shown.before} {wording.in_full(metric.unit)}"
        amount = numbers.change(change.factor) if metric.agreement else amount
        text = f"{build} has {side} {metric.title} than {other} in {place(change)}: {amount}"
    return f"{text}{allowed(change)}."


def allowed(change: Ratio) -> str:
    gate = change.gate
    if change.ratio > 1 or not gate or not change.passed_by:
        return ""
    if gate.accepted:
        return ", which is accepted"
    if gate.by_floor:
        return f", which is above the required {numbers.ratio(gate.threshold)}"
    if gate.kind == "cost" or change.metric.better == "lower":
        return f", within the limit of {wording.most_rise(gate)}"
    return f", within the tolerance of {100 * (1 - gate.threshold):.3g}%"


def _others(group: list[Ratio], figures: Figures) -> str:
    first, *rest = group
    if not rest:
        return ""
    factors = [1 / c.ratio if c.metric.unit == "tables/s" else c.factor for c in rest]
    span, count = numbers.span(factors, numbers.ratio), numbers.counted(len(rest), "more test")
    if first.metric != figures.metric(first.row) or first.metric.better != "higher":
        return f"It is also {'higher' if first.factor > 1 else 'lower'} in {count}, at {span}."
    side, other = "faster" if first.factor > 1 else "slower", reference(first, figures)
    size = (
        f"and takes {span} as long" if first.metric.unit == "tables/s" else f"at {span} the speed"
    )
    return f"{_who_else(rest, figures)} is also {side} than {other} in {count}, {size}."


def _who_else(changes: list[Ratio], figures: Figures) -> str:
    """The build, and how it ran if that tells these changes from those of another paragraph."""
    build = changes[0].arm.build
    if all(figures.facts[each.row.family].parallel_apply for each in changes):
        if all(each.arm.workers > each.against.workers for each in changes):
            return f"With workers, {build}"
        if not any(each.arm.workers for each in changes):
            return f"With serial apply, {build}"
    return build


def _still_behind_serial_apply(group: list[Ratio], figures: Figures) -> str:
    """A gain with workers would mislead where the workers remain a great loss."""
    gains = (c for c in group if c.ratio > 1 and c.arm.workers == c.against.workers > 0)
    drains = (c for c in gains if c.row.family == "drain" and c.metric == figures.metric(c.row))
    speedups = filter(None, (figures.speedup(c.row, c.arm) for c in drains))
    if not (losses := [each for each in speedups if each.ratio < _GREAT_LOSS]):
        return ""
    names = numbers.listed(sorted({wording.short(each.row.title()) for each in losses}))
    return (
        f"But in {names}, {group[0].arm.build} with workers still reaches only "
        f"{numbers.span([each.ratio for each in losses], numbers.ratio)} the speed of its own "
        "serial apply."
    )


def line(change: Ratio, figures: Figures) -> Line:
    row, metric, facts = change.row, change.metric, figures.facts[change.row.family]
    values = [figures.value(row, arm, metric) for arm in (change.against, change.arm)]
    derived = figures.is_derived(row, change.arm) and change.gate
    if values[0] and derived and figures.change(row, change.arm, metric) != change:
        values[1] = values[0] * change.factor  # another gate has given the arm its figure
    measure = f"{metric.title}, {metric.unit}"
    if metric.name == facts.main and facts.title not in measure:
        measure = f"{facts.title} {measure}"
    measure = wording.in_full(measure)
    less_is_better = metric.better == "lower"
    if metric.unit == "tables/s":
        measure, less_is_better = "table sync, seconds", True
        values = [value and figures.backlog(row) / value for value in values]
    if change.against.workers != change.arm.workers:
        measure += f", against {reference(change, figures)}"
    before, after = (
        numbers.figure(value, 5 if metric.agreement else 3)
        + ("*" if value and figures.was_cut(row, arm) else "")
        for value, arm in zip(values, (change.against, change.arm), strict=True)
    )
    ratio, ends = change.ratio, (change.low, change.high)
    if len(change.rounds) < 2 or not (change.low and change.high):
        ends = None, None
    elif less_is_better:
        ends = 1 / change.high, 1 / change.low
    ratios = (1 / ratio if less_is_better else ratio), *ends
    side = "better" if ratio > 1 else "worse"
    found = Line(
        measure,
        change.against.build,
        change.arm.build,
        row,
        change.arm.workers,
        before,
        after,
        digits=3 if metric.agreement else 2,
        verdict=wording.verdict(change.gate) if change.gate else "",
        side=side if change.is_real and not change.is_idle else "",
    )
    return found if "0" in (before, after) else replace(found, ratios=ratios)


def _of_a_verdict(finding: Finding, gate: Gate, figures: Figures) -> Account:
    """A gain that was asked for, or a failure that is no change of speed."""
    change, facts = figures.of_gate(gate), figures.record.facts(gate.family)
    cost = facts.metric(gate.metric) if gate.metric != facts.main else None
    return Account(
        _verdict(gate, change, figures),
        Gravity.COST if cost else Gravity.SPEED,
        worse=finding.side == Side.WORSE,
        fails=finding.fails,
        size=abs(math.log(gate.ratio / gate.threshold)) if gate.ratio and gate.threshold else 0,
        subject=cost.title if cost else "the speed that is required",
        cell=gate,
        against=gate.reference,
        lines=[line(change, figures)] if change else [],
    )


def _verdict(gate: Gate, change: Ratio | None, figures: Figures) -> str:
    where = wording.place(gate.workload, gate.workers)
    why = reasons.of_gate(gate).replace(" rounds", " runs")
    if gate.verdict == "inconclusive" and gate.kind != "gain":
        return f"{gate.build} is not shown to pass in {where}: {why}."
    if not change or gate.cause == Cause.NOT_ENGAGED:
        return f"{gate.build} fails in {where}: {why}."
    other = reference(change, figures)
    if gate.kind == "cost" or change.metric.agreement:
        more = f"{change.metric.title} is {numbers.change(change.factor)} against {other}"
        return f"{gate.build} fails in {where}: {more}, and {wording.bar(gate)}."
    if gate.kind != "gain":
        return (
            f"{gate.build} fails in {where}: it runs at {numbers.ratio(change.ratio)} of {other}, "
            f"where {numbers.ratio(gate.threshold)} is required ({why})."
        )
    outcome = {"pass": "reaches", "fail": "misses"}.get(gate.verdict, "may or may not reach")
    return (
        f"{gate.build} {outcome} the gain of {numbers.ratio(gate.threshold)} that was asked for "
        f"in {where}: it runs at {numbers.ratio(change.ratio)} of {other}."
    )
