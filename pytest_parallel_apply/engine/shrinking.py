"""Reducing a survey's finding to the fewest features, and counting that at smaller sizes."""

from collections.abc import Callable, Sequence

from ..judging import differences, grouping
from ..record import MALLOC, Finding, FindingKind, Record
from ..settings.model import Profile
from ..survey import stream
from ..survey.bench import Bench
from ..survey.facts import Instrument, instrument_of
from ..survey.runs import Broken, Run, instruments_for
from ..workloads.composed import shrinking
from ..workloads.composed.feature import FEATURES
from ..workloads.composed.naming import Parts
from ..workloads.composed.workload import Composed
from ..workloads.recipe import Recipe
from .attempts import diagnosed
from .observations import Observations, Pass, Subject
from .taking import Order, Taker

_STILL_SHOWS = 0.8  # of a difference in counts
_SMALLER = 10  # times, for the second size


def instrument_for(finding: Finding) -> Instrument:
    if finding.failure:
        return Instrument(finding.failure.instrument)
    return instrument_of(finding.metric)


class Shrinker:
    """What it tries on the way is no part of the record."""

    def __init__(
        self,
        bench: Bench,
        observations: Observations,
        profile: Profile,
        has_time: Callable[[], bool],
    ) -> None:
        self._bench, self._observations = bench, observations
        self._profile, self._has_time = profile, has_time

    def shrink(self, finding: Finding, origin: Subject, alike: Sequence[Parts]) -> list[Subject]:
        """The least workload that shows `finding`, and its smaller sizes, each run alone."""
        workload, how = origin.recipe.workload, instrument_for(finding)
        assert isinstance(workload, Composed)
        shown: dict[Composed, bool] = {}

        def showing(candidates: Sequence[Parts]) -> list[bool]:
            workloads = list(map(Composed.of, candidates))
            if new := [each for each in dict.fromkeys(workloads) if each not in shown]:
                recipes = [Recipe(each, self._profile) for each in new]
                probe = self._failing if finding.failure else self._differing
                names = probe(finding, [r for r in recipes if how in instruments_for(r)])
                shown.update({each: each.name in names for each in new})
            return [shown[each] for each in workloads]

        least = Composed.of(shrinking.fewest(workload.parts, alike, showing))
        if least.parts == workload.parts:
            least = workload
        smaller = _smaller(least) if finding.kind == FindingKind.INSTRUCTIONS else []
        subjects = [Subject(Recipe(least, self._profile), origin.test, derived="shrunk")]
        subjects += [
            Subject(Recipe(w, self._profile), origin.test, derived="smaller") for w in smaller
        ]
        if finding.failure and least is workload:
            return []
        streams = [self._alone(each.recipe, finding) for each in subjects]
        self._take(self._observations, subjects, streams, how, Pass.ALONE)
        return subjects

    def _alone(self, recipe: Recipe, finding: Finding) -> stream.Stream:
        """A failure is looked for with steps of the size at which it was first seen."""
        labels, long = tuple(self._observations.able(recipe)), not finding.failure
        return stream.Stream((recipe,), labels, self._profile, long, finding.workload)

    def _take(
        self,
        observations: Observations,
        subjects: Sequence[Subject],
        streams: Sequence[stream.Stream],
        how: Instrument,
        stage: Pass,
    ) -> Record:
        taker = Taker(self._bench, observations, subjects, stage, self._has_time)
        taker.take([Order(each, how) for each in streams])
        self._bench.forget(streams)
        return observations.record(subjects)

    def _differing(self, finding: Finding, recipes: Sequence[Recipe]) -> set[str]:
        """A peak, and what malloc keeps, show only in a process of the workload's own."""
        if finding.kind == FindingKind.MEMORY or finding.name == MALLOC:
            streams = [self._alone(recipe, finding) for recipe in recipes]
        else:
            long = finding.kind not in (FindingKind.MESSAGE, FindingKind.LEAK)
            able, lanes = self._observations.able, self._bench.lanes
            streams = stream.streams(recipes, able, self._profile, lanes, long, finding.workload)
        subjects = [Subject(recipe, recipe.name) for recipe in recipes]
        blank, how = self._observations.blank(), instrument_for(finding)
        found = differences.of_record(self._take(blank, subjects, streams, how, Pass.FIRST))
        return {each.workload for each in found if _repeats(finding, each)}

    def _failing(self, finding: Finding, recipes: Sequence[Recipe]) -> set[str]:
        """Only the build that failed runs these, and each only once."""
        how = instrument_for(finding)
        runs = [Run(self._alone(recipe, finding), finding.build, how) for recipe in recipes]
        taken = self._bench.take(runs, self._has_time)
        self._bench.forget(run.stream for run in runs)
        return {
            run.stream.names[0]
            for run, each in taken.items()
            if isinstance(each, Broken) and finding.failure
            if diagnosed(each.error, own_sql=False).signature == finding.failure.signature
        }


def _repeats(finding: Finding, other: Finding) -> bool:
    by_degree = finding.kind == FindingKind.INSTRUCTIONS
    large_enough = not by_degree or other.size - 1 >= _STILL_SHOWS * (finding.size - 1)
    return grouping.has_the_cause_of(other, finding) and large_enough


def _smaller(workload: Composed) -> list[Composed]:
    """For each of its large sizes, the same workload with a tenth of it."""
    parts = workload.parts
    large = (name for name, size in parts.items() if size >= 2 * _SMALLER)
    return [Composed.of({**parts, name: parts[name] // _SMALLER}) for name in large]


def enlarged(workload: Composed, feature: str) -> Composed:
    """At a size that shows, by the clock, what grows with `feature`."""
    growth, size = FEATURES[feature].growth, workload.parts[feature]
    return Composed.of({**workload.parts, feature: max(size, growth.timed if growth else 0)})
