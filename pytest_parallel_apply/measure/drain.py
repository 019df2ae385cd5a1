"""One replay of a backlog into a fresh copy of the subscriber's database, under the clock."""

import math
import re
import time
from typing import Self

import psutil
from msgspec.structs import asdict

from ..errors import InvalidDrain, ServerError
from ..postgres import processes
from ..postgres.database import Database
from ..postgres.processes import LEADER, WORKERS
from ..record import Cell, Sample
from . import content
from .backlog import CHANNEL, START_LOCK, Backlog
from .watchdog import WATCH_SECONDS, Watchdog

# A change that finds no row is only logged, and a later change can cover its tracks.
_LOST_CHANGE = re.compile(r".*conflict=\w+_(missing|deleted).*(\n.*)?")


class Drain:
    """Entering runs the warm-up and holds apply at the start marker; `start` lets it go.

    After an exception nothing is tidied here: the lab discards the whole pair.
    """

    def __init__(self, backlog: Backlog, workers: int, forced: bool, patience: float) -> None:
        self.backlog = backlog
        self.pair = backlog.pair
        self.name = self.pair.new_name("drain")
        self.keep_database = False
        self.finished = False
        self.transactions = backlog.transactions
        self.workers = workers
        self._forced = forced and workers > 0 and self.pair.build.publisher.major >= 16
        self._patience = patience
        self._watchdog = Watchdog(self.pair, patience)
        self._seconds = 0.0
        self._since: float | None = None
        self._cut_at: str | None = None

    def __enter__(self) -> Self:
        pair = self.pair
        if pair.build.subscriber.major >= 16:
            pair.subscriber.reload_with("max_parallel_apply_workers_per_subscription", self.workers)
        pair.subscriber.create_database(self.name, self.backlog.template)
        copy = "SELECT pg_copy_logical_replication_slot(%s, %s)"
        self.backlog.source.execute(copy, [self.backlog.database, self.name])
        self.connect()
        self.target.execute("SELECT pg_advisory_lock(%s)", [START_LOCK])
        pair.mark_logs()
        began = time.perf_counter()
        options = {"create_slot": "false", "copy_data": "false"}
        options |= {} if self.workers else pair.build.serial_subscription
        pair.subscribe(self.target, self.name, self.backlog.database, self._forced, **options)
        warm_up = Watchdog(pair, self._patience)
        while not self.target.notified("ready", WATCH_SECONDS):
            warm_up.look(time.perf_counter() - began)
        self._startup = time.perf_counter() - began
        self._cpu_before = self.cpu = self._cpu_now()
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if failure is None:
            self.target.execute("ROLLBACK")
            self.pair.unsubscribe(self.target, self.name, self._patience)
            self.target.close()
            if not self.keep_database:
                self.pair.subscriber.drop_database(self.name)

    def connect(self) -> None:
        self.target: Database = self.pair.subscriber.connect(self.name)
        self.target.listen(CHANNEL)

    @property
    def seconds(self) -> float:
        return self._seconds + (0 if self._since is None else time.perf_counter() - self._since)

    @property
    def cut(self) -> bool:
        return self._cut_at is not None

    def start(self) -> None:
        self._started = time.time()
        self._own_cpu = time.process_time()
        self.resume_clock()
        self.target.execute("SELECT pg_advisory_unlock(%s)", [START_LOCK])

    def resume_clock(self) -> None:
        self._since = time.perf_counter()

    def pause_clock(self) -> None:
        self._seconds, self._since = self.seconds, None

    def wait(self, seconds: float) -> bool:
        """Sleep until the end marker has been applied, at most `seconds`. Has it?"""
        until = self.seconds + seconds
        while not self.finished:
            if self.target.notified("end", min(until - self.seconds, WATCH_SECONDS)):
                self._stop()
                break
            self._watchdog.look(self.seconds)
            if self.seconds >= until:
                break
        return self.finished

    def run(self, limit: float = math.inf) -> None:
        """Drain to the end, or to the first commit after `limit` seconds."""
        self.start()
        if not self.wait(limit):
            self.cut_short()

    def cut_short(self) -> None:
        """Stop the clock at the next commit. Waiting for one tells a slow arm from a hung one."""
        position = "SELECT max(remote_lsn)::text FROM pg_replication_origin_status"
        before, since = self.target.value(position), self.seconds
        while not self.wait(max(0.002, (self.seconds - since) / 20)):
            if (now := self.target.value(position)) != before:
                self._cut_at = now
                self._stop()

    def _stop(self) -> None:
        self.pause_clock()
        self._own_cpu = time.process_time() - self._own_cpu
        self.target.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
        self.finished = True
        self.cpu = {role: now - self._cpu_before[role] for role, now in self._cpu_now().items()}

    def _cpu_now(self) -> dict[str, float]:
        try:
            return processes.cpu_seconds(self.pair.subscriber.pid)
        except psutil.Error:
            raise ServerError(f"{self.pair.subscriber.name} has died") from None

    @property
    def workers_started(self) -> int:
        """A parallel worker announces itself in the same words as its leader."""
        lines = re.findall(r"apply worker for .* has started", self.pair.subscriber_log())
        return max(0, len(lines) - 1)

    @property
    def worker_share(self) -> float:
        total = self.cpu[WORKERS] + self.cpu[LEADER]
        share = self.cpu[WORKERS] / total if total > 0 and self.workers_started else 0.0
        return min(1.0, max(0.0, share))

    def check_logs(self) -> None:
        self._watchdog.check_logs()

    def check(self) -> None:
        """Raise unless the drain counts: no error, and the right rows as the clock stopped."""
        self.check_logs()
        streamed = "SELECT stream_txns FROM pg_stat_replication_slots WHERE slot_name = %s"
        streams = self._forced and self.pair.subscription["streaming"] not in ("off", "false")
        if streams and not self.pair.publisher.admin.value(streamed, [self.name]):
            raise InvalidDrain("streaming was forced, but the publisher streamed nothing")
        if self._cut_at is not None:
            self.transactions = max(1, self.backlog.transactions_until(self._cut_at))
        else:
            self._check_rows()
        if lost := _LOST_CHANGE.search(self.pair.subscriber_log()):
            raise InvalidDrain(f"a change was lost on {self.pair.subscriber.name}:\n  {lost[0]}")

    def _check_rows(self) -> None:
        expected = self.backlog.digests
        found = content.digests(self.target, list(expected))
        if wrong := [table for table in expected if found[table] != expected[table]]:
            raise InvalidDrain(
                f"wrong rows on {self.pair.subscriber.name} at {self.workers} workers, as the "
                f"last transaction committed\n  {self.divergence(wrong) or wrong[0]}"
            )

    def divergence(self, tables: list[content.Relation]) -> str | None:
        return content.divergence(self.backlog.source, self.target, tables)

    def sample(self, cell: Cell) -> Sample:
        """The checked result of a finished drain."""
        self.check()
        suspended = re.search(r"parallel apply suspended.*", self.pair.subscriber_log())
        return Sample(
            **asdict(cell),
            round=0,
            seconds=self._seconds,
            transactions=self.transactions,
            backlog=self.backlog.transactions,
            cut=self.cut,
            workers_started=self.workers_started,
            worker_share=self.worker_share,
            startup_seconds=self._startup,
            harness_cpu_seconds=self._own_cpu,
            started=self._started,
            remark=suspended[0] if suspended else "",
        )
