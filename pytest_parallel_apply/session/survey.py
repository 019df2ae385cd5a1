"""One measurement for many workloads, with its findings confirmed and shrunk."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from ..errors import Error
from ..judging import differences, growth, pointing
from ..judging.reach import of_record as of_reach
from ..postgres.build import Build
from ..reach.changes import Changes
from ..record import Change, Record, unique
from ..record.merging import absorb
from ..replication.pool import Pool
from ..settings.parsing import printable
from ..survey import stream, tracing
from ..survey.facts import instruments_for
from ..survey.instruments import Readings
from ..survey.life_cycle import LifeCycle
from ..survey.surveyor import Surveyor
from ..workloads.base import Workload
from ..workloads.composed.workload import Composed
from . import reach, shrinking, suspecting
from .budget import TimeBudget
from .ledger import Ledger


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
        self._pool, self._builds, self._changes = pool, builds, changes
        self._surveyor = Surveyor(pool, builds, changes)
        self._toured: list[Record] = []
        self.ledger = Ledger(pool.settings, builds, workloads, stands_for, self._surveyor)

    def measure(self, budget: TimeBudget) -> None:
        ledger, surveyor, profile = self.ledger, self._surveyor, self._pool.settings.profile
        recipes = [recipe for recipe in ledger.recipes.values() if ledger.able(recipe)]
        streams = stream.streams(recipes, ledger.able, profile, surveyor.lanes)
        surveyor.take([(each, instruments_for(each.recipes[0])) for each in streams])
        self._confirm(budget)
        shrinking.Shrinker(ledger, surveyor, profile).shrink_the_gravest(budget)
        if LifeCycle.name in ledger.planned and surveyor.program and not surveyor.uncounted:
            self._follow_the_life_cycle(surveyor.program)

    def _confirm(self, budget: TimeBudget) -> None:
        ledger, surveyor, profile = self.ledger, self._surveyor, self._pool.settings.profile
        tries: dict[object, int] = {}
        while budget.allows(urgent=True) and (
            suspects := suspecting.choose(
                ledger.findings(ledger.planned), ledger.recipes, ledger.alone, tries
            )
        ):
            ledger.alone |= suspects
            jobs = []
            for name in sorted({name for name, _ in suspects}):
                recipe, broken = ledger.recipes[name], surveyor.readings[name].broken
                labels = tuple(label for label in ledger.able(recipe) if label not in broken)
                alone = stream.Stream((recipe,), labels, profile, confirming=True)
                jobs.append((alone, {each for other, each in suspects if other == name}))
            surveyor.take(jobs)

    def _follow_the_life_cycle(self, program: Path) -> None:
        """It takes long under Callgrind, so only if the workloads left something out."""
        every, broken = self._surveyor.readings.values(), self.ledger.broken(LifeCycle.name)
        for build in (b for b in self._builds if b.label in self._changes):
            changes = self._changes[build.label]
            ran = {number for readings in every for number in readings.reached.get(build.label, ())}
            if len(ran) < len(changes.targets) and build.label not in broken:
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
                elif why := printable(self._surveyor.uncounted).partition("\n")[0]:
                    yield Record(changes={label: Change(unknown=why)})

    def pointed_at(self) -> tuple[set[str], list[str], list[Workload]]:
        """What needs no timing, what does, and the composed workloads that are to be timed."""
        ledger = self.ledger
        record = ledger.whole()
        for part in self.reach_of(ledger.planned):
            absorb(record, part)
        cleared, pointed = pointing.cleared(record)
        found: list[Workload] = []
        every = differences.told_once(differences.by_cause(differences.of_record(record)))
        for (first, *_), *_ in every:
            if workload := ledger.composed(first):
                larger = [
                    shrinking.enlarged(workload, g.parameter) for g in growth.of(first, record)
                ]
                found += larger or [workload] * (workload.name in pointed)
        told = {d.cell.workload for groups in every for group in groups for d in group}
        # Where a workload has a finding, what that was shrunk to is timed in its place.
        spenders = (name for each in of_reach(record) for name in each.spenders if name not in told)
        workloads = (ledger.recipes[name].workload for name in spenders)
        found += [each for each in workloads if isinstance(each, Composed)]
        return cleared, pointed, unique(found)
