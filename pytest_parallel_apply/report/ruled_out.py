"""What a run has ruled out, down to what size, and what it has not."""

import math
from collections import defaultdict

from ..judging import differences
from ..judging.differences import Side, Symptom
from ..record import Calibration, Record, unique
from . import numbers, timed, wording
from .change import Change
from .figures import Figures

_MOST_DOUBTS = 3
_MOST_NAMED = 3


def sentences(figures: Figures, for_outsiders: bool) -> list[str]:
    record = figures.record
    changes = [c for c in figures.changes if not (c.gate and c.gate.kind == "gain")]
    changes += [c for c in figures.costs if c.gate]
    idle = [change for change in changes if change.is_idle]
    rest = [c for c in changes if not (c.is_real or c.is_idle)]
    rest = [c for c in rest if not (c.gate and c.gate.verdict in ("skipped", "fail"))]
    excluded = _counted(record) + _timed([c for c in rest if c.is_quiet], figures)
    told = [" ".join(f"No {text}." for text in excluded)] * bool(excluded)
    nameless = for_outsiders and figures.was_surveyed  # a name would need its description
    told += _doubts([c for c in rest if not c.is_quiet], figures, nameless)
    told += _without_workers(idle, figures) + _without_a_chance(figures) + _uncounted(record)
    return told + _crossovers(figures) + [*map(_calibration, record.calibrations)] + _oracle(record)


def _where(changes: list[Change], figures: Figures) -> str:
    titles = (figures.facts[c.row.family].title for c in changes)
    places = unique(
        timed.place(c) if title == "apply" else f"the {title} test {timed.place(c)}"
        for c, title in zip(changes, titles, strict=True)
    )
    few = len(places) <= _MOST_NAMED and not figures.was_surveyed
    return numbers.listed(places) if few else numbers.counted(len(places), "timed test")


def _timed(quiet: list[Change], figures: Figures) -> list[str]:
    groups: dict[tuple[str, str, bool], list[Change]] = defaultdict(list)
    for c in quiet:
        is_speed = c.metric == figures.metric(c.row) and c.metric.better == "higher"
        plain = c.against.workers == c.arm.workers and len(figures.labels) == 2
        whose = "" if plain else f" for {c.arm.build} against {timed.reference(c, figures)}"
        groups["" if is_speed else c.metric.title, whose, c.is_tied].append(c)
    found = []
    for (cost, whose, tied), changes in groups.items():
        low, metric = min(c.low or c.ratio for c in changes), changes[0].metric
        size = f"{max(1, math.ceil(100 * (1 / low - 1 if cost else 1 - low) - 1e-9))}%"
        size = f"{metric.noise:g} {metric.unit}" if tied else size
        side = "rise" if metric.better == "lower" else "fall"
        what = f"{side} of over {size} in {cost}" if cost else f"slowdown of over {size}"
        found.append(f"{what}{whose} in {_where(changes, figures)}")
    return found


def _doubts(unsure: list[Change], figures: Figures, nameless: bool) -> list[str]:
    def one(change: Change) -> str:
        shown = timed.line(change, figures)
        ratio, *ends = shown.ratios
        interval = numbers.interval(ends[0], ends[1], shown.digits)
        size = f"{numbers.ratio(ratio or 1)}, {f'interval {interval}' if interval else 'run once'}"
        whose = f" on {change.arm.build}" * (len(figures.labels) > 2)
        what = shown.measure.partition(",")[0].replace("apply rate", "speed")
        return f"{what} in {'one test' if nameless else timed.place(change)}{whose} ({size})"

    worst: dict[object, Change] = {}
    for change in sorted(unsure, key=lambda change: change.low or change.ratio):
        worst.setdefault((change.row, change.arm, change.metric), change)
    groups: dict[str, list[str]] = {
        "Perhaps worse, but unconfirmed:": [],
        "No clear result for": [],
    }
    for change in worst.values():
        leans = len(change.rounds) > 1 and (change.high or 1) < 1
        groups[[*groups][not leans]].append(one(change))
    most = 2 if figures.was_surveyed else _MOST_DOUBTS
    return [f"{lead} {numbers.listed(each, most)}." for lead, each in groups.items() if each]


def _counted(record: Record) -> list[str]:
    """A workload counts where every build was measured, and not even a first pass showed it."""
    builds: dict[tuple[str, str], set[str]] = defaultdict(set)
    for s in record.samples:
        if record.facts(s.family).screening and s.derived != "smaller":
            for metric in s.values.keys() & {"decode_leak", "apply_instructions"}:
                builds[metric, s.workload].add(s.build)
    worse = [d for d in differences.of_record(record) if d.side == Side.WORSE]
    # A rise that is small in all is no finding, but is not ruled out either.
    counts = (g for g in record.gates if g.metric.endswith("_instructions") and g.ratio)
    risen = {g.workload for g in counts if (g.ratio or 1) < 1 / 1.01}
    new = "new " * bool(record.baseline)
    claims: dict[str, list[str]] = defaultdict(list)
    for metric, symptom, what in (
        ("decode_leak", Symptom.LEAK, f"{new}memory leak"),
        ("decode_leak", Symptom.MESSAGE, f"{new}warning"),
        ("apply_instructions", Symptom.INSTRUCTIONS, "rise of 1% in CPU instructions"),
    ):
        every = {w for (m, w), b in builds.items() if m == metric and b >= {*record.labels}}
        clear = every - {d.cell.workload for d in worse if d.symptom == symptom}
        clear -= risen if symptom == Symptom.INSTRUCTIONS else set()
        if clear and (record.baseline or symptom != Symptom.INSTRUCTIONS):
            count = numbers.counted(len(every), "workload")
            claims[count if clear == every else f"{len(clear)} of the {count}"].append(what)
    size = " (8-400 bytes a transaction would show)"
    return [
        f"{numbers.listed(whats).replace(' and ', ' or ')} in {count}{size * ('leak' in whats[0])}"
        for count, whats in claims.items()
    ]


def _uncounted(record: Record) -> list[str]:
    if not record.uncounted:
        return []
    timed_too = any(not record.facts(gate.family).screening for gate in record.gates)
    so = "so speed rests on timing alone" if timed_too else "so speed was not compared"
    cause = record.uncounted.partition("\n")[0].rstrip(":")
    return [f"Instructions were not counted{f', {so}' * bool(record.baseline)}: {cause}."]


def _without_workers(idle: list[Change], figures: Figures) -> list[str]:
    groups: dict[str, list[Change]] = defaultdict(list)
    for change in idle:
        remarks = (s.remark for s in figures.samples(change.row, change.arm) if s.remark)
        why = "suspended parallel apply" if any(remarks) else "left the parallel workers idle"
        groups[why].append(change)
    return [
        f"Not counted: {_where(changes, figures)}, where "
        f"{numbers.listed(unique(c.arm.build for c in changes))} {why}."
        for why, changes in groups.items()
    ]


def _without_a_chance(figures: Figures) -> list[str]:
    """Settings in which the builds differ, and which only matter to large transactions."""
    record = figures.record
    values = [s.values for s in record.samples if "stream_bytes" in s.values]
    if not values or any(v["stream_bytes"] or v.get("spill_bytes") for v in values):
        return []
    chosen = [b.subscription | b.publisher_settings for b in record.builds if b.subscription]
    return [
        f"The builds differ in {name}, which had no chance to matter: no transaction was large "
        "enough to be streamed or spilled."
        for name in ("streaming", "logical_decoding_work_mem")
        if len({each.get(name) for each in chosen}) > 1
        if name != "streaming" or len({b.version for b in record.builds}) == 1
    ]


def _crossovers(figures: Figures) -> list[str]:
    groups: dict[tuple[str, str], list[int]] = defaultdict(list)
    for build in figures.labels if len(figures.labels) < 3 and not figures.was_surveyed else []:
        for workers in figures.workers(*figures.rows("drain")):
            if found := figures.crossover(build, workers):
                loses, wins = found
                where = f"overtakes serial between K={loses} and K={wins} rows a transaction"
                if not wins:
                    where = f"does not overtake serial up to K={loses} rows a transaction"
                elif not loses:
                    where = f"is ahead of serial from K={wins} rows a transaction, the least tried"
                groups[build, where].append(workers)
    return [
        f"{build} at {numbers.listed([*map(str, counts[:-1]), numbers.arm(counts[-1])])}: parallel "
        f"apply {where}."
        for (build, where), counts in groups.items()
    ]


def _oracle(record: Record) -> list[str]:
    runs, tests = record.oracles, record.tests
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
        f"{wording.place(found.workload, found.workers)}, {found.build} against itself: in "
        f"{numbers.duration(found.seconds)} ({found.rounds} {found.method} rounds, standard "
        f"deviation of the log ratio {found.deviation:.3f}), {resolves}."
    )
