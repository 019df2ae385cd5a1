"""The time to sync new tables while the apply worker is kept busy."""

import itertools
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

from msgspec.structs import asdict

from ..errors import UsageError
from ..postgres.database import Database, compose
from ..postgres.pair import Pair
from ..record import Arm, MeasurementFacts, Method, Sample
from ..record.metrics import SYNC_RATE
from ..replication import markers, messages, validity
from ..replication.demands import Demands
from ..replication.expectation import Start
from ..replication.link import Link
from ..replication.watchdog import Watchdog, check_health
from ..settings.model import MAX_CELLS, MAX_WORKERS, Settings
from ..settings.parsing import bounded
from ..workloads.base import Workload
from ..workloads.script_modes import SYNC_WORKERS, Argument, Mode
from ..workloads.script_templates import SCRIPT
from ..workloads.sync import BUSY_ROWS_PER_SECOND, SyncLoad
from .base import GridCell, Setup, Trial

_POLL_SECONDS = 0.01
_HEAD_START_SECONDS = 0.2  # so that the apply worker is busy before the sync begins
_WAL_PER_SECOND = 16 << 20
_TABLES = """
    DO $$ BEGIN FOR n IN 1..{tables} LOOP
        EXECUTE format('CREATE TABLE synced.%I (i int)', 't' || n);
        EXECUTE format('INSERT INTO synced.%I SELECT generate_series(1, %s)', 't' || n, {rows});
        COMMIT;
    END LOOP; END $$
"""
# A transaction is always open, and the clock sets the pace, so that neither the build nor the
# machine's noise changes the load. It goes on while we hold advisory lock 1.
_STAY_BUSY = """
    DO $$ DECLARE due timestamptz := clock_timestamp(); BEGIN
        WHILE NOT (SELECT pg_try_advisory_xact_lock_shared(1)) LOOP
            INSERT INTO busy SELECT 'keep busy' FROM generate_series(1, {busy});
            due := greatest(due + {busy} * interval '1 s' / {pace},
                            clock_timestamp() - interval '2 ms');
            PERFORM pg_sleep_until(due);
            COMMIT;
        END LOOP;
    END $$
"""


def time_limit(settings: Settings, load: SyncLoad) -> float:
    return settings.sync_time or settings.profile.sync_seconds * max(1, load.tables / 100)


def wal_limit(settings: Settings, load: SyncLoad) -> int:
    """How much WAL the busy publisher may write before the sync is cut."""
    return min(8 << 30, math.ceil(time_limit(settings, load)) * _WAL_PER_SECOND)


class SyncTrial(Trial):
    module, position = "tablesync", 3
    noise_of_a_round = 0.25
    facts = MeasurementFacts(
        family="tablesync",
        title="table sync",
        metrics=(SYNC_RATE,),
        main="rate",
        method=(
            "A table sync is timed from REFRESH PUBLICATION until every table is ready. Its "
            "workers are max_sync_workers_per_subscription."
        ),
    )

    def __init__(self, setup: Setup, load: SyncLoad, workers: int) -> None:
        bounded(workers, 1, MAX_WORKERS, "workers")
        super().__init__(setup, load.name, workers)
        self._load = load
        self.parameters = {"busy": load.busy, "tables": load.tables, "rows": load.rows}
        self.reference_workers = min(self.settings.sync_worker_counts)
        self.description = load.description
        extra = self.pool.large_buffers() if self.settings.profile.full else {}
        if load.tables > 2000:  # REFRESH PUBLICATION locks them all
            extra["max_locks_per_transaction"] = "256"
        self.demands = Demands(workers, extra, load.tables)

    @classmethod
    def is_named(cls, settings: Settings) -> bool:
        return not settings.copy and any(
            (settings.sync_workers, settings.sync_busy, settings.sync_tables, settings.sync_rows)
        )

    @classmethod
    def grid(
        cls, settings: Settings, workloads: Mapping[Workload, Sequence[int]]
    ) -> list[GridCell]:
        axes = (
            settings.sync_busy or settings.profile.sync_busy,
            settings.sync_tables or (SyncLoad.tables,),
            settings.sync_rows or (SyncLoad.rows,),
            settings.sync_worker_counts,
        )
        if (count := math.prod(map(len, axes))) > MAX_CELLS:
            raise UsageError(f"the grid has {count:,} cells; the limit is {MAX_CELLS:,}")
        cells = []
        for point in itertools.product(*axes):
            load = SyncLoad(*point[:3])
            files = load.tables * load.rows * 200 + (
                3 * wal_limit(settings, load) if load.busy else 0
            )
            arguments = dict(zip(("busy", "tables", "rows", "workers"), point, strict=True))
            cells.append(
                GridCell(f"{load.name}-w{point[3]}", arguments, files, settings.profile.full)
            )
        return cells

    def attachments(self) -> dict[str, dict[str, str]]:
        load = self._load
        arguments = [
            SYNC_WORKERS,
            Argument("busy", "inserts in each busy transaction", str(load.busy)),
            Argument("tables", "how many are synchronised", str(load.tables)),
            Argument("rows", "in each of them", str(load.rows)),
        ]
        does = "keeps the apply worker busy, and times the sync of new tables"
        mode = Mode("tablesync", does, arguments, {"pace": BUSY_ROWS_PER_SECOND})
        script = mode.script(f"{self.name}: {self.description}")
        return {mode.key(self.title_with_variant): {SCRIPT: script}}

    def run_round(self, arms: Sequence[Arm], method: Method, number: int) -> list[Sample]:
        self.pool.backlog_cache(None)  # a backlog's slot would hold back all the WAL written here
        self.restart_if_due(arms, number)
        return super().run_round(arms, method, number)

    def run(self, arm: Arm) -> Sample:
        (pair,) = self.pairs([arm.build])
        (link,) = self.pool.together({pair: partial(self._set_up, pair, arm.workers)})
        source = pair.publisher.session(link.name)
        with pair.answering(), self._kept_busy(pair, link.name, source):
            started = time.time()
            pair.relay.begin()
            seconds, ready = self._sync(link, source)
            pair.relay.end()
        cut = ready < self._load.tables
        # The busy publisher's transactions are not counted, so only warnings are looked for.
        logged = [message for message in messages.read(pair, 0) if message.is_warning]
        self.pool.together({pair: partial(self._finish, link, check=not cut)})
        sample = Sample(
            **asdict(self.cell(arm)),
            round=0,
            seconds=seconds,
            transactions=max(1, ready),
            backlog=self._load.tables,
            cut=cut,
            messages=logged,
            started=started,
            values={"rate": max(1, ready) / seconds},
            shortfall="the sync did not finish" if cut else "",
        )
        pair.relay.add_to(sample)
        return sample

    def _set_up(self, pair: Pair, workers: int) -> Link:
        with pair.doing(f"making {self._load.tables:,} tables"):
            pair.subscriber.reload_with("max_sync_workers_per_subscription", workers)
            link = Link(pair, "sync")
            pair.publisher.create_database(link.name)
            source = pair.publisher.session(link.name)
            for session, count in ((source, self._load.rows), (link.target, 0)):
                session.execute("CREATE SCHEMA synced; CREATE TABLE busy (note text)")
                session.execute(compose(_TABLES, tables=self._load.tables, rows=count))
            markers.install(source, link.target, all_tables=False)
            add = partial(compose, own=markers.OWN_NAME)
            source.execute(add("ALTER PUBLICATION {own} ADD TABLE busy"))
            link.create(link.name, [markers.OWN_NAME])
            source.execute(add("ALTER PUBLICATION {own} ADD TABLES IN SCHEMA synced"))
            link.wait_for_catchup(markers.commit(source), self.settings.hang_time)
        return link

    @contextmanager
    def _kept_busy(self, pair: Pair, name: str, source: Database) -> Iterator[None]:
        if not self._load.busy:
            yield
            return
        source.execute("SELECT pg_advisory_lock(1)")
        with pair.publisher.connect(name) as inserter:
            inserter.execute("SET synchronous_commit = off")
            inserter.begin(compose(_STAY_BUSY, busy=self._load.busy, pace=BUSY_ROWS_PER_SECOND))
            time.sleep(_HEAD_START_SECONDS)
            yield
            source.execute("SELECT pg_advisory_unlock(1)")
            inserter.finish()

    def _sync(self, link: Link, source: Database) -> tuple[float, int]:
        """The seconds until all tables were ready or the sync was cut, and how many were ready."""
        watchdog = Watchdog(link, math.inf)  # a sync that stands still is cut, and counts
        position = "SELECT pg_current_wal_insert_lsn() - '0/0'"
        wal_end = source.value(position) + wal_limit(self.settings, self._load)
        waiting = "SELECT count(*) FROM pg_subscription_rel WHERE srsubstate <> 'r'"
        began, polls = time.perf_counter(), 0
        link.alter("REFRESH PUBLICATION")
        while left := link.target.value(waiting):
            seconds, polls = time.perf_counter() - began, polls + 1
            watchdog.look(seconds)
            too_much = polls % 20 == 0 and source.value(position) > wal_end
            if too_much or seconds > time_limit(self.settings, self._load):
                break
            time.sleep(_POLL_SECONDS)
        seconds = time.perf_counter() - began
        check_health(link)
        return seconds, self._load.tables - left

    def _finish(self, link: Link, check: bool) -> None:
        pair, patience = link.pair, self.settings.hang_time
        source = pair.publisher.session(link.name)
        with pair.doing("checking the synced tables"):
            if check:
                link.wait_for_catchup(markers.commit(source), patience)
                wanted = Start().ending(source, [markers.OWN_NAME])
                validity.validate(link, source, wanted)
            link.stop(patience)
            link.drop_database()
            pair.publisher.drop_database(link.name)
