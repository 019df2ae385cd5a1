"""How builds differ in what is counted and logged. Leaks, messages and memory can fail a run."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import median
from typing import Any

from ..record import MALLOC, Finding, FindingKind, Record, Sample, Side
from . import messages

_ROLES = ("apply", "decode")
_SMALLEST_CHANGE = 1.01  # of instructions
_FEWEST_INSTRUCTIONS = (0, 30_000)  # in a step; fewer can come from the work of one odd page
_SMALLEST_TRADE = 1.1  # of system calls and bytes
_MEMORY_FACTOR, _MEMORY_MB = 2, 16
_SAME_LEAK = 0.1  # within this share, a leak in another context is one that has moved
_LEAK_BYTES = 8  # that a build must add to a leak that both have
_LEAK_SHARE, _MALLOC_SHARE = 0.02, 0.25  # of that leak; malloc's is known only in whole pages
_SLEEP_FACTOR = 2
# The least that counts: for each transaction, and in all of a sample's.
_TRADES = {
    "apply_syscalls": (0.25, 20),
    "decode_syscalls": (0.25, 20),
    "wal_bytes": (16, 16384),
    "publisher_wal_bytes": (16, 16384),
    "spill_bytes": (16, 16384),
    "stream_bytes": (16, 16384),
}
_SLEEP_MS = (0.05, 15)
_LEADING_FUNCTIONS = 8
_FAULTS = (FindingKind.MESSAGE, FindingKind.LEAK, FindingKind.MEMORY)
KINDS = (*_FAULTS, FindingKind.INSTRUCTIONS, FindingKind.SLEEP, FindingKind.TRADE)

_Both = tuple[Sequence[Sample], Sequence[Sample]]  # of a build, and of its reference


def is_fault(difference: Finding) -> bool:
    """Whether it fails a run by itself. Instructions have gates, and a tolerance."""
    return difference.kind in _FAULTS and difference.side == Side.WORSE


def of_record(record: Record) -> list[Finding]:
    """Every difference in every workload, confirmed or not. The largest comes first."""
    cells: dict[tuple[str, ...], dict[str, list[Sample]]] = defaultdict(lambda: defaultdict(list))
    for s in record.samples:
        cells[s.test, s.family, s.workload, s.variant][s.build].append(s)
    found = [*messages.differences(record)]
    limited = {(g.test, g.build, g.metric) for g in record.gates if g.kind == "cost" and g.rounds}
    for (test, family, *_), builds in cells.items():
        for build, own in builds.items():
            against = record.reference(build) or ""
            if against not in builds and record.baseline:
                continue
            both = own, builds.get(against, [])
            each = [d for d in _memory(both) if (test, build, d.metric) not in limited]
            each += _leaks(both)
            if record.facts(family).screening:
                each += _counts(both)
            for difference in each:
                difference.against = against
            found += each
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
        **figures,
    )


def _leaks(both: _Both) -> Iterator[Finding]:
    for metric in (f"{role}_leak" for role in _ROLES):
        own, theirs = surest(both, metric)
        before = {k: v for s in theirs for k, v in s.leaks.get(metric, {}).items()}
        for sample in own:
            for name, old, new in _matched(before, sample.leaks.get(metric, {})):
                side = _side_of_a_leak(name, old, new)
                figures = {"metric": metric, "before": old, "after": new, "name": name}
                yield _difference(FindingKind.LEAK, side, sample, **figures)


def _side_of_a_leak(name: str, old: float, new: float) -> Side:
    """What a build adds to a leak that both have is a new leak."""
    share = _MALLOC_SHARE if name == MALLOC else _LEAK_SHARE
    if old and new and abs(new - old) <= max(_LEAK_BYTES, share * min(old, new)):
        return Side.SHARED
    return Side.WORSE if new > old else Side.BETTER


def _matched(
    before: Mapping[str, float], after: Mapping[str, float]
) -> Iterator[tuple[str, float, float]]:
    """A leak that has only moved to another context, and is as large there, is the same leak."""
    gone = {name: size for name, size in before.items() if name not in after}
    for name, size in after.items():
        alike = (k for k, old in gone.items() if abs(size - old) <= _SAME_LEAK * old)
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
            yield _difference(kind, side, own[0], causes=causes, **figures)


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
        for metric in (f"{role}_memory" for role in _ROLES):
            least = (_MEMORY_MB, 0)
            yield from _apart(FindingKind.MEMORY, metric, (new, old), _MEMORY_FACTOR, least)


def _counts(both: _Both) -> Iterator[Finding]:
    for metric in (f"{role}_instructions" for role in _ROLES):
        kind = FindingKind.INSTRUCTIONS
        yield from _apart(kind, metric, both, _SMALLEST_CHANGE, _FEWEST_INSTRUCTIONS)
    for metric, least in _TRADES.items():
        yield from _apart(FindingKind.TRADE, metric, both, _SMALLEST_TRADE, least)
    for metric in ("sync_instructions", "sync_syscalls"):
        yield from _apart(FindingKind.TRADE, metric, both, _SMALLEST_TRADE, (0, 0))
    yield from _apart(FindingKind.SLEEP, "asleep", both, _SLEEP_FACTOR, _SLEEP_MS)
