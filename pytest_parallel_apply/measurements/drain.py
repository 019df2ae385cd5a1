"""The time to apply a backlog, and what it costs."""

import math
from collections.abc import Sequence
from functools import partial

from ..diagnosis import waits
from ..postgres.build import is_on
from ..record import Arm, Attribution, MeasurementFacts, Method, Sample
from ..record.metrics import RATE
from ..replication import costs, local_load, time_slicing
from ..settings.model import Settings
from ..workloads.base import Workload
from .base import Setup, Trial
from .instructions import COUNTERS
from .workload_trial import WorkloadTrial

_MOST_THAT_MUST_GAIN = 8  # workers; more would need more CPUs
_WALSENDER_MARGIN = 3
_NOISE_WITH_WORKERS = 0.12
_SHORTEST_SAMPLING = 0.45  # seconds; less gives too few samples to rank the states


class DrainTrial(WorkloadTrial):
    module, position = "drain", 1
    facts = MeasurementFacts(
        family="drain",
        title="apply",
        metrics=(
            RATE,
            *costs.METRICS,
            *costs.OF_THE_PUBLISHER,
            costs.REPLAY_RATE,
            *local_load.METRICS,
        ),
        main="rate",
        beside=("replay_rate",),
        method=(
            "The publisher commits a backlog of transactions, and each drain applies it to a fresh "
            "copy of the subscriber's database. Times come from the commit records in the "
            "subscriber's WAL. A drain counts only if it logs no error, keeps the commit order and "
            "leaves the right rows."
        ),
        course="txn/s through a drain",
        parallel_apply=True,
        essential=True,
    )

    def __init__(self, setup: Setup, workload: Workload, workers: int) -> None:
        super().__init__(setup, workload, workers)
        # The disk works on while a drain is stopped.
        durable = any(is_on(b.subscriber_settings.get("fsync", "off")) for b in setup.builds)
        # So do the subscriber's own clients, and what is on its way arrives.
        goes_on = self.recipe.subscriber_scripts or self.settings.delay is not None
        self.can_slice = time_slicing.can_slice() and not (
            durable or goes_on or self.settings.durable or self.settings.whole_drains
        )
        if (
            (scaling := self.recipe.needs.scaling)
            and workers > 1
            and not self.settings.force_streaming
        ):
            self.usual_floor = round(min(workers, _MOST_THAT_MUST_GAIN) ** scaling, 2)
        if workers:
            self.noise_of_a_round = _NOISE_WITH_WORKERS
        self._counters: dict[str, Trial] = {}

    @classmethod
    def is_named(cls, settings: Settings) -> bool:
        asked = settings.workloads or settings.has_more_readers
        return bool(asked) and not (settings.live or settings.copy or settings.decode)

    @classmethod
    def metric_names(cls) -> list[str]:
        return [*super().metric_names(), *COUNTERS]

    def trial_for(self, metric: str) -> Trial | None:
        if metric in COUNTERS and metric not in self._counters:
            self._counters[metric] = COUNTERS[metric](self.setup, self.recipe.workload)
        return self._counters.get(metric) or super().trial_for(metric)

    def close(self) -> None:
        for counter in self._counters.values():
            counter.close()

    def ceiling(self, samples: Sequence[Sample]) -> float | None:
        """Apply cannot gain more than it has processes, nor outrun the walsender.

        The walsender's CPU time varies with how often it must wait, so that bound has a margin.
        """
        timed = [sample for sample in samples if sample.values.get("decode_cpu")]
        by_the_walsender = (1e6 / s.rate / s.values["decode_cpu"] for s in timed)
        return min(self.workers + 1, _WALSENDER_MARGIN * max(by_the_walsender, default=math.inf))

    def keep_whole(self) -> None:
        self.backlogs.drainer.cut = 0

    def run(self, arm: Arm) -> Sample:
        return self.backlogs.drain([arm], "whole")[0]

    def run_round(self, arms: Sequence[Arm], method: Method, number: int) -> list[Sample]:
        """Arms of different builds are set up and checked at the same time, and timed in turn."""
        self.backlogs.renew(number)
        self.restart_if_due(arms, number)
        batches: list[list[Arm]] = [[]]
        for arm in arms:
            if any(arm.build == other.build for other in batches[-1]):
                batches.append([])
            batches[-1].append(arm)
        return [sample for batch in batches for sample in self.backlogs.drain(batch, method)]

    def check(self, arm: Arm, rate: float) -> bool:
        (pair,) = self.backlogs.pairs([arm.build])
        size = max(self.recipe.clients, int(rate * self.backlogs.seconds))
        small = self.pool.together({pair: partial(self.backlogs.record, pair, size)})
        replays = self.backlogs.drainer.open(small, [arm])
        with pair.answering():
            replays[0].run()
        (sample,) = self.backlogs.drainer.close(replays, [arm])
        pair.chores.append(small[0].drop)
        return not sample.cut

    def explain(self, arm: Arm) -> Attribution:
        self.pool.say(f"finding where the time goes on {arm.build}")
        perf = self.settings.out if self.settings.perf else None
        (replay,) = self.backlogs.drainer.open(self.backlogs.of([arm.build]), [arm])
        with replay.pair.answering():
            seconds = max(_SHORTEST_SAMPLING, 1.5 * self.backlogs.seconds)
            found = waits.attribute(replay, self.cell(arm), seconds, perf)
        found.transactions = self.backlogs.drainer.close([replay], [arm])[0].transactions
        return found
