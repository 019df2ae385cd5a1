"""What lag and synchronous commit share: a running subscription, and pgbench beside it."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from msgspec.structs import asdict

from ...errors import InvalidDrain, UsageError
from ...postgres import wal
from ...postgres.clients import Summary
from ...postgres.pair import Pair
from ...record import Arm, Method, Sample, unique
from ...replication import markers, rows
from ...replication.committer import Committer
from ...replication.meter import Meter, worker_share
from ...replication.subscription import Subscription
from ...replication.template import Template
from ...replication.watchdog import Watchdog
from ...settings.model import MAX_CLIENTS
from ...settings.parsing import bounded
from ...workloads.base import Workload
from ..base import Setup
from ..workload_trial import WorkloadTrial

_CLIENTS = 4
_RESTART_EVERY = 5


@dataclass(frozen=True)
class Observed:
    """One run of pgbench. The times are those of each transaction that was applied."""

    sample: Sample
    summary: Summary
    committed: Sequence[float]
    applied: Sequence[float]


class LiveRun:
    """A fresh database on each node, with replication running and warmed up."""

    def __init__(self, trial: "LiveTrial", template: Template, arm: Arm, **options: str) -> None:
        self._trial, self._arm, self._template = trial, arm, template
        self.pair = pair = template.pair
        self._patience = trial.settings.hang_time
        self._database = template.copy_on_publisher("live")
        self._source = pair.publisher.session(self._database)
        self.subscription = Subscription(pair, "live", template.name)
        forced = trial.settings.force_streaming
        self.subscription.create(
            self._database, template.publications, arm.workers, forced, options
        )
        self.committer = trial.committer(pair, self._database)
        self.committer.commit(trial.warm_up)
        self._start = markers.commit(self._source)
        with pair.doing("warming up"):
            self.subscription.wait_for_catchup(self._start, self._patience)

    def load(
        self,
        options: Sequence[str],
        synchronous_commit: str,
        watch: Callable[[], None] | None = None,
    ) -> None:
        """Run pgbench, and let the subscriber catch up for as long again, times --pa-cut."""
        trial, began = self._trial, time.monotonic()
        self._started = time.time()
        meter, watchdog = Meter(self.pair), Watchdog(self.pair, self._patience)

        def look() -> None:
            watchdog.look(time.monotonic() - began)
            meter.look_for_workers()
            if watch:
                watch()

        self._summary = self.committer.pgbench(trial.clients, options, synchronous_commit, look)
        self._seconds = time.monotonic() - began
        self._end = markers.commit(self._source)
        limit = trial.settings.cut * self._seconds / 3 or math.inf
        self._caught_up = self.subscription.wait_for_catchup(self._end, self._patience, limit)
        self._usage = meter.usage(self.subscription.workers_started > 0)

    def close(self) -> Observed:
        """Raise unless the run counts: no error, the publisher's order, and the right rows."""
        subscription, pair = self.subscription, self.pair
        with pair.doing("checking the rows"):
            Watchdog(pair, self._patience).check_logs()
            commits = subscription.commits()
            if self._caught_up:
                wanted = rows.expected(self._source, self._template.publications)
                if wrong := rows.wrong_rows(self._source, subscription.target, wanted):
                    raise InvalidDrain(f"wrong rows on {pair.subscriber.name}\n  {wrong}")
            subscription.check_nothing_was_lost()
            observed = self._observed(commits)
            subscription.stop(self._patience)
            subscription.drop_database()
            pair.publisher.drop_database(self._database)
        return observed

    def _observed(self, commits: wal.Commits) -> Observed:
        ours = [n for n, lsn in enumerate(commits.remote_lsns) if self._start < lsn <= self._end][
            1:
        ]
        sample = Sample(
            **asdict(self._trial.cell(self._arm)),
            round=0,
            seconds=self._seconds,
            transactions=max(1, len(ours)),
            backlog=max(1, self._summary.transactions),
            cut=not self._caught_up,
            workers_started=self.subscription.workers_started,
            worker_share=worker_share(self._usage),
            started=self._started,
            remark=self.subscription.suspension,
        )
        if self._caught_up and not ours:
            sample.discounted = "pgbench committed no replicated change in the time"
        times = ([each[n] for n in ours] for each in (commits.remote_times, commits.times))
        return Observed(sample, self._summary, *times)


class LiveTrial(WorkloadTrial):
    def __init__(
        self,
        setup: Setup,
        workload: Workload,
        workers: int,
        clients: int | None = None,
        seconds: int | None = None,
    ) -> None:
        super().__init__(setup, workload, workers)
        settings = self.settings
        if clients is None:
            clients = settings.live_clients or self.recipe.chosen_clients or _CLIENTS
        if seconds is None:
            seconds = settings.live_time or settings.profile.live_seconds
        self.clients = bounded(clients, 1, MAX_CLIENTS, "clients")
        self.seconds = bounded(seconds, 1, 86_400, "seconds")
        self.warm_up = max(2 * self.clients, workers)
        if not self.recipe.uses_pgbench and not self.recipe.workload._is_ours():
            raise UsageError(f"{self.name} has no pgbench scripts, which live load needs")

    def unsupported(self, label: str) -> str | None:
        return super().unsupported(label) if self.recipe.uses_pgbench else "pgbench cannot drive it"

    def committer(self, pair: Pair, database: str) -> Committer:
        return Committer(pair, database, self.recipe, self.clients, self.settings.seed)

    def template(self, label: str, transactions: float) -> Template:
        """One with enough rows. The size is rounded up, so that rounds share it."""
        self.supply.stock.drop_backlogs()  # their slots would hold back the WAL written here
        (pair,) = self.supply.pairs([label])
        size = 2 ** math.ceil(math.log2(transactions + 4 * self.warm_up))
        return self.pool.together({pair: partial(self.supply.template, pair, size)})[0]

    def open(self, template: Template, arm: Arm, **options: str) -> LiveRun:
        return self.pool.together({template.pair: lambda: LiveRun(self, template, arm, **options)})[
            0
        ]

    def close(self, run: LiveRun) -> Observed:
        return self.pool.together({run.pair: run.close})[0]

    def run_round(self, arms: Sequence[Arm], method: Method, number: int) -> list[Sample]:
        if number > 1 and number % _RESTART_EVERY == 1:
            self.pairs(unique(arm.build for arm in arms), restart=True)
        return super().run_round(arms, method, number)
