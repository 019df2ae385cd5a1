"""How builds differ in memory: their leaks, and their peaks."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import median

from ..record import HANDLES, MALLOC, Finding, FindingKind, Sample, Side
from .gaps import ROLES, Both, apart, as_a_finding, surest

_LEAKS = ("apply_leak", "decode_leak", "sync_leak", "launcher_leak")
_MEMORY_FACTOR, _MEMORY_MB = 2, 16
_SAME_LEAK = 0.1  # within this share, a leak in another context is one that has moved
_LEAK_BYTES = 8  # that a build must add to a leak that both have
# Of that leak. It is rough if it is known only in whole pages, or in whole files.
_LEAK_SHARE, _ROUGH_SHARE = 0.02, 0.25
_HEAP_BYTES = 512 << 10  # in one run; without a leak, heaps have grown by up to 145 kB
UNFREED_MORE = 0.25  # blocks from malloc for each transaction


def leaks(both: Both) -> Iterator[Finding]:
    for metric in _LEAKS:
        own, theirs = surest(both, metric)
        before = {k: v for s in theirs for k, v in s.leaks.get(metric, {}).items()}
        for sample in own:
            for name, old, new in _matched(before, sample.leaks.get(metric, {})):
                side = _side_of_a_leak(name, old, new)
                leaker = theirs[0] if side == Side.BETTER else sample
                if side != Side.SHARED and _may_be_the_heap(name, metric, leaker, both):
                    continue
                figures = {"metric": metric, "before": old, "after": new, "name": name}
                in_workers = metric == "apply_leak" and name in leaker.leaks_in_workers
                yield as_a_finding(FindingKind.LEAK, side, sample, in_workers=in_workers, **figures)


def _may_be_the_heap(name: str, metric: str, leaker: Sample, both: Both) -> bool:
    """A heap grows for a while as it fragments, so a small growth needs the counts to agree.

    A first reading is kept in any case, since it only has the workload run again.
    """
    if name != MALLOC or leaker.unconfirmed:
        return False
    if leaker.leaks[metric][MALLOC] * leaker.transactions >= _HEAP_BYTES:
        return False
    unfreed = metric.replace("_leak", "_unfreed")
    new, old = (max((s.values.get(unfreed, 0) for s in each), default=0) for each in both)
    return abs(new - old) < UNFREED_MORE


def leaks_with_workers(both: Both, serial: Both) -> Iterator[Finding]:
    """A worker that ends takes its part of a leak with it, so a reading may be far too low.

    So a build is worse only if it leaks twice as much as the other has ever grown by there.
    """
    for each in leaks(both):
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


def peaks(both: Both) -> Iterator[Finding]:
    """Each parallel worker has memory of its own, so only arms that are alike compare."""
    for arm in dict.fromkeys((s.workers, s.workers_started > 0) for s in both[0]):
        new, old = ([s for s in each if (s.workers, s.workers_started > 0) == arm] for each in both)
        for role in ROLES:
            metric, least = f"{role}_memory", (_MEMORY_MB, 0)
            for each in apart(FindingKind.MEMORY, metric, (new, old), _MEMORY_FACTOR, least):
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
