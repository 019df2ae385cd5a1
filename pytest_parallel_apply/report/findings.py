"""The sentences that every report opens with: what changed, by how much, and why."""

from collections import defaultdict
from itertools import pairwise

from ..judging import answers, status
from ..judging.differences import Side
from ..record import RUNNING, Arm, Attribution, Calibration, unique
from . import breakage, caveats, differences, limits, numbers, reach, wording
from .change import Change
from .figures import Figures

_CELLS = 3  # in one sentence
_MOST_SENTENCES = 8
_MOST_OF_COSTS = 2  # sentences on costs that nobody asked about


def opening(figures: Figures) -> list[str]:
    """Changes come first, the largest first."""
    record = figures.record
    changes = [c for c in figures.changes if not c.gate or c.gate.kind != "gain"]
    real = [change for change in (*changes, *_against_previous(figures)) if change.is_real]
    costs = [c for c in figures.costs if c.is_real and (c.gate or c.metric.name != "log_messages")]
    # A cost that only goes along with a change of speed is that change's cause, and no news.
    moved = {(c.row, c.arm) for c in real}
    news = {_topic(c) for c in costs if (c.row, c.arm) not in moved}
    asked = [c for c in costs if c.gate or c.metric.agreement]
    others = [c for c in costs if not (c.gate or c.metric.agreement) and _topic(c) in news]
    told = _sentences(real, figures) + _sentences(asked, figures)
    told += _sentences(others, figures)[:_MOST_OF_COSTS]
    if len(told) > _MOST_SENTENCES:
        told[_MOST_SENTENCES - 1 :] = ["The tables have further, smaller changes."]
    worse = differences.sentences(record, Side.WORSE)[:_MOST_SENTENCES]
    told = breakage.sentences(record) + worse + told + _other_verdicts(figures)
    told += differences.sentences(record, Side.BETTER)[:_MOST_SENTENCES]
    told += differences.coverage(record)
    told += _unchanged(changes, figures, beside_costs=bool(asked or others))
    told += _crossovers(figures) + list(map(_calibration, record.calibrations)) + _oracle(figures)
    told = [*(told or ["Nothing was compared."]), *reach.sentences(record)]
    failed = record.breaks or status.exit_status(record) == status.FAILED  # then that is the news
    first, later = ([], reach.warnings(record)) if failed else (reach.warnings(record), [])
    first += limits.sustained(figures) if record.measure_only else []
    if record.measure_only and record.samples and told == ["Nothing was compared."]:
        told = [] if first else ["The figures are in the tables; nothing was gated."]
    return first + caveats.toothless(record) + told + later


def _against_previous(figures: Figures) -> list[Change]:
    """With three or more builds, what each has brought, even where it was gated otherwise."""
    earlier = {later: before for before, later in pairwise(figures.labels)}
    found = {}
    for change in figures.changes:
        before = Arm(earlier.get(change.arm.build, ""), change.arm.workers)
        if change.against.build not in (before.build, change.arm.build):
            found[change.row, change.arm] = figures.between(change.row, change.arm, before)
    return list(filter(None, found.values()))


def _topic(change: Change) -> tuple[object, ...]:
    """What the changes of one sentence share."""
    arm, against = change.arm, change.against
    serial = against.workers != arm.workers
    return change.row.family, change.metric, arm.build, against.build, serial, change.ratio > 1


def _sentences(changes: list[Change], figures: Figures) -> list[str]:
    groups: dict[tuple[object, ...], list[Change]] = defaultdict(list)
    for change in sorted(changes, key=lambda change: -change.size):
        groups[_topic(change)].append(change)
    told = []
    for group in groups.values():
        cause = _cause(group[0], figures)
        if cause and len(group) > 1:
            cause = f"in the first, {cause}"
        told.append(f"{_sentence(group, figures)} {cause[:1].upper()}{cause[1:]}".strip())
    return told


def reference(change: Change, figures: Figures) -> str:
    """What a change is measured against, as a reader would say it."""
    against = change.against
    if against.workers == change.arm.workers:
        return against.build
    whose = "its own" if against.build == change.arm.build else f"{against.build}'s"
    if figures.facts[change.row.family].parallel_apply:
        return f"{whose} serial apply"
    return f"{whose} run with {numbers.arm(against.workers)}"


def _sentence(group: list[Change], figures: Figures) -> str:
    first, shown = group[0], group[:_CELLS]
    facts, metric, build = figures.facts[first.row.family], first.metric, first.arm.build
    other = reference(first, figures)
    more = [numbers.counted(len(group) - len(shown), "more cell")] * (len(group) > len(shown))
    if metric.better == "higher" and metric.name == facts.main:
        rest = [f"{numbers.ratio(c.ratio)} in {c.title}" for c in shown[1:]]
        amount = numbers.ratio(first.ratio)
        verb = f"is {amount} as fast as" if first.ratio > 1 else f"runs at {amount} of"
        lead = "" if facts.title == "apply" else f"In {facts.title}, "
        more = [f"{'faster' if first.ratio > 1 else 'slower'} in {text}" for text in more]
        return (
            f"{lead}{build} {verb} {numbers.listed([f'{other} in {first.title}', *rest, *more])}."
        )
    parts = [f"{_amounts(c, figures)} in {c.title}" for c in shown[:2]]
    more = [numbers.counted(len(group) - 2, "more cell")] * (len(group) > 2)
    side = "higher" if first.factor > 1 else "lower"
    amounts = numbers.listed([*parts, *more])
    return f"{build} has {side} {metric.title} than {other}: {amounts}."


def _amounts(change: Change, figures: Figures) -> str:
    if change.metric.agreement:
        return numbers.change(change.factor)
    own, other = (figures.value(change.row, a, change.metric) for a in (change.arm, change.against))
    return f"{numbers.figure(own)} against {numbers.figure(other)} {change.metric.unit}"


def _cause(change: Change, figures: Figures) -> str:
    """Of the largest change in a sentence, where we know it."""
    if names := [
        name for name, old, new in figures.functions(change) if (new > old) == (change.ratio < 1)
    ]:
        return f"the largest changes are in {numbers.listed(names[:3])}."
    if change.metric != figures.metric(change.row):
        return ""
    if shortfall := next(
        (s.shortfall for s in figures.samples(change.row, change.arm) if s.shortfall), ""
    ):
        return f"{shortfall}."
    found = figures.attribution(change.row, change.arm)
    theirs = _sleep(figures.attribution(change.row, change.against))
    for name, share in _sleep(found).items():
        if change.ratio < 1 and share >= 0.2:
            return f"its {name} slept {share:.0%} of the time."
        if change.ratio > 1 and theirs.get(name, 0) >= share + 0.1:
            return f"its {name} slept {share:.0%} of the time, against {theirs[name]:.0%}."
    # The cost that grew by the most time explains a drain that was running all along.
    suspects = []
    for name, who in (("apply_cpu", "its apply"), ("decode_cpu", "its walsender")):
        metric = figures.facts[change.row.family].metric(name)
        values = [
            metric and figures.value(change.row, a, metric) for a in (change.arm, change.against)
        ]
        if isinstance(own := values[0], float) and isinstance(other := values[1], float) and other:
            along = (own / other - 1) / (1 / change.ratio - 1) if change.ratio != 1 else 0
            suspects += [(abs(own - other), who, own / other)] * (along > 0.4)
    if suspects:
        _, who, factor = max(suspects)
        return f"{who} takes {numbers.ratio(factor)} the CPU per transaction."
    leader = found.roles[0] if found and found.roles and change.ratio < 1 else None
    state = next(iter(leader.states), RUNNING) if leader else RUNNING
    if leader and state != RUNNING:
        return f"its {leader.name} spent {leader.states[state]:.0%} of the time in {state}."
    return ""


def _sleep(found: Attribution | None) -> dict[str, float]:
    """By role, the share of the time in a sleep that nothing could wake it from."""
    roles = found.roles if found else []
    return {r.name: sum(r.states.get(state, 0) for state in wording.SLEEPS) for r in roles}


def _other_verdicts(figures: Figures) -> list[str]:
    """Gains that were asked for, and failures that are no change of speed."""
    record, found = figures.record, []
    for gate in record.gates:
        change = figures.of_gate(gate)
        failed = gate.verdict == "fail" and not (change and change.is_real)
        failed &= gate.kind == "cost" or not record.facts(gate.family).screening
        if failed or (gate.kind == "gain" and change):
            found.append(
                f"{wording.verdict(gate).capitalize()}: {wording.statement(gate, record)}."
            )
    found += [
        f"Fail: parallel workers did not do the work in {sample.title} on {sample.build}."
        for sample in answers.failed_arms(record)
    ]
    return found[:3] + [f"The tables have {len(found) - 3} more."] * (len(found) > 3)


def _unchanged(changes: list[Change], figures: Figures, beside_costs: bool) -> list[str]:
    def name(change: Change) -> str:
        title = figures.facts[change.row.family].title
        return change.title if title == "apply" else f"{title} in {change.title}"

    moved = {name(change) for change in changes if change.is_real}
    unsure = unique(
        name(c) for c in changes if not c.is_quiet and not (c.gate and c.gate.verdict == "skipped")
    )
    left_out = moved | set(unsure)
    same = unique(name(change) for change in changes if name(change) not in left_out)
    unsure = [title for title in unsure if title not in moved]
    change = "change of speed" if beside_costs else "change"
    what = change if len(figures.labels) > 1 else "difference from serial apply"
    parts = []
    for words, cells in ((f"no {what} in", same), ("no clear result in", unsure)):
        if cells:
            few = len(cells) <= 3
            parts.append(
                f"{words} {numbers.listed(cells) if few else numbers.counted(len(cells), 'cell')}"
            )
    text = "; ".join(parts)
    return [f"{text[0].upper()}{text[1:]}."] if text else []


def _crossovers(figures: Figures) -> list[str]:
    groups: dict[tuple[str, str], list[int]] = defaultdict(list)
    for build in figures.labels:
        for workers in figures.workers(*figures.rows("drain")):
            if found := figures.crossover(build, workers):
                loses, wins = found
                where = f"overtakes serial between K={loses} and K={wins}"
                if not wins:
                    where = f"does not overtake serial up to K={loses}"
                elif not loses:
                    where = f"is ahead of serial from K={wins}, the smallest tried"
                groups[build, where].append(workers)
    return [
        f"{build} at {numbers.listed([*map(str, counts[:-1]), numbers.arm(counts[-1])])}: parallel "
        f"apply {where}."
        for (build, where), counts in groups.items()
    ]


def _oracle(figures: Figures) -> list[str]:
    runs, tests = figures.record.oracles, figures.record.tests
    broke = any(t.outcome == "error" and t.test.startswith("pa/test_oracle.py") for t in tests)
    if not runs or broke or any(run.verdict != "pass" for run in runs):
        return []
    scenarios = numbers.counted(len({run.scenario for run in runs}), "correctness check")
    return [f"Parallel apply kept the rows and the commit order in {scenarios}."]


def _calibration(found: Calibration) -> str:
    resolves = "no regression can be resolved; give it more time"
    if found.resolution:
        beyond = f"{found.resolution:.1%} beyond the tolerance"
        resolves = f"a regression {beyond} fails a lone gate 9 times in 10"
    return (
        f"{found.title}, {found.build} against itself: in {numbers.duration(found.seconds)} "
        f"({found.rounds} {found.method} rounds, standard deviation of the log ratio "
        f"{found.deviation:.3f}), {resolves}."
    )
