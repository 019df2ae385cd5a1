"""Which of a survey's workloads are to be measured again, each alone."""

from collections import Counter
from collections.abc import Mapping

from ..judging import differences, grouping, memory
from ..record import FindingKind, Record
from ..survey.facts import Instrument, instrument_for, instrument_of
from ..workloads.recipe import Recipe

_TRIES = 3  # of a difference that fails nothing, before the rest of its kind are let go
_FEWEST_BLOCKS = 4  # in a step; a flush of statistics frees one or two
_PEAK_MORE = 0.4  # MB
Suspect = tuple[str, Instrument]  # a workload, and what is to measure it alone


class Suspects:
    """`will_be_timed`: whether timing will have the last word on a rise in CPU time."""

    def __init__(self, recipes: Mapping[str, Recipe], will_be_timed: bool) -> None:
        self._recipes, self._will_be_timed = recipes, will_be_timed
        self._taken_twice: set[Suspect] = set()
        self._tries: Counter[object] = Counter()
        self._chosen: set[Suspect] = set()

    def choose(self, record: Record, only_grave: bool) -> set[Suspect]:
        """Pick the largest unconfirmed difference of each kind, to run it again alone.

        A grave one could fail the run, so those are picked until one is confirmed or none is left.
        """
        chosen: dict[object, Suspect] = {}
        for topic, grave, suspect in _unexplained(record, self._recipes):
            wanted = grave or (not only_grave and self._tries[topic] < _TRIES)
            if wanted and suspect not in self._chosen and topic not in chosen:
                chosen[topic] = suspect
                self._tries[topic] += 1
        self._chosen.update(chosen.values())
        return set(chosen.values()) or self._in_cpu_time(record)

    def _in_cpu_time(self, record: Record) -> set[Suspect]:
        """One CPU of a shared machine can be much slower for a second, and so fool two readings."""
        if self._will_be_timed:
            return set()
        found = (d for d in differences.of_record(record) if d.kind == FindingKind.CPU)
        again = {(d.workload, instrument_for(d)) for d in found if d.confirmed} - self._taken_twice
        self._taken_twice |= again
        return again


def _unexplained(
    record: Record, recipes: Mapping[str, Recipe]
) -> list[tuple[object, bool, Suspect]]:
    """Each with its topic, and whether it is grave."""
    found = differences.of_record(record)
    explained = {id(each) for group in grouping.by_cause(found) for each in group}
    unexplained: list[tuple[object, bool, Suspect]] = [
        (grouping.topic(d), differences.is_fault(d), (d.workload, instrument_for(d)))
        for d in found
        if id(d) not in explained
    ]
    failed = {(g.build, g.metric) for g in record.gates if g.verdict == "fail"}
    doubted = (g for g in record.gates if g.ratio and g.verdict == "inconclusive")
    unexplained[:0] = [
        ((g.build, g.metric), True, (g.workload, instrument_of(g.metric)))
        for g in sorted(doubted, key=lambda g: g.ratio or 0)
        if (g.build, g.metric) not in failed
    ]
    # Hints are followed even beside a confirmed fault, or accepting that would bring out new ones.
    hints = _hints(record, recipes)
    return unexplained + [(metric, False, (name, Instrument.NATIVE)) for metric, name in hints]


def _fewest_unfreed(transactions: int) -> float:
    return max(memory.UNFREED_MORE, _FEWEST_BLOCKS / transactions)


def _hints(record: Record, recipes: Mapping[str, Recipe]) -> list[tuple[str, str]]:
    """Metrics and workloads in which only longer steps would show a leak or a peak."""
    values = {
        (s.workload, s.build, metric): value
        for s in record.samples
        for metric, value in s.values.items()
        if s.unconfirmed
        and s.instrument in (Instrument.NATIVE, Instrument.APPLY, Instrument.DECODE)
    }
    sizes = {s.workload: s.transactions for s in record.samples if "apply_unfreed" in s.values}
    hints: list[tuple[float, str, str]] = []
    for (name, build, metric), value in values.items():
        role, _, what = metric.partition("_")
        against = record.reference(build)
        other = values.get((name, against or "", metric), 0 if not record.baseline else value)
        gap = abs(value - other) if against else value - other
        if what == "leak" and value and not recipes[name].needs.exact_rows:
            hints.append((0, f"{name} grows", name))  # its caches may only be filling
        elif what == "unfreed" and gap >= _fewest_unfreed(sizes.get(name, 1)):
            hints.append((recipes[name].work - gap / 1e6, f"{role}_leak", name))
        elif what == "rise" and against and gap >= max(_PEAK_MORE, min(value, other)):
            hints.append((-gap, f"{role}_memory", name))
    return [(metric, name) for _, metric, name in sorted(hints)]
