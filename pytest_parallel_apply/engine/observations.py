"""All that a survey has observed. Things are only added, so nothing that was seen can vanish."""

import itertools
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, field
from enum import Enum, auto

from msgspec.structs import replace

from ..judging import failures, gaps, known, pairing
from ..judging.comparisons import Comparer, Comparison
from ..judging.policy import judge_gate
from ..postgres.build import Build
from ..record import Cause, Cell, Failure, Gate, Record, Sample
from ..record.findings import Derived
from ..record.merging import absorb
from ..settings.model import Settings
from ..settings.parsing import lookup, printable
from ..survey.facts import FACTS, NATIVELY, ONLY_POINT, WORKERS, Instrument, instrument_of
from ..survey.runs import instruments_for
from ..workloads.recipe import Recipe
from . import attempts
from .attempts import Attempts
from .context import policy_of

_COUNTS = ("apply_instructions", "decode_instructions", "write_instructions")


class Pass(Enum):
    FIRST = auto()  # beside other workloads, with short steps
    ALONE = auto()
    REPEATED = auto()  # the first pass again, for what does not show alone


@dataclass(frozen=True, eq=False)
class Subject:
    """A workload in a survey, with the test that answers for it."""

    recipe: Recipe
    test: str
    named: bool = False  # whether the user asked for it
    timed: bool = False  # whether it is timed in this run, should it not be counted
    stands_for: str = ""  # a heavier workload, whose thresholds it has
    derived: Derived = ""
    part: Instrument = (
        Instrument.NATIVE
    )  # of the survey; a workload is a subject of its own in each

    @property
    def name(self) -> str:
        return self.recipe.name


@dataclass
class Seen:
    attempts: Attempts
    samples: list[Sample] = field(default_factory=list)
    tried: set[tuple[Pass, Instrument]] = field(default_factory=set)
    lost: dict[Instrument, str] = field(default_factory=dict)  # why an instrument gave nothing
    untouched: set[Instrument] = field(default_factory=set)  # the candidate needs none of these
    timings: list[Record] = field(default_factory=list)


class Observations:
    def __init__(
        self,
        settings: Settings,
        builds: Sequence[Build],
        machine: str,
        variant: str = "",
        changed: Set[str] = frozenset(),
    ) -> None:
        """`changed` are the functions in which the builds differ."""
        self._changed = changed
        self._settings, self._policy, self._builds = settings, policy_of(settings), builds
        self._machine, self._variant = machine, variant
        self.labels = [build.label for build in builds]
        self._seen: dict[Subject, Seen] = {}
        self._runs = itertools.count(1)
        self.cannot_count = ""  # why nothing is counted, if so

    def blank(self) -> "Observations":
        """For trials that are not to be part of the record."""
        blank = Observations(self._settings, self._builds, self._machine, self._variant)
        blank.cannot_count = self.cannot_count
        return blank

    def of(self, subject: Subject) -> Seen:
        if subject not in self._seen:
            own_sql = not subject.recipe.needs.listed
            tries = Attempts(self._cell(subject), subject.named, own_sql, subject.derived)
            self._seen[subject] = Seen(tries)
        return self._seen[subject]

    @property
    def failures(self) -> list[Failure]:
        return [each for seen in self._seen.values() for each in seen.attempts.failures]

    def able(self, recipe: Recipe) -> list[str]:
        return [b.label for b in self._builds if recipe.runs_on(b)]

    def new_run(self) -> int:
        return next(self._runs)

    def add(
        self, subject: Subject, samples: Sequence[Sample], how: Instrument, stage: Pass, run: int
    ) -> None:
        self.of(subject).samples += [
            replace(
                sample,
                **self._cell(subject).moved_to(sample.build).where,
                instrument=how,
                run=run,
                round=10 * run + repeat,
                unconfirmed=stage == Pass.FIRST,
                repeated=stage == Pass.REPEATED,
                derived=subject.derived,
                machine=self._machine,
                own_costs={f: sample.own_costs[f] for f in self._changed & sample.own_costs.keys()},
            )
            for repeat, sample in enumerate(samples, 1)
        ]

    def _cell(self, subject: Subject) -> Cell:
        return Cell(
            build=self.labels[0],
            workload=subject.name,
            workers=WORKERS if subject.part == Instrument.WORKERS else 0,
            test=subject.test,
            family=FACTS.family,
            variant=self._variant,
            parameters=dict(subject.recipe.needs.parameters),
        )

    def record(self, subjects: Iterable[Subject]) -> Record:
        """What has been observed of them, with the gates that follow from it so far."""
        record = Record(
            builds=[build.facts() for build in self._builds],
            against=self._settings.against,
            allowed_log=list(self._settings.allow_log),
            known=list(self._settings.known),
            measurements={FACTS.family: FACTS},
            uncounted=printable(self.cannot_count),
        )
        for subject in subjects:
            seen, recipe = self.of(subject), subject.recipe
            record.samples += seen.samples
            record.failures += seen.attempts.failures
            if subject.part == Instrument.NATIVE:
                record.gates += self._gates(subject, record)
            record.workloads[recipe.name] = recipe.description
            if not recipe.needs.listed:
                record.sources[recipe.name] = recipe.shown_files
            if not subject.derived:
                record.notes += self._notes(subject)
                whys = (why for how, why in seen.lost.items() if how not in NATIVELY)
                record.uncounted = record.uncounted or next(whys, "")
            for timing in seen.timings:
                absorb(record, timing)
        return record

    def _notes(self, subject: Subject) -> Iterable[str]:
        recipe = subject.recipe
        if not recipe.needs.countable and self._settings.workloads:
            yield f"the transactions of {recipe.name} are too large to count their instructions"
        if recipe.subscriber_scripts:
            yield f"the survey runs {recipe.name} without its subscriber_scripts"

    def _gates(self, subject: Subject, about: Record) -> Iterable[Gate]:
        seen = self.of(subject)
        for each in self._comparisons(subject):
            how = instrument_of(each.metric.name)
            counting = how != Instrument.NATIVE
            if how not in instruments_for(subject.recipe):
                continue
            if subject.derived and not any(each.metric.name in s.values for s in seen.samples):
                continue
            if counting and how in seen.untouched:
                continue
            counted = {s.build for s in seen.samples if each.metric.name in s.values}
            lost = how in seen.lost and not counted >= {each.arm.build, each.reference.build}
            if counting and (self.cannot_count or (lost and subject.timed)):
                continue  # a limit on these is left to the drains
            yield judge_gate(self._gate(subject, each, about), require_parallel=False)

    def _has_a_threshold(self, name: str) -> bool:
        """Of its own, and not one that is for every cell."""
        given = self._policy.tolerances + self._policy.costs
        return any(each.pattern != "*" and each.matches(f"{name}-w0") for each in given)

    def is_asked_for(self, subject: Subject) -> bool:
        names = filter(None, (subject.name, subject.stands_for))
        return subject.named or any(map(self._has_a_threshold, names))

    def _comparisons(self, subject: Subject) -> list[Comparison]:
        found, policy, name = [], self._policy, f"{subject.name}-w0"
        if subject.stands_for and not self._has_a_threshold(subject.name):
            name = f"{subject.stands_for}-w0"
        for metric in FACTS.metrics if len(self.labels) > 1 else ():
            comparer = Comparer(policy, name, self.labels, 0, 0, metric, lambda _: None)
            if metric.name in _COUNTS:
                found += comparer.regressions()
            if (
                metric.name not in ONLY_POINT
                and lookup(policy.costs, name, metric.name) is not None
            ):
                found += comparer.costs(metric)
        return found

    def _gate(self, subject: Subject, asked: Comparison, about: Record) -> Gate:
        seen, how = self.of(subject), instrument_of(asked.metric.name)
        builds = asked.arm.build, asked.reference.build
        own, theirs = ([s for s in seen.samples if s.build == build] for build in builds)
        own, theirs = map(list, gaps.surest((own, theirs), asked.metric.name))
        both = pairing.together(own + theirs, asked.arm, asked.reference)
        rounds = filter(None, (pairing.paired(a, b, asked.metric, False) for a, b in both))
        gate = known.held_to(about.known, asked.gate(self._cell(subject).moved_to(builds[0])))
        # Steps differ in their work, so only their ratios need to agree.
        gate.whole = [replace(each, value=None, reference=None) for each in rounds]
        gate.least_rounds = 1
        if gate.whole and not own[0].unconfirmed:
            gate.max_rounds = len(gate.whole)
        if gate.whole:
            return gate
        if too_old := [build for build in builds if build not in self.able(subject.recipe)]:
            return replace(
                gate, obstacle=Cause.UNSUPPORTED, detail=subject.recipe.too_old(too_old[0])
            )
        if broken := [build for build in builds if build in seen.attempts.broken]:
            failed = replace(about, failures=seen.attempts.failures, samples=seen.samples)
            return attempts.blocked(gate, broken[0], failures.findings(failed))
        why = seen.lost.get(how) or seen.lost.get(Instrument.NATIVE)
        if why or (Pass.FIRST, how) in seen.tried:
            return replace(gate, obstacle=Cause.UNMEASURABLE, detail=why or "", blocked=True)
        return replace(gate, obstacle=Cause.NO_TIME)
