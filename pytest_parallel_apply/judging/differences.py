"""How builds differ in what is counted and logged. Leaks, messages and memory can fail a run."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import median
from typing import Any

from ..record import HANDLES, MALLOC, Finding, FindingKind, Record, Sample, Side
from ..record.findings import part_of_the_survey
from . import events, known, messages

_ROLES = ("apply", "decode")
_LEAKS = ("apply_leak", "decode_leak", "sync_leak", "launcher_leak")
_SMALLEST_CHANGE = 1.01  # of instructions
_FEWEST_INSTRUCTIONS = (0, 30_000)  # in a step; fewer can come from the work of one odd page
_SMALLEST_TRADE = 1.1  # of system calls and bytes
_MEMORY_FACTOR, _MEMORY_MB = 2, 16
_SAME_LEAK = 0.1  # within this share, a leak in another context is one that has moved
_LEAK_BYTES = 8  # that a build must add to a leak that both have
# Of that leak. It is rough if it is known only in whole pages, or in whole files.
_LEAK_SHARE, _ROUGH_SHARE = 0.02, 0.25
_HEAP_BYTES = 512 << 10  # in one run; without a leak, heaps have grown by up to 145 kB
UNFREED_MORE = 0.25  # blocks from malloc for each transaction
_SLEEP_FACTOR = 2
# The least that counts: for each transaction, and in all of a sample's.
_TRADES = {
    "apply_syscalls": (0.25, 20),
    "decode_syscalls": (0.25, 20),
    "wal_bytes": (16, 16384),
    "publisher_wal_bytes": (16, 16384),
    "sent_bytes": (16, 16384),
    "spill_bytes": (16, 16384),
    "stream_bytes": (16, 16384),
}
_SLEEP_MS, _RARE_SLEEP_MS = (0.05, 15), (0, 60)
# A factor of CPU time, and the fewest microseconds in all.
CPU_OF_LARGE, CPU_AT_FIRST, _CPU_ALONE = (1.5, 15_000), (1.3, 1000), (1.2, 10_000)
_GOOD_NEWS_IN_CPU = 2  # times; less is not worth the time that confirming it takes
_FUNCTION_FACTOR, _FUNCTION_SHARE = 2, 0.001  # of its own instructions, and of all
_LEADING_FUNCTIONS = 8
_FAULTS = (FindingKind.STALL, FindingKind.MESSAGE, FindingKind.LEAK, FindingKind.MEMORY)
POINTERS = (FindingKind.CPU, FindingKind.SLEEP, FindingKind.TRADE)  # only timing can fail these
KINDS = (*_FAULTS, FindingKind.INSTRUCTIONS, FindingKind.FUNCTION, *POINTERS)

_Both = tuple[Sequence[Sample], Sequence[Sample]]  # of a build, and of its reference


def is_fault(difference: Finding) -> bool:
    """Whether it fails a run by itself. Instructions have gates, and a tolerance."""
    return difference.kind in _FAULTS and difference.side == Side.WORSE and not difference.accepted


def of_record(record: Record) -> list[Finding]:
    """Every difference in every workload, confirmed or not. The largest comes first."""
    cells: dict[tuple[str, ...], dict[str, list[Sample]]] = defaultdict(lambda: defaultdict(list))
    for s in record.samples:
        part = part_of_the_survey(s.instrument)
        cells[s.test, s.family, part, s.workload, s.variant][s.build].append(s)
    found = [*messages.differences(record), *events.differences(record)]
    subscriptions = {build.label: build.subscriptions for build in record.builds}
    limited = {(g.test, g.build, g.metric) for g in record.gates if g.kind == "cost" and g.rounds}
    for (test, family, part, *place), builds in cells.items():
        for build, own in builds.items():
            against = record.reference(build) or ""
            if against not in builds and record.baseline:
                continue
            both = own, builds.get(against, [])
            each = [d for d in _memory(both) if (test, build, d.metric) not in limited]
            if subscriptions.get(build) != subscriptions.get(against):
                each = []  # every subscription has processes of its own
            if part == "workers":
                serial = cells.get((test, family, "", *place), {})
                each += _leaks_with_workers(both, (serial.get(build, []), serial.get(against, [])))
            else:
                each += _leaks(both)
            if record.facts(family).screening:
                each += _counts(both, part)
                # Each sleep and each wake-up takes CPU time too, which would be told twice.
                if not any(difference.kind == FindingKind.SLEEP for difference in each):
                    each += _cpu_times(both, part, counted=not record.uncounted)
            for difference in each:
                difference.against = against
            found += each
    known.accept(filter(is_fault, found), record)
    passed = (gate for gate in record.gates if gate.accepted and gate.verdict == "pass")
    entries = {(gate.test, gate.title, gate.build, gate.metric): gate.accepted for gate in passed}
    for difference in found:
        key = difference.test, difference.title, difference.build, difference.metric
        if difference.kind == FindingKind.INSTRUCTIONS and (entry := entries.get(key)):
            difference.accepted, difference.confirmed = entry, True
    return sorted(found, key=lambda difference: -difference.size)


def surest(both: _Both, metric: str) -> _Both:
    """The samples that decide `metric`, from the last run that both builds got through.

    One of the workload alone comes before any of the first pass.
    """
    own, theirs = ([s for s in each if metric in s.values and not s.repeated] for each in both)
    for stage in sorted({(not s.unconfirmed, s.run) for s in own}, reverse=True):
        new, old = (
            [s for s in each if (not s.unconfirmed, s.run) == stage] for each in (own, theirs)
        )
        if old or not both[1]:
            return new, old
    return [], []


def _difference(kind: FindingKind, side: Side, sample: Sample, **figures: Any) -> Finding:
    return Finding(
        **sample.where,
        kind=kind,
        side=side,
        against_workers=sample.workers,
        confirmed=not sample.unconfirmed or side == Side.SHARED,  # which fails nothing
        derived=sample.derived,
        instrument=sample.instrument,
        **figures,
    )


def _leaks(both: _Both) -> Iterator[Finding]:
    for metric in _LEAKS:
        own, theirs = surest(both, metric)
        before = {k: v for s in theirs for k, v in s.leaks.get(metric, {}).items()}
        for sample in own:
            for name, old, new in _matched(before, sample.leaks.get(metric, {})):
                side = _side_of_a_leak(name, old, new)
                leaker = theirs[0] if side == Side.BETTER else sample
                if (
                    name == MALLOC
                    and side != Side.SHARED
                    and _may_be_the_heap(metric, leaker, both)
                ):
                    continue
                figures = {"metric": metric, "before": old, "after": new, "name": name}
                in_workers = metric == "apply_leak" and name in leaker.leaks_in_workers
                yield _difference(FindingKind.LEAK, side, sample, in_workers=in_workers, **figures)


def _may_be_the_heap(metric: str, leaker: Sample, both: _Both) -> bool:
    """A heap grows for a while as it fragments, so a small growth needs the counts to agree.

    A first reading is kept in any case, since it only has the workload run again.
    """
    if leaker.unconfirmed or leaker.leaks[metric][MALLOC] * leaker.transactions >= _HEAP_BYTES:
        return False
    unfreed = metric.replace("_leak", "_unfreed")
    new, old = (max((s.values.get(unfreed, 0) for s in each), default=0) for each in both)
    return abs(new - old) < UNFREED_MORE


def _leaks_with_workers(both: _Both, serial: _Both) -> Iterator[Finding]:
    """A worker that ends takes its part of a leak with it, so a reading may be far too low.

    So a build is worse only if it leaks twice as much as the other has ever grown by there.
    """
    for each in _leaks(both):
        other = int(each.side == Side.WORSE)
        sizes = [
            s.leaks.get(each.metric, {}).get(each.name, 0) for s in (*both[other], *serial[other])
        ]
        if each.metric == "apply_leak":
            sizes += [s.growth.get(each.name, 0) for s in surest(both, each.metric)[other]]
        if each.side == Side.SHARED or max(each.before, each.after) >= 2 * max(sizes, default=0):
            yield each
        elif each.before and each.after:
            each.side, each.confirmed = Side.SHARED, True
            yield each


def _side_of_a_leak(name: str, old: float, new: float) -> Side:
    """What a build adds to a leak that both have is a new leak."""
    share = _ROUGH_SHARE if name in (MALLOC, *HANDLES) else _LEAK_SHARE
    least = 0 if name in HANDLES else _LEAK_BYTES
    if old and new and abs(new - old) <= max(least, share * min(old, new)):
        return Side.SHARED
    return Side.WORSE if new > old else Side.BETTER


def _matched(
    before: Mapping[str, float], after: Mapping[str, float]
) -> Iterator[tuple[str, float, float]]:
    """A leak that has only moved to another context, and is as large there, is the same leak."""
    gone = {name: size for name, size in before.items() if name not in after}
    for name, size in after.items():
        alike = (k for k, old in gone.items() if abs(size - old) <= _SAME_LEAK * old)
        alike = (other for other in alike if not {name, other} & {*HANDLES})
        moved = None if name in before else next(alike, None)
        yield name, gone.pop(moved) if moved else before.get(name, 0), size
    yield from ((name, size, 0) for name, size in gone.items())


def _apart(
    kind: FindingKind, metric: str, both: _Both, factor: float, least: tuple[float, float]
) -> Iterator[Finding]:
    """A difference of `factor`, if every round shows it."""
    own, theirs = surest(both, metric)
    pairs = [
        (a.values[metric], b.values[metric]) for a in own for b in theirs if a.round == b.round
    ]
    if not pairs:
        return
    new, old = zip(*pairs, strict=True)
    gap = max(least[0], least[1] / own[0].transactions)
    for side, ordered in ((Side.WORSE, pairs), (Side.BETTER, [pair[::-1] for pair in pairs])):
        if all(high >= factor * low and high - low > gap for high, low in ordered):
            causes = _causes(metric, own[0], theirs[0], 1 if side == Side.WORSE else -1)
            figures = {"metric": metric, "before": median(old), "after": median(new)}
            stalls = (
                (own if side == Side.WORSE else theirs)[0].stalls if metric == "asleep" else None
            )
            yield _difference(kind, side, own[0], causes=causes, stalls=stalls, **figures)


def _causes(metric: str, own: Sample, other: Sample, sign: int) -> list[tuple[str, float]]:
    kinds = {"instructions": "functions", "syscalls": "syscalls"}
    key = kinds.get(metric.partition("_")[2])
    if not key:
        return []
    new, old = getattr(own, key), getattr(other, key)
    changes = {name: new.get(name, 0) - old.get(name, 0) for name in old | new if old and new}
    leading = sorted(changes.items(), key=lambda item: -sign * item[1])[:_LEADING_FUNCTIONS]
    return [(name, change) for name, change in leading if sign * change > 0]


def _memory(both: _Both) -> Iterator[Finding]:
    """Each parallel worker has memory of its own, so only arms that are alike compare."""
    for arm in dict.fromkeys((s.workers, s.workers_started > 0) for s in both[0]):
        new, old = ([s for s in each if (s.workers, s.workers_started > 0) == arm] for each in both)
        for role in _ROLES:
            metric, least = f"{role}_memory", (_MEMORY_MB, 0)
            for each in _apart(FindingKind.MEMORY, metric, (new, old), _MEMORY_FACTOR, least):
                leaked = [_leaked_mb(role, samples) for samples in surest((new, old), metric)]
                unexplained = (each.after - leaked[0]) - (each.before - leaked[1])
                if unexplained * (1 if each.side == Side.WORSE else -1) > _MEMORY_MB:
                    yield each


def _leaked_mb(role: str, samples: Sequence[Sample]) -> float:
    """This part of a peak is told as a leak. As a peak, its size would go by the run's length."""

    def of_one(sample: Sample) -> float:
        leaks = sample.leaks.get(f"{role}_leak", {})
        in_contexts = sum(size for name, size in leaks.items() if name not in (MALLOC, *HANDLES))
        return in_contexts * sample.transactions / 2**20

    return median(map(of_one, samples))


def _counts(both: _Both, part: str) -> Iterator[Finding]:
    for metric in (f"{role}_instructions" for role in (*_ROLES, "write")):
        kind = FindingKind.INSTRUCTIONS
        in_all = list(_apart(kind, metric, both, _SMALLEST_CHANGE, _FEWEST_INSTRUCTIONS))
        yield from in_all or _dearer_function(metric, both)
    for metric, least in _TRADES.items():
        yield from _apart(FindingKind.TRADE, metric, both, _SMALLEST_TRADE, least)
    for metric in ("sync_instructions", "sync_syscalls"):
        yield from _apart(FindingKind.TRADE, metric, both, _SMALLEST_TRADE, (0, 0))
    least = _RARE_SLEEP_MS if part == "long" else _SLEEP_MS
    yield from _apart(FindingKind.SLEEP, "asleep", both, _SLEEP_FACTOR, least)


def added_share(function: str, metric: str, own: Sample, other: Sample) -> float:
    """What the function takes more than in the other build, as a share of all instructions."""
    new, old = (each.own_costs.get(function, (0, 0))[0] for each in (own, other))
    return (new - old) / other.values[metric]


def _dearer_function(metric: str, both: _Both) -> Iterator[Finding]:
    """A function's own count shows a cost that grows long before the total does."""
    own, theirs = surest(both, metric)
    if not (own and theirs):
        return
    new, old = own[-1].own_costs, theirs[-1].own_costs
    factors = {
        name: new[name][0] / max(1, old[name][0])
        for name in new.keys() & old.keys()
        if added_share(name, metric, own[-1], theirs[-1]) >= _FUNCTION_SHARE
    }
    name = max(sorted(factors), key=factors.__getitem__, default="")
    if name and factors[name] >= _FUNCTION_FACTOR:
        yield _difference(
            FindingKind.FUNCTION,
            Side.WORSE,
            own[-1],
            metric=metric,
            name=name,
            before=old[name][0],
            after=new[name][0],
            calls=(old[name][1], new[name][1]),
            share=added_share(name, metric, own[-1], theirs[-1]),
        )


def _cpu_times(both: _Both, part: str, counted: bool) -> Iterator[Finding]:
    """They are far noisier than counts, so they serve only where there are none."""
    is_gross = part == "large" or "subscriptions" in both[0][0].parameters  # never counted
    if not is_gross and (part or counted):
        return
    for metric in (f"{role}_cpu" for role in _ROLES):
        alone = any(not each.unconfirmed for each in surest(both, metric)[0])
        factor, least = CPU_OF_LARGE if is_gross else _CPU_ALONE if alone else CPU_AT_FIRST
        for each in _apart(FindingKind.CPU, metric, both, factor, (0, least)):
            if each.side == Side.WORSE or each.size >= _GOOD_NEWS_IN_CPU:
                yield each
