"""Whether a build's extra work grows with a size, from counts at two sizes."""

from dataclasses import dataclass
from statistics import median

from ..record import Finding, FindingKind, Record, Sample

_STEEPER = 2  # times the share of extra work; a fixed cost for each unit hardly changes that share


@dataclass(frozen=True)
class Growth:
    """Each ratio is of the costlier build's instructions to the other's."""

    parameter: str
    sizes: tuple[int, int]
    ratios: tuple[float, float]


def of(difference: Finding, record: Record) -> list[Growth]:
    cell, found = difference, []
    smaller: dict[str, list[Sample]] = {}
    for sample in record.samples:
        if (sample.test, sample.derived) == (cell.test, "smaller"):
            smaller.setdefault(sample.workload, []).append(sample)
    for samples in smaller.values() if difference.kind == FindingKind.INSTRUCTIONS else ():
        sizes = samples[0].parameters
        changed = [name for name, size in cell.parameters.items() if sizes.get(name) != size]
        own, other = (
            [
                s.values[difference.metric]
                for s in samples
                if s.build == build
                if difference.metric in s.values
            ]
            for build in (cell.build, difference.against)
        )
        if len(changed) == 1 and sizes.keys() == cell.parameters.keys() and own and other:
            ratio = median(own) / median(other)
            ratio = ratio if difference.after > difference.before else 1 / ratio
            if difference.size - 1 >= _STEEPER * (ratio - 1):
                both = sizes[changed[0]], cell.parameters[changed[0]]
                found.append(Growth(changed[0], both, (ratio, difference.size)))
    return found
