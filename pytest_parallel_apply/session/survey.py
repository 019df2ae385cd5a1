"""One measurement for many workloads, with its findings confirmed and shrunk."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Literal

from msgspec.structs import asdict, replace

from ..errors import Error, Fault, UsageError
from ..judging import differences, growth, pairing, pointing
from ..judging.comparisons import Comparer, Comparison
from ..judging.differences import Difference, Side, Symptom
from ..judging.policy import judge_gate
from ..judging.reach import of_record as of_reach
from ..postgres import valgrind
from ..postgres.build import Build
from ..reach.changes import Changes
from ..record import Cause, Cell, Change, Gate, Record, Sample, unique
from ..record.merging import absorb
from ..replication.pool import Pool
from ..settings.parsing import lookup, printable
from ..survey import stream, tracing
from ..survey.facts import FACTS, Instrument, instrument_of
from ..survey.life_cycle import LifeCycle
from ..survey.surveyor import Readings, Surveyor
from ..workloads.base import Workload
from ..workloads.composed.workload import Composed
from ..workloads.recipe import Recipe
from . import blame, reach, shrinking, suspecting
from .budget import TimeBudget
from .context import policy_of
from .suspecting import Suspect

_COUNTS = ("apply_instructions", "decode_instructions")
_MOST_SHRUNK, _ANY_SHRUNK = 4, 2  # findings that fail a run; any


class Survey:
    """It has servers of its own, and stops them when it has measured."""

    def __init__(
        self,
        pool: Pool,
        builds: Sequence[Build],
        workloads: Iterable[Workload],
        stands_for: Mapping[str, str],
        changes: Mapping[str, Changes],
    ) -> None:
        self._changes = {label: each for label, each in changes.items() if each.targets}
        self._toured: list[Record] = []
        self._stands_for = stands_for
        self._pool, self._builds = pool, builds
        self._settings, self._policy = pool.settings, policy_of(pool.settings)
        self._labels = [build.label for build in builds]
        recipes = (Recipe(workload, pool.settings.profile) for workload in workloads)
        self.recipes = {recipe.name: recipe for recipe in recipes}
        self._why_uncounted = next(filter(None, map(builds[0].is_unlike, builds)), "")
        program = None
        if not self._why_uncounted:
            try:
                program = valgrind.find(pool.workspace.runner)
            except UsageError as error:
                self._why_uncounted = str(error)
        self._program = program
        self._surveyor = Surveyor(pool, builds, program, changes)
        self._alone: set[Suspect] = set()
        self._roles: dict[str, Literal["shrunk", "smaller"]] = {}
        self._derived: dict[str, list[str]] = {}  # by the workload that they come from
        self.planned = list(self.recipes)

    def _able(self, recipe: Recipe) -> list[str]:
        return [b.label for b in self._builds if b.major >= recipe.needs.oldest_version]

    @property
    def why_uncounted(self) -> str:
        return self._why_uncounted or self._surveyor.uncounted

    def measure(self, budget: TimeBudget) -> None:
        surveyor, profile = self._surveyor, self._settings.profile
        recipes = [recipe for recipe in self.recipes.values() if self._able(recipe)]
        streams = stream.streams(recipes, self._able, profile, surveyor.lanes)
        surveyor.take([(each, _instruments(each.recipes[0])) for each in streams])
        tries: dict[object, int] = {}
        while budget.allows(urgent=True) and (
            suspects := suspecting.choose(
                self.findings(self.planned), self.recipes, self._alone, tries
            )
        ):
            self._alone |= suspects
            jobs = []
            for name in sorted({name for name, _ in suspects}):
                recipe, broken = self.recipes[name], surveyor.readings[name].broken
                labels = tuple(label for label in self._able(recipe) if label not in broken)
                alone = stream.Stream((recipe,), labels, profile, confirming=True)
                jobs.append((alone, {each for other, each in suspects if other == name}))
            surveyor.take(jobs)
        tried: set[object] = set()
        while len(tried) < _MOST_SHRUNK and budget.allows(urgent=True):
            wanted = (
                g for g in self._to_shrink(tried) if g[0].is_fault or len(tried) < _ANY_SHRUNK
            )
            if not (group := next(wanted, None)):
                break
            tried.add((group[0].topic, group[0].cell.workload))
            self._shrink(group)
        if LifeCycle.name in self.planned and self._program and not self.why_uncounted:
            self._follow_the_life_cycle(self._program)

    def _follow_the_life_cycle(self, program: Path) -> None:
        """It takes long under Callgrind, so only if the workloads left something out."""
        every = self._surveyor.readings.values()
        for build in (b for b in self._builds if b.label in self._changes):
            changes = self._changes[build.label]
            ran = {number for readings in every for number in readings.reached.get(build.label, ())}
            if len(ran) < len(changes.targets) and build.label not in self.broken(LifeCycle.name):
                try:
                    ran = tracing.of_life_cycle(self._pool, build, program, changes)
                    self._toured.append(changes.after(LifeCycle.name, ran))
                except Error as error:
                    self._toured.append(reach.unfollowed(build.label, LifeCycle.name, error))

    def reach_of(self, names: Iterable[str]) -> Iterator[Record]:
        for name in names:
            yield from self._toured * (name == LifeCycle.name)
            readings = self._surveyor.readings.get(name, Readings())
            for label, changes in self._changes.items():
                if label in readings.reached:
                    yield changes.after(name, readings.reached[label], readings.spent[label])
                elif why := printable(self.why_uncounted).partition("\n")[0]:
                    yield Record(changes={label: Change(unknown=why)})

    def _composed(self, difference: Difference) -> Composed | None:
        workload = self.recipes[difference.cell.workload].workload
        return workload if isinstance(workload, Composed) else None

    def _to_shrink(self, tried: set[object]) -> Iterator[list[Difference]]:
        """The gravest first, but for those that come with a finding that is shrunk."""
        found = differences.of_record(self._whole())
        for side in (Side.WORSE, Side.BETTER):
            groups = differences.by_cause(each for each in found if each.side == side)
            for group, *_ in differences.told_once(groups):
                new = (group[0].topic, group[0].cell.workload) not in tried
                derived = group[0].cell.workload not in self.planned
                if new and self._composed(group[0]) and not derived:
                    yield group

    def _whole(self) -> Record:
        """As the tests will tell it."""
        record = Record(against=self._settings.against)
        for name in self.planned:
            absorb(record, self.findings(self.with_derived([name]), name))
        return record

    def _shrink(self, group: Sequence[Difference]) -> None:
        """What it is shrunk to is confirmed, and told by the test of the workload that it was."""
        finding, how = group[0], instrument_of(group[0].metric)
        origin, *alike = filter(None, map(self._composed, group))
        probe = partial(self._probe, self._surveyor.readings[finding.cell.workload].commit_rate)
        least = shrinking.shrunk(finding, origin.parts, [each.parts for each in alike], probe)
        least = origin if least.parts == origin.parts else least
        smaller = shrinking.smaller(least) if finding.symptom == Symptom.INSTRUCTIONS else []
        probe(
            [each for each in (least, *smaller) if (each.name, how) not in self._alone],
            how,
            True,
            True,
        )
        self._roles |= dict.fromkeys((each.name for each in smaller), "smaller")
        self._roles[least.name] = "shrunk"
        test = least.name if least.name in self.planned else finding.cell.workload
        told = {*self.planned, *(name for names in self._derived.values() for name in names)}
        new = [each.name for each in (least, *smaller) if each.name not in told]
        self._derived.setdefault(test, []).extend(new)

    def _probe(
        self,
        commit_rate: float,
        workloads: Sequence[Composed],
        how: Instrument,
        long: bool,
        alone: bool,
    ) -> Record:
        """What a planned workload has given is replaced only by what confirms it."""
        surveyor, profile = self._surveyor, self._settings.profile
        recipes = [self.recipes.setdefault(w.name, Recipe(w, profile)) for w in workloads]
        for recipe in recipes:
            surveyor.readings.setdefault(recipe.name, Readings(commit_rate=commit_rate))
        recipes = [
            r for r in recipes if (r.name, how) not in self._alone and how in _instruments(r)
        ]
        if alone:
            streams = [stream.Stream((r,), tuple(self._able(r)), profile, True) for r in recipes]
            self._alone |= {(recipe.name, how) for recipe in recipes}
        else:
            recipes = [recipe for recipe in recipes if recipe.name not in self.planned]
            streams = stream.streams(recipes, self._able, profile, surveyor.lanes, long)
        surveyor.take([(each, {how}) for each in streams])
        return self.findings(workload.name for workload in workloads)

    def with_derived(self, names: Iterable[str]) -> list[str]:
        return [each for name in names for each in (name, *self._derived.get(name, ()))]

    def pointed_at(self) -> tuple[set[str], list[str], list[Workload]]:
        """What needs no timing, what does, and the composed workloads that are to be timed."""
        record = self._whole()
        for part in self.reach_of(self.planned):
            absorb(record, part)
        cleared, pointed = pointing.cleared(record)
        found: list[Workload] = []
        every = differences.told_once(differences.by_cause(differences.of_record(record)))
        for (first, *_), *_ in every:
            if workload := self._composed(first):
                larger = [
                    shrinking.enlarged(workload, g.parameter) for g in growth.of(first, record)
                ]
                found += larger or [workload] * (workload.name in pointed)
        told = {d.cell.workload for groups in every for group in groups for d in group}
        # Where a workload has a finding, what that was shrunk to is timed in its place.
        spenders = (name for each in of_reach(record) for name in each.spenders if name not in told)
        workloads = (self.recipes[name].workload for name in spenders)
        found += [each for each in workloads if isinstance(each, Composed)]
        return cleared, pointed, unique(found)

    def findings(self, names: Iterable[str], test: str = "", variant: str = "") -> Record:
        record = Record(
            builds=[build.facts() for build in self._builds],
            against=self._settings.against,
            allowed_log=list(self._settings.allow_log),
            measurements={FACTS.family: FACTS},
            uncounted=printable(self.why_uncounted),
        )
        for name in names:
            recipe = self.recipes[name]
            cell = Cell(
                build=self._labels[0],
                workload=name,
                workers=0,
                test=test or name,
                family=FACTS.family,
                variant=variant,
                parameters=dict(recipe.needs.parameters),
            )
            samples = self._samples(cell)
            record.samples += samples
            taken = {metric for sample in samples for metric in sample.values}
            asked = (
                c
                for c in self._comparisons(cell)
                if instrument_of(c.metric.name) in _instruments(recipe)
                if name in self.planned or c.metric.name in taken
            )
            record.gates += [self._gate(cell, c, samples) for c in asked]
            if not recipe.needs.countable and self._settings.workloads:
                record.notes.append(
                    f"the transactions of {name} are too large to count their instructions"
                )
            if recipe.subscriber_scripts:
                record.notes.append(f"the survey runs {name} without its subscriber_scripts")
            record.workloads[name] = recipe.description
            record.sources |= {} if recipe.needs.listed else {name: recipe.shown_files}
        return record

    def _samples(self, cell: Cell) -> list[Sample]:
        """The rounds of a sample say which instrument took it, and which repeat it is."""
        readings = self._surveyor.readings.get(cell.workload)
        every = readings.samples.items() if readings else ()
        return [
            replace(
                s,
                **asdict(cell.moved_to(label)),
                round=10 * list(Instrument).index(how) + n,
                derived=self._roles.get(cell.workload, ""),
            )
            for (how, label), samples in every
            for n, s in enumerate(samples, 1)
            if readings and label not in readings.broken
            if how == Instrument.NATIVE or not self.why_uncounted
            if cell.workload in self.planned
            or cell.workload not in self._roles
            or not s.unconfirmed
        ]

    def _comparisons(self, cell: Cell) -> list[Comparison]:
        """A smaller stand-in has the thresholds of the workload that it stands for."""
        found, policy = [], self._policy
        named = any(
            t.pattern != "*" and t.matches(cell.id) for t in policy.tolerances + policy.costs
        )
        name = cell.id if named else f"{self._stands_for.get(cell.workload, cell.workload)}-w0"
        for metric in FACTS.metrics if len(self._labels) > 1 else ():
            if metric.name in _COUNTS and self.why_uncounted:
                continue  # a limit on these is left to the drains
            comparer = Comparer(policy, name, self._labels, 0, 0, metric, lambda _: None)
            found += comparer.regressions() if metric.name in _COUNTS else []
            if lookup(policy.costs, name, metric.name) is not None:
                found += comparer.costs(metric)
        return found

    def _gate(self, cell: Cell, c: Comparison, samples: list[Sample]) -> Gate:
        both = list(pairing.together(samples, c.arm, c.reference))
        rounds = list(filter(None, (pairing.paired(a, b, c.metric, False) for a, b in both)))
        how = instrument_of(c.metric.name)
        gate = c.gate(cell.moved_to(c.arm.build))
        # Steps differ in their work, so only their ratios need to agree.
        gate.whole = [replace(each, value=None, reference=None) for each in rounds]
        gate.least_rounds = 1
        if (cell.workload, how) in self._alone:
            gate.max_rounds = max(1, len(rounds))
        builds, broken = (c.arm.build, c.reference.build), self.broken(cell.workload)
        if too_old := [b for b in builds if b not in self._able(self.recipes[cell.workload])]:
            gate.obstacle, gate.detail = (
                Cause.UNSUPPORTED,
                self.recipes[cell.workload].too_old(too_old[0]),
            )
        elif label := next((label for label in builds if label in broken), None):
            gate = blame.blocked(gate, label, self._labels, broken, self.fault(cell.workload))
        elif not rounds:
            gate.obstacle, gate.detail, gate.blocked = Cause.UNMEASURABLE, self.why_uncounted, True
        return judge_gate(gate, require_parallel=False)

    def broken(self, name: str) -> blame.Broken:
        readings = self._surveyor.readings.get(name)
        return readings.broken if readings else {}

    def fault(self, name: str) -> Fault | None:
        able, broken = self._able(self.recipes[name]), self.broken(name)
        return blame.fault(able, self._labels, broken, len(broken) < len(able))


def _instruments(recipe: Recipe) -> set[Instrument]:
    return set(Instrument) if recipe.needs.countable else {Instrument.NATIVE}
