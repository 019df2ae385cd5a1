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
from ...record import Arm, Method, Sample
from ...replication import dividing, markers, messages, validity
from ...replication.committer import Committer
from ...replication.cutting import Cutter
from ...replication.local_load import LocalLoad
from ...replication.meter import Meter, worker_share
from ...replication.template import Template
from ...replication.warming import warm_up
from ...replication.watchdog import Watchdog
from ...settings.model import MAX_CLIENTS, Settings
from ...settings.parsing import bounded
from ...workloads.base import Workload
from ...workloads.script_modes import APPLY_WORKERS, Argument, Mode
from ..base import Setup
from ..workload_trial import WorkloadTrial

_SCRIPTS_ROWS_PER_SECOND = 100_000  # that repro.sh loads rows for
_CLIENTS = 4
_RETAINED = """SELECT max(sent_lsn - restart_lsn)::bigint
               FROM pg_replication_slots JOIN pg_stat_replication ON pid = active_pid
               WHERE slot_type = 'logical'"""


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
        self._local: LocalLoad | None = None
        self._retained = 0
        self._patience = trial.settings.hang_time
        self._database = template.copy_on_publisher("live")
        self._source = pair.publisher.session(self._database)
        self.link = dividing.link(pair, "live", template.name, template.parts)
        forced = trial.settings.force_streaming
        self.link.create(self._database, template.publications, arm.workers, forced, options)
        self.committer = trial.committer(pair, self._database)
        warm_up(template, self._source, self.committer, trial.warm_up)
        self._start = markers.commit(self._source)
        with pair.doing("warming up"):
            cutter = Cutter(self.link)
            limit = self._patience if trial.settings.cut else math.inf
            if not self.link.wait_for_catchup(
                self._start,
                self._patience,
                lambda applied, waited: waited > limit and cutter.may_cut(applied, waited),
            ):
                raise InvalidDrain(
                    f"apply is too slow for live load: a warm-up of {trial.warm_up} transactions "
                    f"took more than {limit:g} s (--pa-hang-time)"
                )

    def load(
        self,
        options: Sequence[str],
        synchronous_commit: str,
        watch: Callable[[], None] | None = None,
    ) -> None:
        """Run pgbench, and let the subscriber catch up for as long again, times --pa-cut."""
        trial, began = self._trial, time.monotonic()
        self._started = time.time()
        # Unless clients wait for the subscriber, it may have nothing to do, and pgbench will end.
        patience = math.inf if synchronous_commit == "local" else self._patience
        meter, watchdog = Meter(self.link), Watchdog(self.link, patience)

        def look() -> None:
            watchdog.look(time.monotonic() - began)
            meter.look_for_workers()
            self._retained = max(self._retained, self.pair.sender.admin.value(_RETAINED) or 0)
            if watch:
                watch()

        settings = f"-c synchronous_commit={synchronous_commit}"
        if trial.recipe.subscriber_scripts:
            seed = trial.settings.seed
            self._local = LocalLoad(self.pair, self.link.name, trial.recipe, seed)
        self.pair.relay.begin()
        self._summary = self.committer.pgbench(trial.clients, options, settings, look)
        self._seconds = time.monotonic() - began
        self.pair.relay.end()
        self._end = markers.commit(self._source)
        limit = trial.settings.cut * self._seconds / 3 or math.inf
        self._caught_up = self.link.wait_for_catchup(
            self._end, self._patience, lambda _, waited: waited > limit
        )
        self._usage = meter.usage(self.link.workers_started > 0)
        if self._local:
            self._local.stop()
            self._local.wait()

    def close(self) -> Observed:
        """Raise unless the run counts: no error, the publisher's order, and the right rows."""
        link, pair = self.link, self.pair
        with pair.doing("checking the rows"):
            template = self._template
            pair.publisher.refuse_leftovers(self._database, template.recipe.transactions_source)
            with validity.on_users_tables("compared"):
                wanted = template.start.ending(self._source, template.publications)
                wanted = self._local.loosened(wanted) if self._local else wanted
            commits = validity.validate(link, self._source, wanted, self._caught_up)
            observed = self._observed(commits)
            link.stop(self._patience)
            link.drop_database()
            pair.sender.wait_until_unused(self._database)
            pair.publisher.drop_database(self._database)
        return observed

    def _observed(self, commits: wal.Commits) -> Observed:
        lsns = enumerate(commits.remote_lsns)
        _marker, *ours = [n for n, lsn in lsns if self._start < lsn <= self._end] or [0]
        sample = Sample(
            **asdict(self._trial.cell(self._arm)),
            round=0,
            seconds=self._seconds,
            transactions=max(1, len(ours)),
            backlog=max(1, self._summary.transactions),
            cut=not self._caught_up,
            workers_started=self.link.workers_started,
            worker_share=worker_share(self._usage),
            started=self._started,
            remark=self.link.suspension,
            messages=messages.read(self.pair, len(ours)),
            values={
                "publisher_wal_bytes": (self._end - self._start)
                / max(1, self._summary.transactions),
                "retained_wal": self._retained,
            },
        )
        self.pair.relay.add_to(sample)
        if self._local:
            self._local.add_to(sample)
        if self._caught_up and not ours:
            sample.discounted = "pgbench committed no replicated change in the time"
        times = ([each[n] for n in ours] for each in (commits.remote_times, commits.times))
        return Observed(sample, self._summary, *times)


@dataclass(frozen=True)
class Load:
    """What a test asks of pgbench. What it leaves open comes from the settings."""

    clients: int | None = None
    seconds: int | None = None


class LiveTrial(WorkloadTrial):
    position, by_default = 2, False
    pipelined = False  # its backlog is to show how fast plain pgbench commits

    def __init__(self, setup: Setup, workload: Workload, workers: int, load: Load) -> None:
        super().__init__(setup, workload, workers)
        settings, clients, seconds = self.settings, load.clients, load.seconds
        if clients is None:
            clients = settings.live_clients or self.recipe.chosen_clients or _CLIENTS
        if seconds is None:
            seconds = settings.live_time or settings.profile.live_seconds
        self.clients = bounded(clients, 1, MAX_CLIENTS, "clients")
        self.seconds = bounded(seconds, 1, 86_400, "seconds")
        self.warm_up = max(2 * self.clients, workers)
        if not self.recipe.uses_pgbench and not self.recipe.needs.optional:
            raise UsageError(f"{self.name} has no pgbench scripts, which live load needs")

    @classmethod
    def is_named(cls, settings: Settings) -> bool:
        return settings.live

    def unsupported(self, label: str) -> str | None:
        return super().unsupported(label) if self.recipe.uses_pgbench else "pgbench cannot drive it"

    def live_mode(self, does: str, own: Argument) -> Mode:
        seconds = Argument("seconds", "how long pgbench runs", str(math.ceil(self.seconds)))
        transactions = max(1000, int(_SCRIPTS_ROWS_PER_SECOND * self.seconds / self.recipe.work))
        arguments = [APPLY_WORKERS, seconds, own]
        return Mode(
            self.facts.family, does, arguments, transactions=transactions, clients=self.clients
        )

    def committer(self, pair: Pair, database: str) -> Committer:
        return Committer(pair, database, self.recipe, self.clients, self.settings.seed)

    def template(self, label: str, transactions: float) -> Template:
        """One with enough rows. The size is rounded up, so that rounds share it."""
        self.backlogs.cache.drop_backlogs()  # their slots would hold back the WAL written here
        (pair,) = self.backlogs.pairs([label])
        size = 2 ** math.ceil(math.log2(transactions + 4 * self.warm_up))
        return self.pool.together({pair: partial(self.backlogs.template, pair, size)})[0]

    def open(self, template: Template, arm: Arm, **options: str) -> LiveRun:
        task = partial(LiveRun, self, template, arm, **options)
        return self.pool.together({template.pair: task})[0]

    def finish(self, run: LiveRun) -> Observed:
        return self.pool.together({run.pair: run.close})[0]

    def run_round(self, arms: Sequence[Arm], method: Method, number: int) -> list[Sample]:
        self.restart_if_due(arms, number)
        return super().run_round(arms, method, number)
