"""Whether a build's extra work grows with a size, from readings at two sizes."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

from ..record import Finding, FindingKind, Record, Sample
from .differences import added_share

_STEEPER = 2  # times the share of extra work; a fixed cost for each unit hardly changes that share
_STEEPER_IF_COUNTED = 1.2  # times both that share and the extra instructions for each unit
_LEAST_RISE = 0.01  # of that share; two counts may each be off by half of it
KINDS = (FindingKind.INSTRUCTIONS, FindingKind.CPU, FindingKind.FUNCTION)


@dataclass(frozen=True)
class Growth:
    """Each ratio is of the costlier build's work to the other's. The smaller size comes first."""

    parameter: str
    sizes: tuple[int, int]
    ratios: tuple[float, float]


class _Reading(NamedTuple):
    size: int
    ratio: float
    extra: float  # the costlier build's extra work in a transaction


def of(difference: Finding, record: Record) -> list[Growth]:
    if difference.kind not in KINDS:
        return []
    resized: dict[str, list[Sample]] = {}
    for sample in record.samples:
        if (sample.test, sample.derived) == (difference.test, "smaller"):
            resized.setdefault(sample.workload, []).append(sample)
    ratio = 1 + difference.share if difference.kind == FindingKind.FUNCTION else difference.size
    extra = abs(difference.after - difference.before)
    found, own_sizes = [], difference.parameters
    for samples in resized.values():
        sizes = samples[0].parameters
        changed = [name for name, size in own_sizes.items() if sizes.get(name) != size]
        if len(changed) != 1 or sizes.keys() != own_sizes.keys():
            continue
        (name,) = changed
        if there := _read(difference, samples, sizes[name]):
            small, large = sorted([there, _Reading(own_sizes[name], ratio, extra)])
            if _grows(small, large, is_counted=difference.kind != FindingKind.CPU):
                found.append(Growth(name, (small.size, large.size), (small.ratio, large.ratio)))
    return found


def _grows(small: _Reading, large: _Reading, is_counted: bool) -> bool:
    """A large fixed cost for each unit can keep the share from doubling, though another grows.

    Counts are exact enough to show that: each unit of the size then costs more than it did.
    """
    if large.ratio <= 1:
        return False
    if large.ratio - 1 >= _STEEPER * (small.ratio - 1):
        return True
    return (
        is_counted
        and large.ratio - small.ratio > _LEAST_RISE
        and large.ratio - 1 >= _STEEPER_IF_COUNTED * (small.ratio - 1)
        and large.extra * small.size >= _STEEPER_IF_COUNTED * small.extra * large.size
    )


def _read(difference: Finding, samples: Sequence[Sample], size: int) -> _Reading | None:
    metric = difference.metric
    own, other = (
        [s for s in samples if s.build == build and s.values.get(metric)]
        for build in (difference.build, difference.against)
    )
    if not (own and other):
        return None
    if difference.kind == FindingKind.FUNCTION:
        share = added_share(difference.name, metric, own[-1], other[-1])
        return _Reading(size, 1 + share, share * other[-1].values[metric])
    if difference.after <= difference.before:
        own, other = other, own
    costlier, cheaper = (median(s.values[metric] for s in each) for each in (own, other))
    return _Reading(size, costlier / cheaper, costlier - cheaper)
