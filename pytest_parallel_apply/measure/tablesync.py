"""The time to sync new tables while the apply worker is kept busy."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import asdict
from psycopg import sql

from ..errors import InvalidDrain
from ..parsing import bounded
from ..postgres.build import Build
from ..postgres.database import Database, compose
from ..postgres.pair import PUBLICATION, Pair
from ..record import Round, Sample
from ..settings import MAX_WORKERS, Settings
from ..workloads.names import SyncLoad
from . import backlog, content
from .context import Context
from .trial import Arm, Trial
from .watchdog import Watchdog

_POLL_SECONDS = 0.01  # the catalog has no trigger to notify from
_WAL_PER_SECOND = 16 << 20
_TABLES = """
    DO $$ BEGIN FOR n IN 1..{tables} LOOP
        EXECUTE format('CREATE TABLE synced.%I (i int)', 't' || n);
        EXECUTE format('INSERT INTO synced.%I SELECT generate_series(1, %s)', 't' || n, {rows});
        COMMIT;
    END LOOP; END $$
"""
# Row by row through EXECUTE, which sets the pace. It goes on while we hold advisory lock 1.
_STAY_BUSY = """
    DO $$ DECLARE n bigint := 0; BEGIN
        WHILE NOT (SELECT pg_try_advisory_xact_lock_shared(1)) LOOP
            n := n + 1;
            EXECUTE 'INSERT INTO busy VALUES (''keep busy'')';
            IF n % {busy} = 0 THEN COMMIT; END IF;
        END LOOP;
    END $$
"""


def time_limit(settings: Settings, load: SyncLoad) -> float:
    return settings.sync_time or settings.profile.sync_seconds * max(1, load.tables / 100)


def wal_limit(settings: Settings, load: SyncLoad) -> int:
    """How much WAL the busy publisher may write before the sync is cut."""
    return min(8 << 30, math.ceil(time_limit(settings, load)) * _WAL_PER_SECOND)


class SyncTrial(Trial):
    family = "tablesync"

    def __init__(
        self, context: Context, load: SyncLoad, workers: int, builds: list[Build], variant: str
    ) -> None:
        bounded(workers, 1, MAX_WORKERS, "workers")
        super().__init__(context, load.name, workers, builds, variant)
        self._load = load
        self.reference_workers = min(self.settings.sync_worker_counts)
        extra = self.lab.large_buffers() if self.settings.profile.full else {}
        if load.tables > 2000:  # REFRESH PUBLICATION locks them all
            extra["max_locks_per_transaction"] = "256"
        self.describe(load.description, extra)

    def prepare(self, round_number: int) -> None:
        self.lab.shelf(None)  # a backlog's slot would hold back all the WAL written here
        if round_number % 5 == 1 and round_number > 1:
            for label in self.builds:
                self.pair(label).restart()

    def compare(self, sample: Sample, reference: Sample) -> Round:
        ratio = sample.rate / reference.rate
        if sample.cut:
            return Round(ratio, "weak" if reference.cut else "void")
        return Round(max(ratio, 1.0) if reference.cut else ratio)

    def run(self, arm: Arm) -> Sample:
        pair = self.pair(arm.build)
        name = pair.new_name("sync")
        pair.subscriber.reload_with("max_sync_workers_per_subscription", arm.workers)
        for node in pair.nodes:
            node.create_database(name)
        with pair.publisher.connect(name) as source, pair.subscriber.connect(name) as target:
            self._set_up(pair, name, source, target)
            with self._kept_busy(pair, name, source):
                started = time.time()
                seconds, ready = self._sync(pair, name, source, target)
            if ready == self._load.tables:
                self._check(pair, source, target)
            pair.unsubscribe(target, name, self.settings.hang_time)
        for node in pair.nodes:
            node.drop_database(name)
        return Sample(
            **asdict(self.cell(arm)),
            round=0,
            seconds=seconds,
            transactions=max(1, ready),
            backlog=self._load.tables,
            cut=ready < self._load.tables,
            started=started,
        )

    def _set_up(self, pair: Pair, name: str, source: Database, target: Database) -> None:
        for session, rows in ((source, self._load.rows), (target, 0)):
            session.execute("CREATE SCHEMA synced; CREATE TABLE busy (note text)")
            session.execute(compose(_TABLES, tables=self._load.tables, rows=rows))
        backlog.install_markers(source, target)
        create = "CREATE PUBLICATION {pub} FOR TABLE busy, {marker}"
        source.execute(compose(create, pub=PUBLICATION, marker=(content.HARNESS_SCHEMA, "marker")))
        target.listen(backlog.CHANNEL)
        pair.mark_logs()
        pair.subscribe(target, name, name, copy_data="false")
        add = "ALTER PUBLICATION {pub} ADD TABLES IN SCHEMA synced"
        source.execute(compose(add, pub=PUBLICATION))
        self._catch_up(pair, source, target, "ready")

    @contextmanager
    def _kept_busy(self, pair: Pair, name: str, source: Database) -> Iterator[None]:
        if not self._load.busy:
            yield
            return
        source.execute("SELECT pg_advisory_lock(1)")
        with pair.publisher.connect(name) as inserter:
            inserter.execute("SET synchronous_commit = off")
            inserter.begin(compose(_STAY_BUSY, busy=sql.Literal(self._load.busy)))
            yield
            source.execute("SELECT pg_advisory_unlock(1)")
            inserter.finish()

    def _sync(self, pair: Pair, name: str, source: Database, target: Database) -> tuple[float, int]:
        """The seconds until all tables were ready or the sync was cut, and how many were ready."""
        watchdog = Watchdog(pair, math.inf)  # a sync that stands still is cut, and counts
        position = "SELECT pg_current_wal_insert_lsn() - '0/0'"
        wal_end = source.value(position) + wal_limit(self.settings, self._load)
        waiting = "SELECT count(*) FROM pg_subscription_rel WHERE srsubstate <> 'r'"
        began, polls = time.perf_counter(), 0
        target.execute(compose("ALTER SUBSCRIPTION {name} REFRESH PUBLICATION", name=name))
        while left := target.value(waiting):
            seconds, polls = time.perf_counter() - began, polls + 1
            watchdog.look(seconds)
            too_much = polls % 20 == 0 and source.value(position) > wal_end
            if too_much or seconds > time_limit(self.settings, self._load):
                break
            time.sleep(_POLL_SECONDS)
        seconds = time.perf_counter() - began
        watchdog.check_logs()
        return seconds, self._load.tables - left

    def _catch_up(self, pair: Pair, source: Database, target: Database, marker: str) -> None:
        backlog.mark(source, marker)
        watchdog, began = Watchdog(pair, self.settings.hang_time), time.monotonic()
        while not target.notified(marker, 0.5):
            watchdog.look(time.monotonic() - began)
        watchdog.check_logs()

    def _check(self, pair: Pair, source: Database, target: Database) -> None:
        self._catch_up(pair, source, target, "end")
        tables = content.tables(source)
        sent, applied = (content.digests(session, tables) for session in (source, target))
        if wrong := [table for table in tables if sent[table] != applied[table]]:
            target.execute("BEGIN")
            found = content.divergence(source, target, wrong)
            raise InvalidDrain(f"wrong rows on {pair.subscriber.name} after the sync\n  {found}")
