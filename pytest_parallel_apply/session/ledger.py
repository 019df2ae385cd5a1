"""What a survey has measured so far, as records with gates."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from msgspec.structs import asdict, replace

from ..errors import Fault
from ..judging import pairing
from ..judging.comparisons import Comparer, Comparison
from ..judging.differences import Difference
from ..judging.policy import judge_gate
from ..postgres.build import Build
from ..record import Cause, Cell, Gate, Record, Sample
from ..record.merging import absorb
from ..settings.model import Settings
from ..settings.parsing import lookup, printable
from ..survey.facts import FACTS, Instrument, instrument_of, instruments_for
from ..survey.surveyor import Surveyor
from ..workloads.base import Workload
from ..workloads.composed.workload import Composed
from ..workloads.recipe import Recipe
from . import blame
from .context import policy_of
from .suspecting import Suspect

_COUNTS = ("apply_instructions", "decode_instructions")


class Ledger:
    """Beside the `planned` workloads, `recipes` holds those that shrinking has tried."""

    def __init__(
        self,
        settings: Settings,
        builds: Sequence[Build],
        workloads: Iterable[Workload],
        stands_for: Mapping[str, str],
        surveyor: Surveyor,
    ) -> None:
        self._builds, self._stands_for, self._surveyor = builds, stands_for, surveyor
        self._settings, self._policy = settings, policy_of(settings)
        self._labels = [build.label for build in builds]
        recipes = (Recipe(workload, settings.profile) for workload in workloads)
        self.recipes = {recipe.name: recipe for recipe in recipes}
        self.planned = list(self.recipes)
        self.alone: set[Suspect] = set()  # what was measured in a stream of its own
        self.roles: dict[str, Literal["shrunk", "smaller"]] = {}
        self.derived: dict[str, list[str]] = {}  # by the workload that they come from

    def able(self, recipe: Recipe) -> list[str]:
        return [b.label for b in self._builds if b.major >= recipe.needs.oldest_version]

    def composed(self, difference: Difference) -> Composed | None:
        workload = self.recipes[difference.cell.workload].workload
        return workload if isinstance(workload, Composed) else None

    def whole(self) -> Record:
        """As the tests will tell it."""
        record = Record(against=self._settings.against)
        for name in self.planned:
            absorb(record, self.findings(self.with_derived([name]), name))
        return record

    def with_derived(self, names: Iterable[str]) -> list[str]:
        return [each for name in names for each in (name, *self.derived.get(name, ()))]

    def findings(self, names: Iterable[str], test: str = "", variant: str = "") -> Record:
        record = Record(
            builds=[build.facts() for build in self._builds],
            against=self._settings.against,
            allowed_log=list(self._settings.allow_log),
            measurements={FACTS.family: FACTS},
            uncounted=printable(self._surveyor.uncounted),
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
                if instrument_of(c.metric.name) in instruments_for(recipe)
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
                derived=self.roles.get(cell.workload, ""),
            )
            for (how, label), samples in every
            for n, s in enumerate(samples, 1)
            if readings and label not in readings.broken
            if how == Instrument.NATIVE or not self._surveyor.uncounted
            if cell.workload in self.planned or cell.workload not in self.roles or not s.unconfirmed
        ]

    def _comparisons(self, cell: Cell) -> list[Comparison]:
        """A smaller stand-in has the thresholds of the workload that it stands for."""
        found, policy = [], self._policy
        named = any(
            t.pattern != "*" and t.matches(cell.id) for t in policy.tolerances + policy.costs
        )
        name = cell.id if named else f"{self._stands_for.get(cell.workload, cell.workload)}-w0"
        for metric in FACTS.metrics if len(self._labels) > 1 else ():
            if metric.name in _COUNTS and self._surveyor.uncounted:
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
        if (cell.workload, how) in self.alone:
            gate.max_rounds = max(1, len(rounds))
        builds, broken = (c.arm.build, c.reference.build), self.broken(cell.workload)
        if too_old := [b for b in builds if b not in self.able(self.recipes[cell.workload])]:
            gate.obstacle, gate.detail = (
                Cause.UNSUPPORTED,
                self.recipes[cell.workload].too_old(too_old[0]),
            )
        elif label := next((label for label in builds if label in broken), None):
            gate = blame.blocked(gate, label, self._labels, broken, self.fault(cell.workload))
        elif not rounds:
            gate.obstacle, gate.detail, gate.blocked = (
                Cause.UNMEASURABLE,
                self._surveyor.uncounted,
                True,
            )
        return judge_gate(gate, require_parallel=False)

    def broken(self, name: str) -> blame.Broken:
        readings = self._surveyor.readings.get(name)
        return readings.broken if readings else {}

    def fault(self, name: str) -> Fault | None:
        able, broken = self.able(self.recipes[name]), self.broken(name)
        return blame.fault(able, self._labels, broken, len(broken) < len(able))
