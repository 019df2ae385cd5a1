"""What a test holds of a cell."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from statistics import stdev

from msgspec.structs import asdict

from ..errors import UsageError
from ..judging import evidence, signtest, slices
from ..judging.comparisons import Comparer, Comparison, Inability
from ..judging.timing_needs import Depth
from ..measurements.base import Trial
from ..record import (
    MAX_ROUNDS,
    Arm,
    Calibration,
    Cause,
    Gate,
    Method,
    Metric,
    Record,
    Round,
    Sample,
)
from ..settings.parsing import bounded, lookup, nearest
from . import deciding
from .context import Context
from .rounds import Rounds

Request = list[tuple[Rounds, list[Comparison]]]


class Result:
    """What `pa_drain`, `pa_tablesync` and `pa_live` return. It measures when it is asked."""

    def __init__(self, context: Context, trial: Trial) -> None:
        self._context = context
        self._trial = trial
        context.trials.append(trial)
        self._rounds = Rounds(context, trial)
        self._all_rounds = {trial: self._rounds}

    def measure(self, rounds: int = 3) -> list[Sample]:
        """Whole samples of each build in this cell, at least `rounds` of each, with no gate."""
        arms = self._arms()
        self._rounds.draw_until(arms, bounded(rounds, 1, MAX_ROUNDS, "rounds"))
        self._raise_if_broken(baseline_too=True)
        return [sample for arm in arms for sample in self._rounds.of(arm)]

    def explain(self) -> None:
        """Add to the reports where each build's time goes in this cell."""
        self._rounds.explain(self._arms(), urgent=False)
        self._raise_if_broken(baseline_too=True)

    def calibrate(self, seconds: float) -> float | None:
        """Compare the first two builds, which should be alike, for `seconds`.

        Returns the smallest slowdown beyond a tolerance that a gate catches in that time.
        """
        trial, rounds = self._trial, self._rounds
        if len(trial.builds) < 2:
            raise UsageError("calibrating takes two builds; --pa-calibrate supplies the second")
        first, second = self._arms()[:2]
        method: Method = "sliced" if trial.can_slice else "whole"
        began = time.monotonic()
        drawn: list[Round] = []
        while len(drawn) < 2 or (time.monotonic() - began < seconds and len(drawn) < MAX_ROUNDS):
            if method == "sliced" and slices.idles(drawn):
                method = "whole"
            rounds.draw([first, second], method)
            self._raise_if_broken(baseline_too=True)
            paired = rounds.paired(second, first, self._main_metric(), method)
            if paired.count(None) >= signtest.GROSS_ROUNDS:
                return None
            drawn = list(filter(None, paired))
        ratios = [round_.ratio for round_ in drawn]
        found = Calibration(
            **asdict(trial.cell(first)),
            seconds=time.monotonic() - began,
            rounds=len(ratios),
            method=method,
            deviation=stdev(map(math.log, ratios)),
            resolution=signtest.resolution(ratios, trial.settings.seed),
        )
        self._context.parts.append(lambda: Record(calibrations=[found]))
        return found.resolution

    def _arms(self) -> list[Arm]:
        return [Arm(label, self._trial.workers) for label in self._trial.builds]

    def _main_metric(self) -> Metric:
        facts = self._trial.facts
        return facts.metric(facts.main) or facts.metrics[0]

    def _raise_if_broken(self, baseline_too: bool = False) -> None:
        for rounds in self._all_rounds.values():
            rounds.raise_if_broken(whoever=baseline_too)

    def _comparer(self, rounds: Rounds) -> Comparer:
        trial = rounds.trial

        def inability(label: str) -> Inability | None:
            if label in rounds.broken or trial.unsupported(label):
                return None
            return rounds.persist(label, partial(trial.inability, label))

        return Comparer(
            self._context.policy,
            rounds.cell.id,
            list(trial.builds),
            trial.workers,
            trial.reference_workers,
            self._main_metric(),
            inability,
            lambda one, other: trial.builds[one].differs_in_settings_only(trial.builds[other]),
            trial.usual_floor,
        )

    def _of_the_main_metric(self, choose: Callable[[Comparer], list[Comparison]]) -> Request:
        return [(self._rounds, choose(self._comparer(self._rounds)))]

    def _of_other_rates(self, tolerance: float | None = None) -> Request:
        comparer, rates = self._comparer(self._rounds), self._trial.other_rates
        return [(self._rounds, comparer.of_another_rate(rate, tolerance)) for rate in rates]

    def _only_measure(self) -> None:
        """In place of any assertion. Workers that no build would start are not measured."""
        trial, inability = self._trial, self._comparer(self._rounds).inability
        reasons = [trial.unsupported(label) for label in trial.builds]
        if trial.workers:
            unable = map(inability, trial.builds)
            reasons = [
                why or (u and u.detail) or None for why, u in zip(reasons, unable, strict=True)
            ]
        if all(reasons):
            self._context.unmeasured = reasons[0] or ""
            return
        trial.keep_whole()
        self.measure(trial.settings.rounds or signtest.GROSS_ROUNDS)
        for metric in trial.settings.counted_metrics:
            if found := self._own_rounds_for(metric):
                found[0].draw_until(
                    [Arm(label, 0) for label in trial.builds], evidence.COUNT_ROUNDS
                )
        if trial.settings.explain or trial.settings.perf:
            self.explain()

    def _rounds_for(self, metric: str) -> tuple[Rounds, Metric] | None:
        trial = self._trial.trial_for(metric)
        if not trial or not (found := trial.facts.metric(metric)):
            return None
        if trial not in self._all_rounds:
            self._all_rounds[trial] = Rounds(self._context, trial)
        return self._all_rounds[trial], found

    def _of_a_cost(self, metric: str, at_most: float | None) -> Request:
        if not (found := self._rounds_for(metric)):
            facts = self._trial.facts
            names = [each.name for each in facts.metrics]
            hint = nearest(metric, names) or f"; it has {', '.join(names)}"
            raise UsageError(f"{facts.title} has no metric {metric!r}{hint}")
        return [(found[0], self._comparer(found[0]).costs(found[1], at_most))]

    def _configured(self) -> Request:
        context = self._context
        if context.need.depth == Depth.NONE:
            context.spared = context.need.cause
            return []
        if context.need.depth == Depth.LOOK:
            # No probe is needed for that: whatever each build does here, the two must be close.
            like = replace(self._comparer(self._rounds), inability=lambda label: None)
            if deciding.look(self._rounds, like.regressions()):
                context.spared = Cause.CLEARED
                return []
        request = self._of_the_main_metric(Comparer.configured)
        request += self._of_other_rates()
        costs = self._context.policy.costs
        for metric in dict.fromkeys(cost.metric for cost in costs):
            found = self._own_rounds_for(metric)
            if found and lookup(costs, found[0].cell.id, metric) is not None:
                request += self._of_a_cost(metric, None)
        return request

    def _own_rounds_for(self, metric: str) -> tuple[Rounds, Metric] | None:
        """A workload's cells share their serial counts, and the suite leaves them to the first."""
        trial = self._trial
        first = not self._context.built_in or trial.workers == min(trial.settings.drain_workers)
        return self._rounds_for(metric) if first or trial.facts.metric(metric) else None

    def _decide(self, request: Request) -> list[Gate]:
        """The request's gates. A build that broke is raised afterwards, by `_raise_if_broken`."""
        by_rounds: dict[Rounds, list[Comparison]] = {}
        for rounds, comparisons in request:
            by_rounds.setdefault(rounds, []).extend(comparisons)
        count = sum(not c.obstacle for each in by_rounds.values() for c in each)
        budget = self._context.error_budget.for_each_of(count)
        gates = [g for r, each in by_rounds.items() for g in deciding.decide(r, each, budget)]
        for metric in self._trial.settings.counted_metrics:
            if request and not self._rounds.broken and (found := self._own_rounds_for(metric)):
                arms = [Arm(label, 0) for label in self._trial.builds]
                found[0].draw_until(arms, evidence.COUNT_ROUNDS)
        return gates
