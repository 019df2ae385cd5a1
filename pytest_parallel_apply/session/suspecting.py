"""Which of a survey's workloads are to be measured again, each alone."""

from collections.abc import Mapping, Sequence

from ..judging import differences
from ..judging.differences import Difference
from ..record import Record
from ..survey.facts import Instrument, instrument_of
from ..workloads.recipe import Recipe

_TRIES = 3  # of a difference that fails nothing, before the rest of its kind are let go
_MOST_REPORTS = 8
_UNFREED_MORE = 0.25  # blocks from malloc for each transaction
_PEAK_MORE = 0.4  # MB
Suspect = tuple[str, Instrument]  # a workload, and what is to measure it alone


def choose(
    record: Record, recipes: Mapping[str, Recipe], alone: set[Suspect], tries: dict[object, int]
) -> set[Suspect]:
    """Of each kind of difference that nothing confirmed explains, the largest."""
    found = differences.of_record(record)
    explained = {id(each) for group in differences.by_cause(found) for each in group}
    open_: list[tuple[object, bool, Suspect]] = [
        (d.topic, d.is_fault, (d.cell.workload, instrument_of(d.metric)))
        for d in found
        if id(d) not in explained and (d.is_fault or not _is_a_report(d, found))
    ]
    failed = {(g.build, g.metric) for g in record.gates if g.verdict == "fail"}
    doubted = (g for g in record.gates if g.ratio and g.verdict == "inconclusive")
    open_ += [
        ((g.build, g.metric), True, (g.workload, instrument_of(g.metric)))
        for g in sorted(doubted, key=lambda g: g.ratio or 0)
        if (g.build, g.metric) not in failed
    ]
    settled = {d.metric for d in found if d.confirmed and d.is_fault}
    open_ += [
        (m, False, (n, Instrument.NATIVE)) for m, n in _hints(record, recipes) if m not in settled
    ]
    chosen: dict[object, Suspect] = {}
    for topic, grave, suspect in open_:
        tired = not grave and tries.get(topic, 0) >= _TRIES
        if suspect not in alone and topic not in chosen and not tired:
            chosen[topic], tries[topic] = suspect, tries.get(topic, 0) + 1
    return set(chosen.values())


def _hints(record: Record, recipes: Mapping[str, Recipe]) -> list[tuple[str, str]]:
    """Metrics and workloads in which only longer steps would show a leak or a peak."""
    values = {
        (s.workload, s.build, metric): value
        for s in record.samples
        for metric, value in s.values.items()
    }
    hints: list[tuple[float, str, str]] = []
    for (name, build, metric), value in values.items():
        role, _, what = metric.partition("_")
        against = record.reference(build)
        other = values.get((name, against or "", metric), 0 if not record.baseline else value)
        gap = abs(value - other) if against else value - other
        if what == "leak" and value and not recipes[name].needs.exact_rows:
            hints.append((0, f"{name} grows", name))  # its caches may only be filling
        elif what == "unfreed" and gap >= _UNFREED_MORE:
            hints.append((recipes[name].work - gap / 1e6, f"{role}_leak", name))
        elif what == "rise" and against and gap >= max(_PEAK_MORE, min(value, other)):
            hints.append((-gap, f"{role}_memory", name))
    return [(metric, name) for _, metric, name in sorted(hints)]


def _is_a_report(difference: Difference, found: Sequence[Difference]) -> bool:
    """Once a second a process reports its statistics, in whichever step it then is."""
    alike = sum(each.topic == difference.topic for each in found)
    leading = (name for name, _ in difference.causes[:1])
    return alike <= _MOST_REPORTS and any(name.startswith("pgstat_") for name in leading)
