"""The findings of timed runs: changes of speed and of costs."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise

from ..judging import answers
from ..judging.status import fails
from ..record import Arm, Gate, unique
from . import numbers, reasons, suspects, wording
from .change import Change
from .figures import Figures
from .finding import Finding, Gravity, Line

_REPEATS_ANOTHER = ("log_messages", "commit_latency")  # a message; the rate of commits


def findings(figures: Figures) -> list[Finding]:
    changes = [c for c in figures.changes if not c.gate or c.gate.kind != "gain"]
    real = [c for c in (*changes, *_against_previous(figures)) if c.is_real and not c.is_idle]
    costs = [
        c for c in figures.costs if c.is_real and (c.gate or c.metric.name not in _REPEATS_ANOTHER)
    ]
    real, costs = ([c for c in each if not c.fails_otherwise] for each in (real, costs))
    # A cost that only goes along with a change of speed is that change's cause, and no news.
    moved = {(c.row, c.arm) for c in real}
    news = {_topic(c) for c in costs if (c.row, c.arm) not in moved}
    costs = [c for c in costs if c.gate or c.metric.agreement or _topic(c) in news]
    return [
        *(_finding(group, figures) for group in _grouped([*real, *costs])),
        *_other_verdicts(figures, [*real, *costs]),
    ]


def _against_previous(figures: Figures) -> list[Change]:
    """With three or more builds, what each has brought, even where it was gated otherwise."""
    earlier = {later: before for before, later in pairwise(figures.labels)}
    found = {}
    for change in figures.changes:
        before = Arm(earlier.get(change.arm.build, ""), change.arm.workers)
        if change.against.build not in (before.build, change.arm.build) and not change.is_idle:
            found[change.row, change.arm] = figures.between(change.row, change.arm, before)
    return list(filter(None, found.values()))


def _topic(change: Change) -> tuple[object, ...]:
    """What the changes of one finding share."""
    arm, against = change.arm, change.against
    serial = against.workers != arm.workers
    return change.row.family, change.metric, arm.build, against.build, serial, change.ratio > 1


def _has_failed(change: Change) -> bool:
    return bool(change.gate and change.gate.verdict == "fail")


def _grouped(changes: Iterable[Change]) -> list[list[Change]]:
    groups: dict[tuple[object, ...], list[Change]] = defaultdict(list)
    for change in sorted(changes, key=lambda c: (not _has_failed(c), -c.size)):
        groups[_topic(change)].append(change)
    return list(groups.values())


def _finding(group: list[Change], figures: Figures) -> Finding:
    first = group[0]
    is_speed = first.metric == figures.metric(first.row)
    cause = suspects.cause(first, figures)
    told = [_sentence(first, figures), cause[:1].upper() + cause[1:], _others(group, is_speed)]
    gravity = Gravity.INSTRUCTIONS if first.metric.agreement else Gravity.COST
    return Finding(
        " ".join(filter(None, told)),
        Gravity.SPEED if is_speed else gravity,
        worse=first.ratio < 1,
        fails=_has_failed(first),
        size=first.size,
        subject=_speed_of(first, figures) if is_speed else first.metric.title,
        cell=first.gate or next(iter(figures.samples(first.row, first.arm)), None),
        against=first.against,
        lines=[line(change, figures) for change in group],
        passed_by=first.passed_by,
        functions=[(name, new - old) for name, old, new in figures.functions(first)],
    )


def _speed_of(change: Change, figures: Figures) -> str:
    if len(figures.labels) > 2 or change.against.workers != change.arm.workers:
        return f"{change.arm.build}'s speed against {reference(change, figures)}"
    return f"the speed of {figures.facts[change.row.family].title}"


def reference(change: Change, figures: Figures) -> str:
    """What a change is measured against, as a reader would say it."""
    against = change.against
    if against.workers == change.arm.workers:
        return against.build
    whose = "its own" if against.build == change.arm.build else f"{against.build}'s"
    if figures.facts[change.row.family].parallel_apply:
        return f"{whose} serial apply"
    return f"{whose} run with {numbers.arm(against.workers)}"


def place(change: Change) -> str:
    return wording.place(change.row.title(), change.arm.workers)


def _sentence(change: Change, figures: Figures) -> str:
    facts, metric, build = figures.facts[change.row.family], change.metric, change.arm.build
    other, shown = reference(change, figures), line(change, figures)
    interval = numbers.interval(*shown.ratios[1:], shown.digits)
    sure = f" (interval {interval})" * bool(interval)
    if metric.unit == "tables/s":
        amount = f"{numbers.ratio(1 / change.ratio)} as long as {other}{sure}"
        text = f"{build} takes {amount} for the table sync {place(change)}"
    elif metric.better == "higher" and metric.name == facts.main:
        lead = f"In {facts.title}, " * (facts.title != "apply")
        side = "faster" if change.ratio > 1 else "slower"
        amount = f"{numbers.ratio(change.ratio)} the speed{sure}"
        text = f"{lead}{build} is {side} than {other} in {place(change)}: {amount}"
    else:
        side = "higher" if change.factor > 1 else "lower"
        amount = f"{shown.after} against {shown.before} {metric.unit}"
        amount = numbers.change(change.factor) if metric.agreement else amount
        text = f"{build} has {side} {metric.title} than {other} in {place(change)}: {amount}"
    return f"{text}{allowed(change)}."


def allowed(change: Change) -> str:
    gate = change.gate
    if change.ratio > 1 or not gate or not change.passed_by:
        return ""
    if gate.by_floor:
        return f", which is above the required {numbers.ratio(gate.threshold)}"
    if gate.kind == "cost":
        return f", within the limit of +{100 * (1 / gate.threshold - 1):.3g}%"
    return f", within the tolerance of {100 * (1 - gate.threshold):.3g}%"


def _others(group: list[Change], is_speed: bool) -> str:
    first, *rest = group
    if not rest:
        return ""
    factors = sorted(1 / c.ratio if c.metric.unit == "tables/s" else c.factor for c in rest)
    span = " to ".join(unique(map(numbers.ratio, (factors[0], factors[-1]))))
    speed = is_speed and first.metric.better == "higher"
    side = ("lower", "higher", "slower", "faster")[2 * speed + (first.factor > 1)]
    return f"It is {side} in {numbers.counted(len(rest), 'more test')}, at {span}."


def line(change: Change, figures: Figures) -> Line:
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
        + "*" * bool(value and figures.was_cut(row, arm))
        for value, arm in zip(values, (change.against, change.arm), strict=True)
    )
    ratio, ends = change.ratio, (change.low, change.high)
    if len(change.rounds) < 2 or not (change.low and change.high):
        ends = None, None
    elif less_is_better:
        ends = 1 / change.high, 1 / change.low
    ratios = (1 / ratio if less_is_better else ratio), *ends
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
        side=("better" if ratio > 1 else "worse") * (change.is_real and not change.is_idle),
    )
    return found if "0" in (before, after) else replace(found, ratios=ratios)


def _other_verdicts(figures: Figures, told: list[Change]) -> list[Finding]:
    """Gains that were asked for, and failures that are no change of speed."""
    record, spoken_for = figures.record, {id(change.gate) for change in told}
    found = []
    for gate in record.gates:
        change = figures.of_gate(gate)
        failed, metric = gate.verdict == "fail", record.facts(gate.family).metric(gate.metric)
        is_cost = metric and metric.name != record.facts(gate.family).main
        if id(gate) not in spoken_for and (failed or (gate.kind == "gain" and change)):
            found.append(
                Finding(
                    _verdict(gate, change, figures),
                    Gravity.COST if is_cost else Gravity.SPEED,
                    worse=gate.verdict != "pass",
                    fails=fails(gate, record.strict),
                    size=abs(math.log(gate.ratio / gate.threshold))
                    if gate.ratio and gate.threshold
                    else 0,
                    subject=metric.title if metric and is_cost else "the speed that is required",
                    cell=gate,
                    against=gate.reference,
                    lines=[line(change, figures)] if change else [],
                )
            )
    for sample in answers.failed_arms(record):
        where = wording.place(sample.workload, sample.workers)
        text = f"On {sample.build}, {reasons.NOT_ENGAGED} in {where}."
        found.append(Finding(text, Gravity.SPEED, fails=True, subject="idle workers", cell=sample))
    return found


def _verdict(gate: Gate, change: Change | None, figures: Figures) -> str:
    where = wording.place(gate.workload, gate.workers)
    why = reasons.of_gate(gate).replace(" rounds", " runs")
    if not change:
        return f"{gate.build} fails in {where}: {why}."
    other = reference(change, figures)
    if gate.kind == "cost":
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
