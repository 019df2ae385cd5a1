"""The time to apply a backlog, and what it costs."""

from collections.abc import Sequence
from functools import partial

from ..diagnosis import waits
from ..postgres.build import is_on
from ..record import Arm, Attribution, MeasurementFacts, Method, Sample
from ..record.metrics import RATE
from ..replication import costs, local_load, turns
from ..settings.model import Settings
from ..workloads.base import Workload
from .base import Setup, Trial
from .instructions import COUNTERS
from .workload_trial import WorkloadTrial

_MOST_THAT_MUST_GAIN = 8  # workers; more would need more CPUs
_SHORTEST_SAMPLING = 0.45  # seconds; less gives too few samples to rank the states


class DrainTrial(WorkloadTrial):
    module, position = "drain", 1
    facts = MeasurementFacts(
        family="drain",
        title="apply",
        metrics=(RATE, *costs.METRICS, *local_load.METRICS),
        main="rate",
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
        self.can_slice = turns.can_slice() and not (
            durable or goes_on or self.settings.durable or self.settings.whole_drains
        )
        if (
            (scaling := self.recipe.needs.scaling)
            and workers > 1
            and not self.settings.force_streaming
        ):
            self.usual_floor = round(min(workers, _MOST_THAT_MUST_GAIN) ** scaling, 2)
        self._counters: dict[str, Trial] = {}

    @classmethod
    def is_named(cls, settings: Settings) -> bool:
        return bool(settings.workloads) and not (settings.live or settings.copy)

    @classmethod
    def metric_names(cls) -> list[str]:
        return [*super().metric_names(), *COUNTERS]

    def trial_for(self, metric: str) -> Trial | None:
        if metric in COUNTERS and metric not in self._counters:
            self._counters[metric] = COUNTERS[metric](self.setup, self.recipe.workload)
        return self._counters.get(metric) or super().trial_for(metric)

    def keep_whole(self) -> None:
        self.supply.drainer.cut = 0

    def run(self, arm: Arm) -> Sample:
        return self.supply.drain([arm], "whole")[0]

    def run_round(self, arms: Sequence[Arm], method: Method, number: int) -> list[Sample]:
        """Arms of different builds are set up and checked at the same time, and timed in turn."""
        self.supply.renew(number)
        self.restart_if_due(arms, number)
        batches: list[list[Arm]] = [[]]
        for arm in arms:
            if any(arm.build == other.build for other in batches[-1]):
                batches.append([])
            batches[-1].append(arm)
        return [sample for batch in batches for sample in self.supply.drain(batch, method)]

    def check(self, arm: Arm, rate: float) -> bool:
        (pair,) = self.supply.pairs([arm.build])
        size = max(self.recipe.clients, int(rate * self.supply.seconds))
        small = self.pool.together({pair: partial(self.supply.record, pair, size)})
        replays = self.supply.drainer.open(small, [arm])
        with pair.answering():
            replays[0].run()
        (sample,) = self.supply.drainer.close(replays, [arm])
        pair.chores.append(small[0].drop)
        return not sample.cut

    def explain(self, arm: Arm) -> Attribution:
        self.pool.say(f"finding where the time goes on {arm.build}")
        perf = self.settings.out if self.settings.perf else None
        (replay,) = self.supply.drainer.open(self.supply.backlogs([arm.build]), [arm])
        with replay.pair.answering():
            seconds = max(_SHORTEST_SAMPLING, 1.5 * self.supply.seconds)
            found = waits.attribute(replay, self.cell(arm), seconds, perf)
        found.transactions = self.supply.drainer.close([replay], [arm])[0].transactions
        return found
