"""The rounds of one trial, drawn on demand. A build that fails twice is left out of later ones."""

import random
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from statistics import median
from typing import TypeVar

from msgspec.structs import replace

from ..errors import Error, MachineError, UsageError
from ..judging import failures, pairing
from ..measurements.base import Trial
from ..postgres.machine import OtherWork
from ..record import (
    Arm,
    Attribution,
    Finding,
    Gate,
    Method,
    Metric,
    Record,
    Round,
    Sample,
    Side,
    unique,
)
from ..report.reasons import NO_TIME
from .attempts import Attempts, Unsupported, first_failing
from .context import Context

T = TypeVar("T")


class Rounds:
    def __init__(self, context: Context, trial: Trial) -> None:
        self.context = context
        self.trial = trial
        self.samples: list[Sample] = []
        self.gates: list[Gate] = []
        self._attributions: list[Attribution] = []
        self._notes: list[str] = []
        self._count = 0
        self._checked: set[Arm] = set()
        self._explained: set[Arm] = set()
        self.baseline = next(iter(trial.builds))
        self.cell = trial.cell(Arm(self.baseline, trial.workers))
        self._attempts = Attempts(self.cell, context.named, trial.own_sql)
        self._random = random.Random(f"{trial.settings.seed} {self.cell.title}")
        context.parts.append(self.observed)

    @property
    def broken(self) -> set[str]:
        return self.trial.broken

    def observed(self) -> Record:
        about = self.trial.about()
        return replace(
            about,
            samples=self.samples,
            gates=self.gates,
            attributions=self._attributions,
            failures=self._attempts.failures,
            notes=unique(about.notes + self._notes),
        )

    def attempt(self, action: Callable[[], T]) -> T | None:
        """The action's result, or None if a build failed in it."""
        try:
            with self.trial.pool.guard():
                return action()
        except Error as error:
            of_no_build = not error.build or isinstance(error, UsageError | MachineError)
            if of_no_build or error.build in self.broken:
                raise self.context.blame(error) from None
            for each in (error, *error.also):
                failure = self._attempts.add(each)
                if failure.kind in failures.NOT_OF_A_BUILD and failure.attempt > 1:
                    raise self.context.blame(each, "machine") from None
            self.trial.broken = self._attempts.broken
            return None

    def persist(self, label: str, action: Callable[[], T]) -> T | None:
        """The action's result, or None if the build `label` keeps failing in it."""
        while label not in self.broken:
            if result := self.attempt(lambda: [action()]):
                return result[0]
        return None

    def failure_findings(self) -> list[Finding]:
        """What the judge makes of the failures so far."""
        builds = [build.facts() for build in self.trial.builds.values()]
        record = Record(builds=builds, against=self.context.policy.against, samples=self.samples)
        record.failures, record.known = self._attempts.failures, list(self.trial.settings.known)
        return failures.findings(record)

    def raise_if_broken(self, whoever: bool = False) -> None:
        """Raise for a failure that fails the run. With `whoever`, for any build that broke."""
        found = self.failure_findings()
        if failing := first_failing(found):
            raise self.context.error_for(failing, self._attempts)
        for each in found if whoever and self.broken else ():
            if each.fault == "baseline":
                raise self.context.error_for(each, self._attempts)
            if each.failure and each.side != Side.ONCE:
                raise Unsupported(f"no build can run it: {each.failure.summary}")

    def draw(self, arms: Iterable[Arm], method: Method = "whole") -> None:
        """Run each arm once, in seeded random order."""
        trial, number = self.trial, self._count + 1
        order = sorted(set(arms))
        self._random.shuffle(order)
        trial.pool.say(f"round {number}")
        other_work = OtherWork()
        if taken := self.attempt(lambda: trial.run_round(order, method, number)):
            self._count = number
            machine, load = trial.pool.machine.name, other_work.cpus()
            self.samples += [
                replace(s, round=number, machine=machine, other_cpus=load) for s in taken
            ]

    def of(self, arm: Arm, method: Method | None = "whole") -> list[Sample]:
        return [s for s in self.samples if s.arm == arm and method in (None, s.method)]

    def draw_until(self, arms: list[Arm], count: int) -> None:
        """Have `count` whole samples of each arm, as far as the time budget allows."""
        arms = [arm for arm in arms if not self.trial.unsupported(arm.build)]
        while arms := [arm for arm in arms if arm.build not in self.broken]:
            have = min(len(self.of(arm)) for arm in arms)
            if have >= count or (have and not self.context.time_budget.allows(urgent=False)):
                break
            self.draw(arms)

    def paired(
        self, arm: Arm, reference: Arm, metric: Metric, method: Method, needs_workers: bool = True
    ) -> list[Round | None]:
        """None for each round that does not count. Those that were not alike are left out."""
        needs_workers &= self.trial.facts.parallel_apply
        both = pairing.together((s for s in self.samples if s.method == method), arm, reference)
        if needs_workers:
            both = pairing.alike(both)
        return [pairing.paired(sample, other, metric, needs_workers) for sample, other in both]

    def gave_up(self, arm: Arm, reference: Arm) -> Counter[Arm | None]:
        """For each of the two, in how many rounds it alone gave up on parallel apply."""
        both = pairing.together(self.samples, arm, reference)
        return Counter(pairing.gave_up_alone(sample, other) for sample, other in both)

    def is_checked(self, arm: Arm) -> bool:
        """Whether the content that `arm` leaves has been compared with the publisher's."""
        samples = self.of(arm, None)
        return arm in self._checked or not samples or not all(sample.cut for sample in samples)

    def check(self, arm: Arm) -> None:
        if not self.is_checked(arm) and arm.build not in self.broken:
            rate = median(sample.rate for sample in self.of(arm, None))
            if self.persist(arm.build, lambda: self.trial.check(arm, rate)):
                self._checked.add(arm)

    def explain(self, arms: Iterable[Arm], urgent: bool) -> None:
        """Explaining a failure is urgent: it may use time that later tests could have had."""
        for arm in arms:
            unfit = arm.build in self.broken or self.trial.unsupported(arm.build)
            if arm in self._explained or unfit:
                continue
            self._explained.add(arm)
            why, samples = NO_TIME, self.of(arm, None)
            if samples and all(sample.shortfall for sample in samples):
                why = samples[0].shortfall
            elif self.context.time_budget.allows(urgent):
                why = f"{self.trial.facts.title} is not sampled"
                if found := self.persist(arm.build, partial(self.trial.explain, arm)):
                    self._attributions.append(found)
                    continue
            if self.trial.settings.explain or self.trial.settings.perf:
                self._notes.append(f"--pa-explain left out {self.cell.title}: {why}")
