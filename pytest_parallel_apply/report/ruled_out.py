"""What a run has ruled out, down to what size, and what it has not."""

import math
from collections import defaultdict

from ..judging import differences, findings
from ..judging.figures import Figures
from ..judging.pairing import ENGAGED_SHARE
from ..judging.ratios import Ratio
from ..record import Calibration, Cause, FindingKind, Record, Side, unique
from ..record.findings import part_of_the_survey
from . import events, numbers, reasons, timed, wording

_MOST_DOUBTS = 3
_MOST_NAMED = 3
_PERHAPS, _UNCLEAR = "Perhaps worse, but unconfirmed:", "No clear result for"


def sentences(figures: Figures, for_outsiders: bool) -> list[str]:
    record = figures.record
    changes = [c for c in figures.changes if not (c.gate and c.gate.kind == "gain")]
    changes += [c for c in figures.costs if c.gate]
    idle = [change for change in changes if change.is_idle]
    rest = [c for c in changes if not (c.is_real or c.is_idle)]
    rest = [c for c in rest if not (c.gate and c.gate.verdict in ("skipped", "fail"))]
    # After a survey, a cell without a gate has had only a short look.
    glanced = [c for c in rest if not c.gate and figures.was_surveyed and len(c.rounds) < 3]
    rest = [c for c in rest if c not in glanced]
    excluded = _counted(record) + events.ruled_out(record)
    excluded += _timed([c for c in rest if c.is_quiet], figures)
    if glanced:
        excluded.append(
            f"clear change of speed in {numbers.counted(len(glanced), 'test')} of one or two runs"
        )
    clean = [*(f"No {text}." for text in excluded), *_oracle(record)]
    told = [" ".join(clean)] if clean else []
    nameless = for_outsiders and figures.was_surveyed  # a name would need its description
    told += _doubts([c for c in rest if not c.is_quiet], figures, nameless)
    told += _without_workers(idle, figures) + _without_a_chance(figures) + _uncounted(record)
    told += _left_out(record)
    return told + _crossovers(figures) + [*map(_calibration, record.calibrations)]


def _where(changes: list[Ratio], figures: Figures) -> str:
    titles = (figures.facts[c.row.family].title for c in changes)
    places = unique(
        timed.place(c) if title == "apply" else f"the {title} test {timed.place(c)}"
        for c, title in zip(changes, titles, strict=True)
    )
    few = len(places) <= _MOST_NAMED and not figures.was_surveyed
    return numbers.listed(places) if few else numbers.counted(len(places), "timed test")


def _timed(quiet: list[Ratio], figures: Figures) -> list[str]:
    groups: dict[tuple[str, str, bool], list[Ratio]] = defaultdict(list)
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


def _doubts(unsure: list[Ratio], figures: Figures, nameless: bool) -> list[str]:
    def one(change: Ratio) -> str:
        shown = timed.line(change, figures)
        ratio, *ends = shown.ratios
        interval = numbers.interval(ends[0], ends[1], shown.digits)
        size = f"{numbers.ratio(ratio or 1)}, {f'interval {interval}' if interval else 'run once'}"
        whose = f" on {change.arm.build}" if len(figures.labels) > 2 else ""
        what = shown.measure.partition(",")[0].replace("apply rate", "speed")
        return f"{what} in {'one test' if nameless else timed.place(change)}{whose} ({size})"

    worst: dict[object, Ratio] = {}
    for change in sorted(unsure, key=lambda change: change.low or change.ratio):
        worst.setdefault((change.row, change.arm, change.metric), change)
    groups: dict[str, list[str]] = {_PERHAPS: [], _UNCLEAR: []}
    for change in worst.values():
        leans = len(change.rounds) > 1 and (change.high or 1) < 1
        groups[_PERHAPS if leans else _UNCLEAR].append(one(change))
    most = 2 if figures.was_surveyed else _MOST_DOUBTS
    return [f"{lead} {numbers.listed(each, most)}." for lead, each in groups.items() if each]


def _counted(record: Record) -> list[str]:
    """A workload counts where an instrument that could have seen it looked at every build."""
    builds: dict[tuple[str, str], set[str]] = defaultdict(set)
    transactions: dict[str, int] = {}
    by_workers: set[str] = set()
    for s in record.samples:
        if record.facts(s.family).screening and not s.derived:
            part = part_of_the_survey(s.instrument)
            for metric in s.values.keys() & {"decode_leak", "apply_instructions", "apply_cpu"}:
                builds[f"{metric} {part}".strip(), s.workload].add(s.build)
            if s.worker_share >= ENGAGED_SHARE:
                by_workers.add(s.workload)
            if "apply_leak" in s.values and not s.workers:
                transactions[s.workload] = max(transactions.get(s.workload, 0), s.transactions)
    worse = [p for each in findings.of(record) for p in each.places if p.side == Side.WORSE]
    worse = [each for each in worse if each.confirmed or each.kind != FindingKind.CPU]

    def of(metric: str) -> set[str]:
        return {w for (m, w), own in builds.items() if m == metric and own >= {*record.labels}}

    def scope(every: set[str], kinds: tuple[FindingKind, ...]) -> tuple[str, set[str]]:
        clear = every - {each.workload for each in worse if each.kind in kinds}
        count = numbers.counted(len(clear), "workload")
        return count if clear == every else f"{len(clear):,} of {len(every):,} workloads", clear

    told, new = [], "new " if record.baseline else ""
    count, clear = scope(of("decode_leak"), (FindingKind.LEAK, FindingKind.MESSAGE))
    if clear:
        sizes = sorted(transactions[name] for name in clear & transactions.keys())
        span = " to ".join(unique(f"{size:,}" for size in sizes[:1] + sizes[-1:]))
        each = f", of {span} transactions each" if span else ""
        told.append(f"{new}leak or {new}warning in {count}{each}")
    if with_workers := clear & by_workers & of("decode_leak workers"):
        told.append(
            f"{new}leak, {new}warning or wrong row with parallel workers, which did the work in "
            f"{len(with_workers):,} of those"
        )
    count, clear = scope(of("apply_instructions"), (FindingKind.INSTRUCTIONS,))
    counts = (g for g in record.gates if g.metric.endswith("_instructions") and g.workload in clear)
    if record.baseline and (ratios := [gate.ratio for gate in counts if gate.ratio]):
        # A rise that is small in all is no finding, but is not ruled out either.
        rise = max(1, math.ceil(100 * (1 / min(ratios) - 1) - 1e-9))
        told.append(f"rise of over {rise}% in the CPU instructions of serial apply in {count}")
    parts = {"apply_cpu": "", "apply_cpu large": " with large transactions"}
    for metric, how in parts.items() if record.baseline else ():
        count, clear = scope(of(metric), (FindingKind.CPU,))
        if clear and (how or record.uncounted):
            factor = (differences.CPU_OF_LARGE if how else differences.CPU_AT_FIRST)[0]
            told.append(f"rise of over {factor - 1:.0%} in CPU time in {count}{how}")
    return told


def _left_out(record: Record) -> list[str]:
    """What was not counted or not timed at length, and on what ground."""
    told = [
        f"The instructions of {numbers.counted(len(change.untouched), 'workload')} were not "
        f"counted on {label}, because they run none of its changed code."
        for label, change in record.changes.items()
        if change.untouched
    ]
    told += [
        f"The walsender runs no changed code in {numbers.counted(len(names), 'workload')}, so "
        "only apply was counted there."
        for names in (change.untouched_walsender for change in record.changes.values())
        if names
    ]
    if reused := {(s.build, s.workload) for s in record.samples if s.reused}:
        count = numbers.counted(len(reused), "workload")
        told.append(f"The counts of {min(reused)[0]} in {count} are from an earlier run.")
    return told


def _uncounted(record: Record) -> list[str]:
    if not record.uncounted:
        return []
    timed_too = any(not record.facts(gate.family).screening for gate in record.gates)
    so = "so speed rests on CPU time and on timing" if timed_too else "so speed was not compared"
    cause = record.uncounted.partition("\n")[0].rstrip(":")
    consequence = f", {so}" if record.baseline else ""
    return [f"Instructions were not counted{consequence}: {cause}."]


def _without_workers(idle: list[Ratio], figures: Figures) -> list[str]:
    groups: dict[str, list[Ratio]] = defaultdict(list)
    for change in idle:
        remarks = (s.remark for s in figures.samples(change.row, change.arm) if s.remark)
        why = "suspended parallel apply" if any(remarks) else "left the parallel workers idle"
        groups[why].append(change)
    return [
        f"Not compared: {_where(changes, figures)}, where "
        f"{numbers.listed(unique(c.arm.build for c in changes))} {why}."
        for why, changes in groups.items()
    ] + [
        f"Not compared: {wording.place(gate.workload, gate.workers)}, where {reasons.unlike(gate)}."
        for gate in figures.record.gates
        if gate.cause == Cause.UNLIKE_ROUNDS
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
    runs = record.oracles
    doubted = {each.test for each in record.failures}
    doubted |= {each.test for each in record.tests if each.outcome == "error"}
    doubted |= {run.test for run in runs if run.verdict != "pass"}
    if not (passed := {run.scenario for run in runs if run.test not in doubted}):
        return []
    scenarios = numbers.counted(len(passed), "correctness check")
    other = "the other " if any(run.test in doubted for run in runs) else ""
    return [f"In {other}{scenarios}, parallel apply left the right rows, in commit order."]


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
