"""Reducing a survey's finding to the fewest features, and counting that at smaller sizes."""

from collections.abc import Callable, Mapping, Sequence

from msgspec.structs import replace

from ..judging import differences, grouping, growth, known
from ..record import MALLOC, Finding, FindingKind, Record
from ..record.findings import Derived
from ..settings.model import Profile
from ..survey import stream
from ..survey.bench import Bench
from ..survey.facts import NATIVELY, Instrument, instrument_for, part_of
from ..survey.runs import Broken, Run, instruments_for
from ..workloads.composed import shrinking
from ..workloads.composed.feature import FEATURES
from ..workloads.composed.naming import Parts
from ..workloads.composed.workload import Composed
from ..workloads.recipe import Recipe
from .attempts import diagnosed
from .observations import Observations, Pass, Subject
from .taking import Order, Taker

_STILL_SHOWS = {FindingKind.INSTRUCTIONS: 0.8, FindingKind.CPU: 0.4}  # of a difference
_MOST_RESIZED = 4
_SMALLER = 10  # times, for the second size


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
                fit = [r for r in recipes if how in NATIVELY or how in instruments_for(r)]
                names = probe(finding, fit)
                shown.update({each: each.name in names for each in new})
            return [shown[each] for each in workloads]

        least = Composed.of(shrinking.fewest(workload.parts, alike, showing))
        if least.parts == workload.parts:
            least = workload
        if finding.failure and least is workload:
            return []
        derived: dict[Composed, Derived] = {least: "shrunk"}
        if finding.kind in growth.KINDS:
            derived |= dict.fromkeys(_smaller(least), "smaller")
        return self._observe(finding, origin, derived)

    def resize(self, finding: Finding, origin: Subject) -> list[Subject]:
        """Its workload with each size changed in turn, to see which of them make a cost rise."""
        workload = origin.recipe.workload
        assert isinstance(workload, Composed)
        others = [*_smaller(workload), *_larger(workload)][:_MOST_RESIZED]
        return self._observe(finding, origin, dict.fromkeys(others, "smaller"))

    def _observe(
        self, finding: Finding, origin: Subject, derived: Mapping[Composed, Derived]
    ) -> list[Subject]:
        subjects = [
            Subject(Recipe(workload, self._profile), origin.test, derived=how, part=origin.part)
            for workload, how in derived.items()
        ]
        streams = [self._alone(each.recipe, finding) for each in subjects]
        self._take(self._observations, subjects, streams, instrument_for(finding), Pass.ALONE)
        return subjects

    def _alone(self, recipe: Recipe, finding: Finding) -> stream.Stream:
        """A failure is looked for with steps of the size at which it was first seen."""
        labels, long = tuple(self._observations.able(recipe)), not finding.failure
        part = part_of(instrument_for(finding))
        return stream.Stream((recipe,), labels, self._profile, long, finding.workload, 0, part)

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
        blank, how = self._observations.blank(), instrument_for(finding)
        if finding.kind == FindingKind.MEMORY or finding.name == MALLOC:
            streams = [self._alone(recipe, finding) for recipe in recipes]
        else:
            long = finding.kind not in (FindingKind.MESSAGE, FindingKind.LEAK)
            able, lanes = self._observations.able, self._bench.lanes
            streams = stream.streams(
                recipes, able, self._profile, lanes, long, finding.workload, part_of(how)
            )
        subjects = [Subject(recipe, recipe.name, part=part_of(how)) for recipe in recipes]
        record = self._take(blank, subjects, streams, how, Pass.FIRST)
        found = differences.of_record(record)
        if not finding.fails:  # it must end where it did before that workload was accepted
            found = [replace(each, accepted="") for each in found]
        if not known.has_an_accepted_cause(finding, record.known):  # it must not stray to one
            found = [each for each in found if not known.has_an_accepted_cause(each, record.known)]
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
    large_enough = other.size - 1 >= _STILL_SHOWS.get(finding.kind, 0) * (finding.size - 1)
    return grouping.has_the_cause_of(other, finding) and large_enough


def _smaller(workload: Composed) -> list[Composed]:
    """For each of its large sizes, the same workload with a tenth of it."""
    parts = workload.parts
    large = (name for name, size in parts.items() if size >= 2 * _SMALLER)
    return [Composed.of({**parts, name: parts[name] // _SMALLER}) for name in large]


def _larger(workload: Composed) -> list[Composed]:
    """For each of its small sizes along which a cost may grow, the same with a large one."""
    parts = workload.parts
    axes = {name: axis.counted for name in parts if (axis := FEATURES[name].growth)}
    larger = (Composed.of({**parts, name: n}) for name, n in axes.items() if parts[name] < n)
    return [each for each in larger if each.is_countable]


def enlarged(workload: Composed, feature: str) -> Composed:
    """At a size that shows, by the clock, what grows with `feature`."""
    axis, size = FEATURES[feature].growth, workload.parts[feature]
    return Composed.of({**workload.parts, feature: max(size, axis.timed if axis else 0)})
