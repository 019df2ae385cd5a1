"""How builds differ in how soon they react. PostgreSQL waits on purpose, so only that counts."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import median

from ..record import Finding, FindingKind, MeasurementFacts, Metric, Record, Sample, Side

FAMILY = "event"
CONFIRMING_ROUNDS = 10
# Of those rounds, one build must be slow in so many more than the other. A race that strikes both
# builds every second time then blames one of them once in 5,000 runs.
_MORE_OFTEN = 8
FIRST_ROUNDS = 4  # a doubt must show in every one of these, so that a race is soon cleared
_FACTOR = 1.5


def differences(record: Record) -> Iterator[Finding]:
    cells: dict[tuple[str, str], dict[str, list[Sample]]] = defaultdict(lambda: defaultdict(list))
    for sample in record.samples:
        if sample.family == FAMILY:
            cells[sample.test, sample.workload][sample.build].append(sample)
    for builds in cells.values():
        for build, own in builds.items():
            against = record.reference(build) or ""
            if against not in builds and record.baseline:
                continue
            for metric in record.facts(FAMILY).metrics:
                yield from _of_a_metric(metric, own, builds.get(against, []), against)


def needs_a_reference(samples: Sequence[Sample], facts: MeasurementFacts) -> bool:
    """False if every build has had a round within all allowances. Then none can be found slow."""
    prompt = {
        each.build
        for each in samples
        if not each.cut and all(each.values.get(m.name, 0) <= m.noise for m in facts.metrics)
    }
    return any(each.build not in prompt for each in samples)


def _values(samples: Sequence[Sample], metric: Metric) -> list[float]:
    """A wait that never ended is longer than any other."""
    return [
        math.inf if each.endless == metric.name else each.values[metric.name]
        for each in samples
        if metric.name in each.values
    ]


def _of_a_metric(
    metric: Metric, own: Sequence[Sample], theirs: Sequence[Sample], against: str
) -> Iterator[Finding]:
    new, old = _values(own, metric), _values(theirs, metric)
    if not against:  # a lone build can only be held to ending at all
        new, old = [value if value == math.inf else 0 for value in new], [0] * len(new)
    if not (rounds := min(len(new), len(old))):
        return
    new, old = new[:rounds], old[:rounds]
    confirmed = rounds >= CONFIRMING_ROUNDS
    needed = rounds if rounds <= FIRST_ROUNDS else rounds * _MORE_OFTEN // CONFIRMING_ROUNDS
    if median(new) == median(old) == math.inf:
        side, confirmed = Side.SHARED, True
    elif _slow_rounds(new, old, metric) >= needed:
        side = Side.WORSE
    elif _slow_rounds(old, new, metric) >= needed:
        side = Side.BETTER
    else:
        return
    before, after = (
        median([s.values[metric.name] for s in each if metric.name in s.values] or [0])
        for each in (theirs, own)
    )
    yield Finding(
        **own[0].where,
        kind=FindingKind.STALL,
        side=side,
        against=against,
        metric=metric.name,
        name=own[0].workload.partition("_when_")[0],
        before=before,
        after=after,
        confirmed=confirmed,
    )


def _slow_rounds(one: Sequence[float], other: Sequence[float], metric: Metric) -> int:
    """In how many more rounds `one` is far beyond what is usual for `other`."""
    limit = _FACTOR * median(other) + metric.noise
    return sum(value > limit for value in one) - sum(value > limit for value in other)
