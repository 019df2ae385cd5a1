"""Whether a build's extra work grows with a size, from readings at two sizes."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from ..record import Finding, FindingKind, Record, Sample
from .differences import added_share

_STEEPER = 2  # times the share of extra work; a fixed cost for each unit hardly changes that share
KINDS = (FindingKind.INSTRUCTIONS, FindingKind.CPU, FindingKind.FUNCTION)


@dataclass(frozen=True)
class Growth:
    """Each ratio is of the costlier build's work to the other's. The smaller size comes first."""

    parameter: str
    sizes: tuple[int, int]
    ratios: tuple[float, float]


def of(difference: Finding, record: Record) -> list[Growth]:
    if difference.kind not in KINDS:
        return []
    resized: dict[str, list[Sample]] = {}
    for sample in record.samples:
        if (sample.test, sample.derived) == (difference.test, "smaller"):
            resized.setdefault(sample.workload, []).append(sample)
    here = 1 + difference.share if difference.kind == FindingKind.FUNCTION else difference.size
    found, own_sizes = [], difference.parameters
    for samples in resized.values():
        sizes, there = samples[0].parameters, _ratio(difference, samples)
        changed = [name for name, size in own_sizes.items() if sizes.get(name) != size]
        if len(changed) == 1 and sizes.keys() == own_sizes.keys() and there:
            small, large = sorted([(sizes[changed[0]], there), (own_sizes[changed[0]], here)])
            if large[1] > 1 and large[1] - 1 >= _STEEPER * (small[1] - 1):
                found.append(Growth(changed[0], (small[0], large[0]), (small[1], large[1])))
    return found


def _ratio(difference: Finding, samples: Sequence[Sample]) -> float | None:
    metric = difference.metric
    own, other = (
        [s for s in samples if s.build == build and s.values.get(metric)]
        for build in (difference.build, difference.against)
    )
    if not (own and other):
        return None
    if difference.kind == FindingKind.FUNCTION:
        return 1 + added_share(difference.name, metric, own[-1], other[-1])
    ratio = median(s.values[metric] for s in own) / median(s.values[metric] for s in other)
    return ratio if difference.after > difference.before else 1 / ratio
