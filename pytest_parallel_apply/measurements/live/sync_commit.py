"""What the publisher's clients get when the subscription is their synchronous standby."""

import time
from functools import partial

from ...errors import InvalidDrain
from ...postgres import wal
from ...postgres.clients import Summary
from ...record import Arm, MeasurementFacts, Metric, Sample
from ...replication import costs, local_load
from ...replication.template import Template
from ...settings.model import SYNC_LEVELS
from ...settings.parsing import choice
from ...workloads.base import Workload
from ...workloads.script_modes import Argument, Mode
from ..base import Setup
from .trial import LiveRun, LiveTrial, Load

_STANDBYS = "synchronous_standby_names"
_STATE = """SELECT array_agg(pid ORDER BY pid) FROM pg_stat_replication
            WHERE sync_state = 'sync' AND state = 'streaming' HAVING count(*) = %s"""


class SyncCommitTrial(LiveTrial):
    module = "live"
    facts = MeasurementFacts(
        family="sync_commit",
        title="synchronous commit",
        metrics=(
            Metric(name="tps", title="throughput", unit="txn/s", better="higher"),
            Metric(name="commit_latency", title="commit latency", unit="ms", noise=0.01),
            Metric(
                name="tps_no_standby",
                title="with no standby",
                unit="txn/s",
                better="higher",
            ),
            Metric(name="latency_no_standby", title="with no standby", unit="ms"),
            costs.PUBLISHER_WAL,
            costs.RETAINED_WAL,
            *local_load.METRICS,
        ),
        main="tps",
        beside=("tps_no_standby", "commit_latency", "latency_no_standby"),
        method=(
            "For synchronous commit, pgbench runs as fast as it can, with the subscription as its "
            "synchronous standby. The latency is pgbench's mean for a transaction with its commit."
        ),
        parallel_apply=True,
        essential=True,
    )

    def __init__(
        self, setup: Setup, workload: Workload, workers: int, load: Load, level: str | None
    ) -> None:
        super().__init__(setup, workload, workers, load)
        self._level = choice(level or self.settings.live_sync, SYNC_LEVELS)
        self._alone: dict[str, Summary] = {}
        self._most = 0.0
        self.notes.append(f"synchronous commit: {self.clients} clients at {self._level}")

    def unsupported(self, label: str) -> str | None:
        cascading = "a commit never waits for a subscription on a standby"
        return cascading if self.setup.standby else super().unsupported(label)

    def script_mode(self) -> Mode:
        does = "and runs pgbench with the subscription as its synchronous standby"
        return self.live_mode(does, Argument("level", "synchronous_commit", self._level, "NAME"))

    def _without_standby(self, template: Template) -> Summary:
        pair = template.pair
        database = template.copy_on_publisher("alone")
        committer = self.committer(pair, database)
        committer.commit(self.warm_up)
        with pair.doing("running pgbench with no standby", 1, self.recipe.transactions_source):
            options = [f"--time={self.seconds}"]
            summary = committer.pgbench(self.clients, options, "-c synchronous_commit=local")
        pair.publisher.drop_database(database)
        return summary

    def run(self, arm: Arm) -> Sample:
        self._most = self._most or 3 * self.backlogs.commit_rate(arm.build) * self.seconds
        template = self.template(arm.build, self._most)
        if arm.build not in self._alone:
            task = partial(self._without_standby, template)
            self._alone[arm.build] = self.pool.together({template.pair: task})[0]
        # Otherwise a flush is reported only when the subscriber's WAL writer gets round to it.
        level = self.builds[arm.build].subscription.get("synchronous_commit", "on")
        run = self.open(template, arm, synchronous_commit=level)
        with run.pair.answering():
            self._load(run)
        seen, alone = self.finish(run), self._alone[arm.build]
        if not seen.summary.transactions:
            seen.sample.discounted = "pgbench committed nothing in the time"
        seen.sample.values |= {
            "tps": seen.summary.tps,
            "commit_latency": 1000 * seen.summary.latency,
            "tps_no_standby": alone.tps,
            "latency_no_standby": 1000 * alone.latency,
        }
        return seen.sample

    def _load(self, run: LiveRun) -> None:
        publisher, count = run.pair.publisher, len(run.link.names)
        publisher.reload_with(_STANDBYS, f"{count} ({', '.join(run.link.names)})")
        deadline = time.monotonic() + self.settings.hang_time
        while not (standby := publisher.admin.value(_STATE, [count])):
            if time.monotonic() > deadline:
                raise InvalidDrain("the subscription never became the synchronous standby")
            time.sleep(0.002)
        # Backends learn of a standby from the checkpointer, which has reloaded once this returns.
        publisher.admin.execute("CHECKPOINT")

        def still_synchronous() -> None:
            if publisher.admin.value(_STATE, [count]) != standby:
                time.sleep(0.2)  # for the logs
                lost = "the subscription stopped being the synchronous standby"
                raise InvalidDrain(f"{lost}\n{run.pair.trouble()}".strip())

        def watch() -> None:
            still_synchronous()
            # A walsender that misses the last commit's wake-up sleeps until the subscriber's next
            # status report. Those 10 s would count as pgbench's, and another flush ends them.
            if time.monotonic() > due:
                wal.flush(publisher)

        due = time.monotonic() + self.seconds
        run.load([f"--time={self.seconds}"], self._level, watch)
        still_synchronous()
        publisher.reload_with(_STANDBYS, "")
