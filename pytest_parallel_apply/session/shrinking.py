"""Reducing a survey's finding to the fewest features, and counting that at smaller sizes."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from ..judging import differences
from ..judging.differences import Difference, Side, Symptom
from ..record import MALLOC, Record
from ..settings.model import Profile
from ..survey import stream
from ..survey.facts import Instrument, instrument_of, instruments_for
from ..survey.instruments import Readings
from ..survey.surveyor import Surveyor
from ..workloads.composed import shrinking
from ..workloads.composed.feature import FEATURES
from ..workloads.composed.naming import Parts
from ..workloads.composed.workload import Composed
from ..workloads.recipe import Recipe
from .budget import TimeBudget
from .ledger import Ledger

_MOST_SHRUNK, _ANY_SHRUNK = 4, 2  # findings that fail a run; any
_STILL_SHOWS = 0.8  # of a difference in counts
_SMALLER = 10  # times, for the second size
# Measures the workloads: by that instrument, with long steps or not, alone or not.
Probe = Callable[[Sequence[Composed], Instrument, bool, bool], Record]


class Shrinker:
    def __init__(self, ledger: Ledger, surveyor: Surveyor, profile: Profile) -> None:
        self._ledger, self._surveyor, self._profile = ledger, surveyor, profile

    def shrink_the_gravest(self, budget: TimeBudget) -> None:
        tried: set[object] = set()
        while len(tried) < _MOST_SHRUNK and budget.allows(urgent=True):
            wanted = (
                g for g in self._to_shrink(tried) if g[0].is_fault or len(tried) < _ANY_SHRUNK
            )
            if not (group := next(wanted, None)):
                break
            tried.add((group[0].topic, group[0].cell.workload))
            self._shrink(group)

    def _to_shrink(self, tried: set[object]) -> Iterator[list[Difference]]:
        """The gravest first, but for those that come with a finding that is shrunk."""
        ledger = self._ledger
        found = differences.of_record(ledger.whole())
        for side in (Side.WORSE, Side.BETTER):
            groups = differences.by_cause(each for each in found if each.side == side)
            for group, *_ in differences.told_once(groups):
                new = (group[0].topic, group[0].cell.workload) not in tried
                derived = group[0].cell.workload not in ledger.planned
                if new and ledger.composed(group[0]) and not derived:
                    yield group

    def _shrink(self, group: Sequence[Difference]) -> None:
        """What it is shrunk to is confirmed, and told by the test of the workload that it was."""
        ledger = self._ledger
        finding, how = group[0], instrument_of(group[0].metric)
        origin, *alike = filter(None, map(ledger.composed, group))
        probe = partial(self._probe, self._surveyor.readings[finding.cell.workload].commit_rate)
        least = _shrunk(finding, origin.parts, [each.parts for each in alike], probe)
        least = origin if least.parts == origin.parts else least
        smaller = _smaller(least) if finding.symptom == Symptom.INSTRUCTIONS else []
        probe([least, *smaller], how, long=True, alone=True)
        ledger.roles |= dict.fromkeys((each.name for each in smaller), "smaller")
        ledger.roles[least.name] = "shrunk"
        test = least.name if least.name in ledger.planned else finding.cell.workload
        told = {*ledger.planned, *(name for names in ledger.derived.values() for name in names)}
        new = [each.name for each in (least, *smaller) if each.name not in told]
        ledger.derived.setdefault(test, []).extend(new)

    def _probe(
        self,
        commit_rate: float,
        workloads: Sequence[Composed],
        how: Instrument,
        long: bool,
        alone: bool,
    ) -> Record:
        """What a planned workload has given is replaced only by what confirms it."""
        ledger, surveyor, profile = self._ledger, self._surveyor, self._profile
        recipes = [ledger.recipes.setdefault(w.name, Recipe(w, profile)) for w in workloads]
        for recipe in recipes:
            surveyor.readings.setdefault(recipe.name, Readings(commit_rate=commit_rate))
        recipes = [
            r for r in recipes if (r.name, how) not in ledger.alone and how in instruments_for(r)
        ]
        if alone:
            streams = [stream.Stream((r,), tuple(ledger.able(r)), profile, True) for r in recipes]
            ledger.alone |= {(recipe.name, how) for recipe in recipes}
        else:
            recipes = [recipe for recipe in recipes if recipe.name not in ledger.planned]
            streams = stream.streams(recipes, ledger.able, profile, surveyor.lanes, long)
        surveyor.take([(each, {how}) for each in streams])
        return ledger.findings(workload.name for workload in workloads)


def _shrunk(finding: Difference, start: Parts, alike: Sequence[Parts], probe: Probe) -> Composed:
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


def _smaller(workload: Composed) -> list[Composed]:
    """For each of its large sizes, the same workload with a tenth of it."""
    parts = workload.parts
    large = (name for name, size in parts.items() if size >= 2 * _SMALLER)
    return [Composed.of({**parts, name: parts[name] // _SMALLER}) for name in large]


def enlarged(workload: Composed, feature: str) -> Composed:
    """At a size that shows, by the clock, what grows with `feature`."""
    growth, size = FEATURES[feature].growth, workload.parts[feature]
    return Composed.of({**workload.parts, feature: max(size, growth.timed if growth else 0)})
