"""What a run has left open: doubts, and what it did not compare or count."""

from collections import defaultdict

from ..judging.figures import Figures
from ..judging.pairing import engaged
from ..judging.ratios import Ratio
from ..record import Cause, Record
from ..record.model import SUSPENDED
from . import numbers, ruled_out, timed, wording

_MOST_DOUBTS = 3
_MOST_NAMED = 4
_PERHAPS, _UNCLEAR = "Perhaps worse, but unconfirmed:", "No clear result for"


def sentences(figures: Figures) -> list[str]:
    record, unchanged = figures.record, ruled_out.unchanged(figures)
    told = _doubts(unchanged.unsure, figures) + _without_workers(unchanged.idle, figures)
    told += _surveyed_without_workers(record)
    return told + _without_a_chance(figures) + _uncounted(record) + _left_out(record)


def _doubts(unsure: list[Ratio], figures: Figures) -> list[str]:
    def one(change: Ratio) -> str:
        shown = timed.line(change, figures)
        spread = timed.spread_of(change, figures) or "run once"
        size = f"{numbers.ratio(shown.ratios[0] or 1)}, {spread}"
        whose = f" on {change.arm.build}" if len(figures.labels) > 2 else ""
        what = shown.measure.partition(",")[0].replace("apply rate", "speed")
        if change.metric.unit == "tables/s":
            what = "the time of table sync"
        return f"{what} in {timed.place(change)}{whose} ({size})"

    worst: dict[object, Ratio] = {}
    for change in sorted(unsure, key=lambda change: change.low or change.ratio):
        worst.setdefault((change.row, change.arm, change.metric), change)
    groups: dict[str, list[str]] = {_PERHAPS: [], _UNCLEAR: []}
    for change in worst.values():
        leans = len(change.rounds) > 1 and (change.high or 1) < 1
        is_told_below = change.gate and change.gate.cause == Cause.UNLIKE_ROUNDS
        if leans or not is_told_below:
            groups[_PERHAPS if leans else _UNCLEAR].append(one(change))
    most = 2 if figures.was_surveyed else _MOST_DOUBTS
    return [f"{lead} {numbers.listed(each, most)}." for lead, each in groups.items() if each]


def _without_workers(idle: list[Ratio], figures: Figures) -> list[str]:
    """Cells whose speed says nothing of the workers, since a build gave up on them."""
    suspended = [c for c in idle if any(s.remark for s in figures.samples(c.row, c.arm))]
    unused = [change for change in idle if change not in suspended]
    gates = [gate for gate in figures.record.gates if gate.cause == Cause.UNLIKE_ROUNDS]
    told = []
    if suspended or gates:
        builds = [c.arm.build for c in suspended] + [gate.build for gate in gates if gate.gave_up]
        builds += [gate.against_build for gate in gates if gate.reference_gave_up]
        cells = [(c.row.title(), c.arm.workers) for c in suspended]
        cells += [(gate.workload, gate.workers) for gate in gates]
        told.append(
            f"{_who(builds, figures)} fell back to serial apply in some or all runs of "
            f"{_listed(cells)}. Those runs say nothing about parallel apply."
        )
        names = {c.row.workload for c in suspended} | {gate.workload for gate in gates}
        samples = (s for s in figures.record.samples if s.workers and s.workload in names)
        remarks = (s.remark for s in samples if s.remark)
        if remark := next(remarks, ""):
            told[-1] += f' The log says "{remark}".'
    if unused:
        builds = [c.arm.build for c in unused]
        cells = [(c.row.title(), c.arm.workers) for c in unused]
        told.append(
            f"Parallel apply is not compared in {_listed(cells)}, because {_who(builds, figures)} "
            "left the workers idle."
        )
    return told


def _surveyed_without_workers(record: Record) -> list[str]:
    """A leader that has suspended parallel apply takes the later workloads of its stream alone."""
    every = ruled_out.checked_for_leaks(record)
    with_workers = every & ruled_out.checked_for_leaks(record, "workers")
    rest = every - with_workers
    failed = rest & {f.workload for f in record.failures if f.instrument == "workers"}
    told = []
    for build in record.labels[1:] or record.labels:
        own = [s for s in record.samples if (s.build, s.instrument) == (build, "workers")]
        idle = with_workers - {s.workload for s in own if engaged(s) and not s.derived}
        if idle and any(SUSPENDED in message.text for s in own for message in s.messages):
            alone = f"{build}'s leader applied almost everything itself"
            reasons = [
                (idle, f"{alone}, at times after suspending parallel apply"),
                (failed, "the run with workers failed"),
                (rest - failed, "workers were not tried"),
            ]
            why = "; ".join(f"in {len(some):,} of them, {text}" for some, text in reasons if some)
            told.append(
                f"For {len(idle | rest):,} of the {numbers.counted(len(every), 'workload')}, the "
                f"leak check covers only serial apply: {why}."
            )
    return told


def _listed(cells: list[tuple[str, int]]) -> str:
    """Each workload once, with its numbers of workers."""
    workers: dict[str, list[str]] = defaultdict(list)
    for workload, count in sorted({*cells}):
        workers[wording.short(workload)].append(str(count))
    named = [
        f"{name} ({numbers.listed(counts)} {'worker' if counts == ['1'] else 'workers'})"
        for name, counts in workers.items()
    ]
    return numbers.listed(named, _MOST_NAMED)


def _who(builds: list[str], figures: Figures) -> str:
    return numbers.listed([label for label in figures.labels if label in builds])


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


def _uncounted(record: Record) -> list[str]:
    if not record.uncounted:
        return []
    timed_too = any(not record.facts(gate.family).screening for gate in record.gates)
    so = "so speed rests on CPU time and on timing" if timed_too else "so speed was not compared"
    cause = record.uncounted.partition("\n")[0].rstrip(":")
    consequence = f", {so}" if record.baseline else ""
    return [f"Instructions were not counted{consequence}: {cause}."]


def _untouched(label: str, workloads: int, record: Record) -> str:
    some_are_counted = any(
        gate.metric == "apply_instructions" and gate.build == label for gate in record.gates
    )
    where = f" in {numbers.counted(workloads, 'workload')}" if some_are_counted else ""
    return (
        f"Apply's CPU instructions were not compared{where}. They can be counted only in serial "
        f"apply, which{' there' if where else ''} ran none of the code that differs between "
        f"{record.reference(label)} and {label}."
    )


def _left_out(record: Record) -> list[str]:
    """What was not counted or not timed at length, and on what ground."""
    told = [
        _untouched(label, len(change.untouched), record)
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
