"""Rounds of a cell, drawn on demand."""

import random
from collections.abc import Iterable
from statistics import median

from msgspec.structs import replace

from ..record import Method, Round, Sample
from .trial import Arm, Trial


class Rounds:
    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        self._drawn: list[dict[Arm, Sample]] = []
        self._checked: set[Arm] = set()
        self._explained: set[Arm] = set()
        cell = trial.cell(Arm(trial.baseline, trial.workers))
        self._random = random.Random(f"{trial.settings.seed} {cell.title}")

    def draw(self, arms: Iterable[Arm], method: Method = "whole") -> None:
        """Run each arm once, in seeded random order."""
        trial, number = self.trial, len(self._drawn) + 1
        order = sorted(set(arms))
        self._random.shuffle(order)
        trial.prepare(number)
        trial.context.say(f"round {number}")
        samples: dict[Arm, Sample] = {}
        self._drawn.append(samples)
        results = trial.run_sliced(order) if method == "sliced" else map(trial.run, order)
        for arm, sample in zip(order, results, strict=True):
            samples[arm] = replace(sample, round=number, machine=trial.lab.machine.name)
            trial.context.record.samples.append(samples[arm])

    def samples(self, arm: Arm, method: Method | None = "whole") -> list[Sample]:
        return [r[arm] for r in self._drawn if arm in r and method in (None, r[arm].method)]

    def draw_until(self, arms: list[Arm], count: int) -> None:
        """Have `count` whole samples of each arm, as far as the time budget allows."""
        while (have := min(len(self.samples(arm)) for arm in arms)) < count:
            if have and not self.trial.context.budget.allows(urgent=False):
                break
            self.draw(arms)

    def ratios(self, arm: Arm, reference: Arm, method: Method) -> list[Round]:
        both = [r for r in self._drawn if arm in r and reference in r and r[arm].method == method]
        return [self.trial.compare(r[arm], r[reference]) for r in both]

    def is_checked(self, arm: Arm) -> bool:
        """Whether the content that `arm` leaves has been compared with the publisher's."""
        return arm in self._checked or any(not s.cut for s in self.samples(arm, None))

    def check(self, arm: Arm) -> None:
        if not self.is_checked(arm):
            rate = median(sample.rate for sample in self.samples(arm, None))
            if self.trial.check(arm, rate):
                self._checked.add(arm)

    def explain(self, arms: Iterable[Arm]) -> None:
        context = self.trial.context
        for arm in arms:
            if arm not in self._explained and context.budget.allows(urgent=False):
                self._explained.add(arm)
                context.record.attributions += filter(None, [self.trial.explain(arm)])
