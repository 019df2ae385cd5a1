"""What an operator does with a subscription, once: copy, refresh, stream, skip, decode by SQL.

It runs the code that no backlog does: sync workers, parallel workers, the launcher, and commands.
"""

import re
import time
from collections.abc import Callable, Mapping

from psycopg import sql

from ..errors import Hang, InvalidDrain, WrongRows
from ..postgres.database import Database, compose
from ..postgres.pair import Pair
from ..replication import rows
from ..settings.model import Profile
from ..workloads.base import Needs, Portable, Workload
from . import contexts

SETTINGS = {"track_commit_timestamp": "on"}
DECODINGS = 10  # in each step of the search for a leak
_STEPS = 4
_TABLES = """
    CREATE TABLE plain (id bigserial PRIMARY KEY, n int UNIQUE, note text);
    CREATE TABLE filtered (id int PRIMARY KEY, n int, note text);
    CREATE TABLE later (id int PRIMARY KEY);
    CREATE TABLE parted (id int PRIMARY KEY, n int) PARTITION BY HASH (id);
    CREATE TABLE even PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE odd (n int, id int PRIMARY KEY);
    ALTER TABLE parted ATTACH PARTITION odd FOR VALUES WITH (MODULUS 2, REMAINDER 1);
"""
_PUBLISH = """
    INSERT INTO filtered SELECT n, n FROM generate_series(1, 20) n;
    INSERT INTO parted SELECT n, n FROM generate_series(1, 20) n;
    INSERT INTO later VALUES (1);
    CREATE PUBLICATION chosen FOR TABLE plain, parted, filtered (id, n) WHERE (id % 4 <> 3)
        WITH (publish_via_partition_root);
"""
_WORKERS = """SELECT count(*) FROM pg_stat_activity
              WHERE backend_type ~ '^logical replication .*worker$'"""
_SLOTS_IN_USE = "SELECT count(*) FROM pg_replication_slots WHERE active"
_ROW = "INSERT INTO plain DEFAULT VALUES"
_LARGE = "INSERT INTO plain (note) SELECT repeat('x', 1000) FROM generate_series(1, 70)"
_PEEK = """SELECT count(*) FROM pg_logical_slot_{}_binary_changes('by_sql', NULL, NULL,
    'proto_version', '3', 'publication_names', 'chosen', 'messages', 'on', 'streaming', 'on')"""


class LifeCycle(Workload):
    """A subscription's life: the initial copy, refreshes, parallel apply, conflicts, a skipped
    transaction, and decoding by SQL."""

    name = "life_cycle"

    def schema(self) -> str:
        return _TABLES

    def scripts(self) -> Mapping[str, str]:
        return {"insert": _ROW}

    def _pa_portable(self) -> Portable:
        return Portable(is_whole=False)

    def _pa_needs(self, profile: Profile) -> Needs:
        return Needs(listed=True, countable=False, exact_rows=True)


class Tour:
    """`prepare` does nothing that is worth seeing, so the servers may be restarted after it."""

    def __init__(self, pair: Pair, patience: float) -> None:
        self._pair, self._patience = pair, patience
        self._name = pair.new_name("tour")
        self._publications = ["chosen"]
        self.offsets = [0, 0]  # of the logs, at its start
        self.leaks: dict[str, float] = {}  # in bytes for each decoding

    def prepare(self) -> None:
        for node in self._pair.nodes:
            node.create_database(self._name)
            node.session(self._name).execute(_TABLES)
        self._source.execute(_PUBLISH)
        self._source.execute(
            compose("ALTER DATABASE {d} SET logical_decoding_work_mem = 64", d=self._name)
        )
        has = "SELECT count(*) FROM pg_attribute WHERE attname = 'puballsequences'"
        if self._source.value(has) and self._target.value(has):
            self._source.execute("CREATE PUBLICATION numbers FOR ALL SEQUENCES")
            self._publications.append("numbers")

    @property
    def _source(self) -> Database:
        return self._pair.publisher.session(self._name)

    @property
    def _target(self) -> Database:
        return self._pair.subscriber.session(self._name)

    def take(self) -> None:
        """Raises for an error that it did not provoke, and for wrong rows."""
        self._pair.mark_logs()
        self.offsets = [node.log.size() for node in self._pair.nodes]
        self._copy()
        for stage in (self._two_phase, self._refresh, self._parallel, self._conflicts):
            stage()
            self._catch_up()
        tables = rows.published(self._source, ["chosen"])
        held = rows.digests(self._target, tables)
        for table, sent in rows.digests(self._source, tables, filtered=True).items():
            if sent != held[table]:
                raise WrongRows(f"wrong rows on {self._pair.subscriber.name}, in {table}")
        self._target.execute(compose("DROP SUBSCRIPTION {name}", name=self._name))
        self._by_sql()

    def _wait(self, what: str, done: Callable[[], object], errors: bool = False) -> None:
        began = time.monotonic()
        while not done():
            if not errors and (trouble := self._pair.trouble()):
                raise InvalidDrain(f"replication failed {what}; {trouble}")
            if (waited := time.monotonic() - began) > self._patience:
                raise Hang(f"nothing happened for {waited:.0f} s {what}")
            time.sleep(min(0.1, max(0.005, waited / 10)))

    def _alter(self, how: str) -> None:
        self._target.execute(compose(f"ALTER SUBSCRIPTION {{name}} {how}", name=self._name))

    def _catch_up(self) -> None:
        last = self._source.value(f"{_ROW} RETURNING id")
        there = "SELECT count(*) FROM plain WHERE id = %s"
        self._wait("in apply", lambda: self._target.value(there, [last]))

    def _until_ready(self) -> None:
        def ready() -> bool:
            self._source.execute(_ROW)  # for the sync workers to catch up with
            return bool(
                self._target.value("SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel")
            )

        self._wait("in the initial copy", ready)

    def _create(self, options: str) -> sql.Composed:
        return compose(
            "CREATE SUBSCRIPTION {name} CONNECTION {to} PUBLICATION {publications} "
            f"WITH (streaming = {{streaming}}, disable_on_error, {options})",
            name=self._name,
            to=sql.Literal(self._pair.publisher.conninfo(self._name)),
            publications=sql.SQL(", ").join(map(sql.Identifier, self._publications)),
            streaming=sql.Literal(self._pair.subscription["streaming"]),
        )

    def _copy(self) -> None:
        """The slot is made while a transaction is open."""
        blocked = "SELECT count(*) FROM pg_locks WHERE NOT granted"
        with self._source.connect() as slow:
            slow.execute(f"BEGIN; {_ROW}")
            self._target.begin(self._create("copy_data"))
            self._wait(
                "in CREATE SUBSCRIPTION",
                lambda: self._source.value(blocked) or self._target.has_finished(),
            )
            slow.execute("COMMIT")
        self._target.finish()
        self._until_ready()
        self._catch_up()

    def _two_phase(self) -> None:
        """A new subscription, which has two_phase in force from its start.

        Had the first one asked for it, its worker would restart after the copy. The next could then
        find the origin still in use, which is an error of our own making.
        """
        self._target.execute(compose("DROP SUBSCRIPTION {name}", name=self._name))
        self._wait("after DROP SUBSCRIPTION", lambda: not self._target.value(_WORKERS), errors=True)
        self._pair.mark_logs()
        self._target.execute(self._create("two_phase, copy_data = off"))

    def _refresh(self) -> None:
        """With two_phase in force, a new table can only be added without its rows."""
        self._source.execute("TRUNCATE later; ALTER PUBLICATION chosen ADD TABLE later")
        self._alter("REFRESH PUBLICATION WITH (copy_data = off)")
        self._source.execute("INSERT INTO later VALUES (2); ALTER TABLE later ADD n int")
        self._target.execute("ALTER TABLE later ADD n int")
        self._catch_up()
        if "numbers" in self._publications:
            self._alter("REFRESH SEQUENCES")
            self._until_ready()

    def _parallel(self) -> None:
        """Small transactions that depend on each other, and large ones that end in every way."""
        source, subscriber = self._source, self._pair.subscriber
        for number in range(1, 21):
            source.execute(f"UPDATE parted SET n = n + 1 WHERE id IN (1, {number}); {_ROW}")
        large = source.connect()
        modes = ["buffered", "immediate"] if self._pair.build.major >= 16 else [""]
        for mode in modes:  # with the second, the leader writes its workers' changes to files
            if mode:
                subscriber.reload_with("debug_logical_replication_streaming", mode)
            for end in ("COMMIT", "ROLLBACK", "PREPARE TRANSACTION 'large'"):
                large.execute(f"BEGIN; {_LARGE}; SAVEPOINT s; {_LARGE}")
                self._catch_up()  # so that it is streamed before its end is known
                large.execute(f"ROLLBACK TO s; {_ROW}; {end}")
            source.execute("COMMIT PREPARED 'large'")
            self._catch_up()
        large.close()

    def _conflicts(self) -> None:
        """Those that are only logged, and one that stops apply until its transaction is skipped."""
        source, target, log = self._source, self._target, self._pair.subscriber.log
        target.execute(
            "UPDATE filtered SET n = 0 WHERE id IN (1, 2); DELETE FROM filtered WHERE id = 4"
        )
        source.execute(
            "UPDATE filtered SET n = 1 WHERE id = 1; DELETE FROM filtered WHERE id IN (2, 4)"
        )
        self._catch_up()
        target.execute("SELECT * FROM pg_stat_subscription, pg_replication_origin_status")
        target.execute("INSERT INTO plain VALUES (-1, -1)")
        offset = log.size()
        source.execute("INSERT INTO plain VALUES (-1, -1)")
        stopped = "SELECT NOT subenabled FROM pg_subscription"
        self._wait("after a conflict", lambda: target.value(stopped), errors=True)
        if not (position := re.search(r"finished at ([0-9A-F]+/[0-9A-F]+)", log.text(offset))):
            raise InvalidDrain(f"a conflict was logged without its LSN; {self._pair.trouble()}")
        self._wait("after a conflict", lambda: not target.value(_WORKERS), errors=True)
        self._wait("after a conflict", lambda: not source.value(_SLOTS_IN_USE), errors=True)
        self._pair.mark_logs()
        self._alter(f"SKIP (lsn = '{position[1]}')")
        self._alter("ENABLE")

    def _by_sql(self) -> None:
        """One session decodes the same changes again and again, as a client that polls does."""
        source, publisher = self._source, self._pair.publisher
        source.execute(
            "SELECT pg_create_logical_replication_slot('by_sql', 'pgoutput', false, true)"
        )
        for statements in (
            "UPDATE parted SET n = 0; UPDATE filtered SET id = id + 101; TRUNCATE later",
            "INSERT INTO parted VALUES (1, 1), (99, 1) ON CONFLICT (id) DO UPDATE SET n = 2",
            "SELECT pg_logical_emit_message(n = 1, 'a', 'b') FROM generate_series(0, 1) n",
            _LARGE,
            "SET synchronous_commit = on; DELETE FROM parted",
        ):
            source.execute(statements)
        process, memories = (publisher, source.connection.info.backend_pid), []
        for _ in range(0 if publisher.is_wrapped else _STEPS):
            for _ in range(DECODINGS):
                source.execute(_PEEK.format("peek"))
            memories += contexts.read([process], self._patience)
        self.leaks = contexts.leaks(memories, DECODINGS) if memories else {}
        source.execute(_PEEK.format("get"))
        source.execute(
            f"{_ROW}; SELECT pg_replication_slot_advance('by_sql', pg_current_wal_lsn())"
        )
        source.execute("SELECT pg_drop_replication_slot('by_sql')")
