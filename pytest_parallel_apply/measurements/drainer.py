"""Draining the backlogs of several builds side by side, without waiting on the slow."""

import math
from collections.abc import Sequence
from functools import partial

from ..postgres.runner import usable_cpus
from ..record import Arm, Method, Sample
from ..replication import time_slicing
from ..replication.backlog import Backlog
from ..replication.local_load import LocalLoad
from ..replication.replay import Replay
from ..workloads.recipe import Recipe
from .base import Trial


class Drainer:
    """A pilot is not `patient`: it is there only to size the backlog."""

    def __init__(self, trial: Trial, recipe: Recipe, seconds: float) -> None:
        self._trial = trial
        self._recipe = recipe
        self._seconds = seconds
        self.cut = trial.settings.cut
        self._fastest_warm_up = math.inf

    def open(
        self, backlogs: Sequence[Backlog], arms: Sequence[Arm], patient: bool = True
    ) -> list[Replay]:
        forced, patience = self._trial.settings.force_streaming, self._trial.settings.hang_time
        start = partial(LocalLoad, recipe=self._recipe, seed=self._trial.settings.seed)
        local = start if self._recipe.subscriber_scripts else None
        both = zip(backlogs, arms, strict=True)
        replays = [Replay(b, a.workers, forced, patience, local) for b, a in both]

        def warm_up_limit(own: Replay) -> float:
            if not (self.cut if patient else self._trial.settings.cut):
                return math.inf
            if not patient and not self._recipe.needs.light_warm_up:
                return max(patience / 20, self._seconds)
            others = min((r.warm_up_seconds for r in replays if r is not own), default=math.inf)
            cut = self.cut or self._trial.settings.cut
            return min(max(patience / 10, cut * others), max(patience, cut * self._fastest_warm_up))

        self._trial.pool.together(
            {r.pair: partial(r.open, partial(warm_up_limit, r)) for r in replays}
        )
        serial = [r.warm_up_seconds for r in replays if patient and not r.workers and not r.cut]
        self._fastest_warm_up = min([self._fastest_warm_up, *serial])
        return replays

    def close(self, replays: Sequence[Replay], arms: Sequence[Arm]) -> list[Sample]:
        cells = map(self._trial.cell, arms)
        tasks = {r.pair: partial(r.close, cell) for r, cell in zip(replays, cells, strict=True)}
        samples = self._trial.pool.together(tasks)
        if self._recipe.needs.exact_rows:
            for sample in samples:
                sample.rows_per_transaction = self._recipe.workload.rows_per_transaction
        return samples

    def drain(
        self,
        backlogs: Sequence[Backlog],
        arms: Sequence[Arm],
        method: Method,
        rates: dict[str, float],
        patient: bool = True,
    ) -> list[Sample]:
        """`rates` holds each build's last serial rate. It sets the limits, and is updated."""
        replays = self.open(backlogs, arms, patient)

        def expected_seconds(replay: Replay) -> float:
            """Of the fastest serial apply. No build's serial arm is cut by its own time."""
            if not patient:
                return self._seconds
            own = None if replay.workers else replay.pair.build.label
            done = [r for r in replays if r.finished and not r.cut and not r.workers]
            known = [replay.backlog.size / rate for label, rate in rates.items() if label != own]
            known += [other.clock.seconds for other in done]
            return max(self._seconds, min(known, default=math.inf))

        def limits(replay: Replay) -> tuple[float, float]:
            cut = self.cut if patient else self._trial.settings.cut
            expected = expected_seconds(replay) if cut else math.inf
            return (cut or 1) * expected, expected

        if method == "sliced":
            cpus = self._trial.settings.cpus or usable_cpus()
            self._trial.notes += time_slicing.in_slices(replays, limits, cpus)
        else:
            time_slicing.one_by_one(replays, limits)
        samples = self.close(replays, arms)
        for sample, of in zip(samples, backlogs, strict=True):
            sample.method = method
            if not sample.workers:
                rates[sample.build] = of.size / sample.full_seconds
        return samples
