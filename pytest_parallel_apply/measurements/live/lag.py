"""How far behind the subscriber runs while the publisher commits at a fixed rate."""

import math
from collections.abc import Sequence
from itertools import pairwise
from statistics import median

from ...record import Arm, MeasurementFacts, Method, Metric, Sample
from ...replication import costs, local_load
from ...replication.clock import COURSE_POINTS
from ...settings.parsing import Rate
from ...workloads.base import Workload
from ...workloads.script_modes import Argument, Mode
from ..base import Setup
from .trial import LiveTrial, Load

_FEWEST_TRANSACTIONS = 20
# A 99th percentile rests on the slowest few, so a run at a low rate is made longer for it.
_FOR_A_TAIL, _MOST_SECONDS_FOR_A_TAIL = 1000, 4
_MOST_OF_PGBENCH = 0.25  # of the rate at which the publisher committed the trial backlog
_LATE_SHARE = 0.05  # of the run, by which pgbench may be behind its schedule on average
BEHIND = "the subscriber fell ever further behind"


class LagTrial(LiveTrial):
    module = "live"
    facts = MeasurementFacts(
        family="lag",
        title="lag",
        metrics=(
            Metric(name="lag", title="median lag", unit="ms", noise=0.3),
            Metric(name="lag_p99", title="99th percentile of lag", unit="ms", noise=10),
            Metric(name="load", title="load", unit="txn/s", better="higher"),
            costs.PUBLISHER_WAL,
            costs.RETAINED_WAL,
            *local_load.METRICS,
        ),
        main="lag",
        beside=("lag_p99", "load"),
        method=(
            "For lag, pgbench commits at a fixed rate. Each transaction's lag is the time from its "
            "commit record on the publisher to that on the subscriber. Medians that differ by "
            "less than 0.3 ms count as equal."
        ),
        course="median lag over time, ms",
        parallel_apply=True,
        essential=True,
    )

    def __init__(
        self, setup: Setup, workload: Workload, workers: int, load: Load, rate: Rate | None
    ) -> None:
        super().__init__(setup, workload, workers, load)
        self._may_lengthen = load.seconds is None and not self.settings.live_time
        self._asked = rate or self.settings.live_rate
        self._rate = 0.0 if self._asked.is_share else self._asked.value

    def script_mode(self) -> Mode:
        does = "runs pgbench at a fixed rate, and measures the lag of marks that it sends meanwhile"
        return self.live_mode(does, Argument("rate", "transactions a second", "100"))

    def run_round(self, arms: Sequence[Arm], method: Method, number: int) -> list[Sample]:
        if not self._rate:
            first = next(label for label in self.builds if label in {arm.build for arm in arms})
            wanted = self._asked.value * self.backlogs.serial_rate(first)
            self._rate = min(wanted, _MOST_OF_PGBENCH * self.backlogs.commit_rate(first))
            share = f"{self._asked.value * 100:g}% of what serial apply on {first} can keep up with"
            why = share if self._rate == wanted else f"less than {share}, to spare pgbench"
            self.notes.append(f"the load for the lag of {self.name} is {why}")
        return super().run_round(arms, method, number)

    def run(self, arm: Arm) -> Sample:
        seconds = max(self.seconds, min(60, math.ceil(_FEWEST_TRANSACTIONS / self._rate)))
        if self._may_lengthen:
            for_a_tail = min(_MOST_SECONDS_FOR_A_TAIL, math.ceil(_FOR_A_TAIL / self._rate))
            seconds = max(seconds, for_a_tail)
        run = self.open(self.template(arm.build, 2 * self._rate * seconds + 50), arm)
        with run.pair.answering():
            run.load([f"--rate={self._rate:f}", f"--time={seconds}"], "local")
        seen = self.finish(run)
        sample = seen.sample
        lags = [1000 * (b - a) for a, b in zip(seen.committed, seen.applied, strict=True)]
        if sample.cut or keeps_growing(seen.committed, lags):
            sample.shortfall = BEHIND
        if seen.summary.schedule_lag > _LATE_SHARE * seconds:
            sample.discounted = f"pgbench could not hold {self._rate:,.0f} txn/s (--pa-live-rate)"
        ordered = sorted(lags) or [1000 * sample.seconds]
        sample.values |= {
            "lag": median(ordered),
            "lag_p99": ordered[math.ceil(0.99 * len(ordered)) - 1],
            "load": seen.summary.transactions / seconds,
        }
        sample.course = [float(f"{median(part):.3g}") for part in _parts(lags, COURSE_POINTS)]
        return sample


def _parts(values: Sequence[float], count: int) -> list[Sequence[float]]:
    edges = [len(values) * n // count for n in range(count + 1)]
    return [values[a:b] for a, b in pairwise(edges) if b > a]


def keeps_growing(committed: Sequence[float], lags: Sequence[float]) -> bool:
    """Whether even the least lag rose from each quarter of the run to the next, by 5% of it in all.

    A stall that the subscriber recovers from does not raise the least.
    """
    if len(lags) < 8:
        return False
    least = [min(part) for part in _parts(lags, 4)]
    rose = all(a < b for a, b in pairwise(least))
    return rose and least[-1] - least[0] > 0.05 * 1000 * (committed[-1] - committed[0])
