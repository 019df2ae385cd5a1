"""The rounds of one trial, drawn on demand. A build that breaks is left out of later ones."""

import random
from collections.abc import Callable, Iterable
from functools import partial
from statistics import median
from typing import TypeVar

from msgspec.structs import replace

from ..errors import Error, Fault, UsageError
from ..judging import pairing
from ..measurements.base import Trial
from ..postgres.machine import OtherWork
from ..record import Arm, Attribution, Gate, Method, Metric, Record, Round, Sample, unique
from ..report.reasons import NO_TIME
from . import blame
from .context import Context

T = TypeVar("T")


class Rounds:
    def __init__(self, context: Context, trial: Trial) -> None:
        self.context = context
        self.trial = trial
        self.samples: list[Sample] = []
        self.gates: list[Gate] = []
        self.broken: dict[str, Error] = {}
        self._attributions: list[Attribution] = []
        self._notes: list[str] = []
        self._count = 0
        self._checked: set[Arm] = set()
        self._explained: set[Arm] = set()
        self.baseline = next(iter(trial.builds))
        self.cell = trial.cell(Arm(self.baseline, trial.workers))
        self._random = random.Random(f"{trial.settings.seed} {self.cell.title}")
        context.parts.append(self.findings)

    def findings(self) -> Record:
        about = self.trial.about()
        return replace(
            about,
            samples=self.samples,
            gates=self.gates,
            attributions=self._attributions,
            breaks=blame.breaks(
                self.cell, [*self.trial.builds], self.broken, self.fault(), self.samples
            ),
            notes=unique(about.notes + self._notes),
        )

    def attempt(self, action: Callable[[], T]) -> T | None:
        """The action's result, or None if a build broke in it."""
        try:
            with self.trial.pool.guard():
                return action()
        except Error as error:
            if not error.build or error.fault or isinstance(error, UsageError):
                raise self.context.blame(error) from None
            for each in (error, *error.also):
                self.broken.setdefault(each.build or "", each)
            return None

    def fault(self) -> Fault | None:
        labels = [label for label in self.trial.builds if not self.trial.unsupported(label)]
        # A lone build's serial drain shows that the workload is sound, and its parallel one is not.
        sound = (s for s in self.samples if len(labels) == 1 or s.build not in self.broken)
        return blame.fault(labels, [*self.trial.builds], self.broken, any(not s.cut for s in sound))

    def error(self, baseline_too: bool = False) -> Error | None:
        """What the test must raise for the builds that broke."""
        fault = self.fault()
        if fault is None or (fault == "baseline" and not baseline_too):
            return None
        return self.context.blame(
            blame.first_error([*self.trial.builds], self.broken, fault), fault
        )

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
        """None for each round that does not count."""
        needs_workers &= self.trial.facts.parallel_apply
        both = pairing.together((s for s in self.samples if s.method == method), arm, reference)
        return [pairing.paired(sample, other, metric, needs_workers) for sample, other in both]

    def is_checked(self, arm: Arm) -> bool:
        """Whether the content that `arm` leaves has been compared with the publisher's."""
        samples = self.of(arm, None)
        return arm in self._checked or not samples or not all(sample.cut for sample in samples)

    def check(self, arm: Arm) -> None:
        if not self.is_checked(arm) and arm.build not in self.broken:
            rate = median(sample.rate for sample in self.of(arm, None))
            if self.attempt(lambda: self.trial.check(arm, rate)):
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
                if found := self.attempt(partial(self.trial.explain, arm)):
                    self._attributions.append(found)
                    continue
            if self.trial.settings.explain or self.trial.settings.perf:
                self._notes.append(f"--pa-explain left out {self.cell.title}: {why}")
