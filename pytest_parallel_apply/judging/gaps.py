"""The gap between two builds in one metric of one cell."""

from collections.abc import Iterator, Sequence
from statistics import median
from typing import Any

from ..record import Finding, FindingKind, Sample, Side

ROLES = ("apply", "decode")
_LEADING_FUNCTIONS = 8

Both = tuple[Sequence[Sample], Sequence[Sample]]  # of a build, and of its reference


def surest(both: Both, metric: str) -> Both:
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


def as_a_finding(kind: FindingKind, side: Side, sample: Sample, **figures: Any) -> Finding:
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


def apart(
    kind: FindingKind, metric: str, both: Both, factor: float, least: tuple[float, float]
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
            yield as_a_finding(kind, side, own[0], causes=causes, stalls=stalls, **figures)


def _causes(metric: str, own: Sample, other: Sample, sign: int) -> list[tuple[str, float]]:
    kinds = {"instructions": "functions", "syscalls": "syscalls"}
    key = kinds.get(metric.partition("_")[2])
    if not key:
        return []
    new, old = getattr(own, key), getattr(other, key)
    changes = {name: new.get(name, 0) - old.get(name, 0) for name in old | new if old and new}
    leading = sorted(changes.items(), key=lambda item: -sign * item[1])[:_LEADING_FUNCTIONS]
    return [(name, change) for name, change in leading if sign * change > 0]
