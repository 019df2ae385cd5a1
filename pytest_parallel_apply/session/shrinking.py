"""Reducing a survey's finding to the fewest features, and counting that at smaller sizes."""

from collections.abc import Callable, Sequence
from functools import partial

from ..judging import differences
from ..judging.differences import Difference, Symptom
from ..record import MALLOC, Record
from ..survey.facts import Instrument, instrument_of
from ..workloads.composed import shrinking
from ..workloads.composed.feature import FEATURES
from ..workloads.composed.naming import Parts
from ..workloads.composed.workload import Composed

_STILL_SHOWS = 0.8  # of a difference in counts
_SMALLER = 10  # times, for the second size
# Measures the workloads: by that instrument, with long steps or not, alone or not.
Probe = Callable[[Sequence[Composed], Instrument, bool, bool], Record]


def shrunk(finding: Difference, start: Parts, alike: Sequence[Parts], probe: Probe) -> Composed:
    """A peak, and what malloc keeps, show only in a process of the workload's own."""
    how = instrument_of(finding.metric)
    alone = finding.symptom == Symptom.MEMORY or finding.name == MALLOC
    long = alone or finding.symptom not in (Symptom.MESSAGE, Symptom.LEAK)
    shown: dict[Composed, bool] = {}

    def showing(candidates: Sequence[Parts]) -> list[bool]:
        workloads = list(map(Composed.of, candidates))
        if new := [each for each in dict.fromkeys(workloads) if each not in shown]:
            found = differences.of_record(probe(new, how, long, alone))
            names = {d.cell.workload for d in filter(partial(_repeats, finding), found)}
            shown.update({each: each.name in names for each in new})
        return [shown[each] for each in workloads]

    return Composed.of(shrinking.fewest(start, alike, showing))


def _repeats(finding: Difference, other: Difference) -> bool:
    by_degree = finding.symptom == Symptom.INSTRUCTIONS
    large_enough = not by_degree or other.size - 1 >= _STILL_SHOWS * (finding.size - 1)
    return other.has_the_cause_of(finding) and large_enough


def smaller(workload: Composed) -> list[Composed]:
    """For each of its large sizes, the same workload with a tenth of it."""
    parts = workload.parts
    large = (name for name, size in parts.items() if size >= 2 * _SMALLER)
    return [Composed.of({**parts, name: parts[name] // _SMALLER}) for name in large]


def enlarged(workload: Composed, feature: str) -> Composed:
    """At a size that shows, by the clock, what grows with `feature`."""
    growth, size = FEATURES[feature].growth, workload.parts[feature]
    return Composed.of({**workload.parts, feature: max(size, growth.timed if growth else 0)})
