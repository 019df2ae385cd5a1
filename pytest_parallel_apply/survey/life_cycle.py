"""What an operator does with a subscription, once: copy, refresh, stream, skip, decode by SQL.

It runs the code that no backlog does: sync workers, parallel workers, the launcher, and commands.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..errors import Error, WrongRows
from ..postgres.pair import Pair
from ..replication import rows, transcripts
from ..replication.steps import Stage
from ..settings.model import Profile
from ..workloads.base import Needs, Portable, Workload
from . import contexts, holdings

SETTINGS = {"track_commit_timestamp": "on"}
DECODINGS, _RESTARTS, _COPIED = 10, 4, 100  # in each step of a search for a leak
_STEPS = 4
_TABLES = """
    CREATE TABLE plain (id bigserial PRIMARY KEY, n int UNIQUE, note text);
    CREATE TABLE filtered (id int PRIMARY KEY, n int, note text);
    CREATE TABLE copied (id int PRIMARY KEY, note text DEFAULT 'a short note');
    CREATE TABLE later (id int PRIMARY KEY);
    CREATE TABLE parted (id int PRIMARY KEY, n int) PARTITION BY HASH (id);
    CREATE TABLE even PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE odd (n int, id int PRIMARY KEY);
    ALTER TABLE parted ATTACH PARTITION odd FOR VALUES WITH (MODULUS 2, REMAINDER 1);
"""
_PUBLISH = f"""
    INSERT INTO filtered SELECT n, n FROM generate_series(1, 20) n;
    INSERT INTO parted SELECT n, n FROM generate_series(1, 20) n;
    INSERT INTO later VALUES (1);
    INSERT INTO copied SELECT generate_series(1, {_COPIED * (_STEPS + 1)});
    CREATE PUBLICATION chosen FOR TABLE plain, copied, parted, filtered (id, n) WHERE (id % 4 <> 3)
        WITH (publish_via_partition_root);
"""
# A sync worker is soon gone, so it is made to log its own memory at every so many rows.
_LOG_THE_SYNC_WORKERS_MEMORY = f"""
    CREATE FUNCTION log_memory() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        PERFORM pg_log_backend_memory_contexts(pg_backend_pid()); RETURN NEW;
    END $$;
    CREATE TRIGGER log_memory BEFORE INSERT ON copied
        FOR EACH ROW WHEN (NEW.id % {_COPIED} = 0) EXECUTE FUNCTION log_memory();
    ALTER TABLE copied ENABLE REPLICA TRIGGER log_memory;
"""
_NO_WORKERS = """SELECT count(*) = 0 FROM pg_stat_activity
                 WHERE backend_type ~ '^logical replication .*worker$'"""
_LAUNCHER = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'logical replication launcher'"
_NO_SLOT_IN_USE = "SELECT count(*) = 0 FROM pg_replication_slots WHERE active"
_ROW = "INSERT INTO plain DEFAULT VALUES"
_LARGE = "INSERT INTO plain (note) SELECT repeat('x', 1000) FROM generate_series(1, 70)"
_WITH_AN_ORIGIN = (
    "SELECT pg_replication_origin_create('other')",
    "SELECT pg_replication_origin_advance('other', '0/1')",
    "SELECT pg_replication_origin_progress('other', true)",
    "SELECT pg_replication_origin_session_setup('other')",
    "SELECT pg_replication_origin_xact_setup('0/2', now()); INSERT INTO later VALUES (4)",
    "SELECT pg_replication_origin_session_progress(true)",
    "SELECT pg_replication_origin_session_reset()",
    "SELECT pg_replication_origin_drop('other')",
)
_PEEK = """SELECT count(*) FROM pg_logical_slot_{}_binary_changes('by_sql', NULL, NULL,
    'proto_version', '3', 'publication_names', 'chosen', 'messages', 'on', 'streaming', 'on')"""


class LifeCycle(Workload):
    """A subscription's life: the initial copy, refreshes, parallel apply, conflicts, a skipped
    transaction, and decoding by SQL."""

    name = "life_cycle"
    _pa_has_a_backlog = False

    def schema(self) -> str:
        return _TABLES

    def scripts(self) -> Mapping[str, str]:
        return {"insert": _ROW}

    def _pa_portable(self) -> Portable:
        return Portable(is_whole=False)

    def _pa_needs(self, profile: Profile) -> Needs:
        return Needs(listed=True, countable=False, exact_rows=True)


class PartialSerialize(LifeCycle):
    """Streamed transactions, with small ones between their parts. The subscriber has
    debug_logical_replication_streaming=immediate, so the leader writes its workers' changes to
    files."""

    # It stands apart, so that a build which fails under this developer option still has its whole
    # life cycle checked.
    name = "partial_serialize"

    def _pa_needs(self, profile: Profile) -> Needs:
        return replace(super()._pa_needs(profile), oldest_version=16)


class Tour:
    """`prepare` does nothing that is worth seeing, so the servers may be restarted after it."""

    def __init__(self, pair: Pair, patience: float, workload: Workload) -> None:
        self._pair, self._patience, self._workload = pair, patience, workload
        self._name = pair.new_name("tour")
        self._s = Stage(pair, self._name, patience, strict=True)
        self._publications = "chosen"
        self._rounds = 0  # of each search for a leak; there are none under Callgrind
        self.offsets = [0, 0]  # of the logs, at its start
        self.leaks: dict[str, dict[str, float]] = {}  # by metric

    def prepare(self) -> None:
        s = self._s
        for node in self._pair.nodes:
            node.create_database(self._name)
            node.session(self._name).execute(_TABLES)
        s.sql("pub", _PUBLISH)
        s.sql("sub", _LOG_THE_SYNC_WORKERS_MEMORY)
        s.sql("pub", "ALTER ROLE CURRENT_USER SET logical_decoding_work_mem = 64")
        has = "SELECT count(*) FROM pg_attribute WHERE attname = 'puballsequences'"
        if s.sql("pub", has) and s.sql("sub", has):
            s.sql("pub", "CREATE PUBLICATION numbers FOR ALL SEQUENCES")
            self._publications += ", numbers"

    def take(self) -> None:
        """Raises for an error that it did not provoke, and for wrong rows."""
        try:
            self._take()
        except Error as error:
            description = f"{self._workload.name}: its steps, up to the one that failed."
            error.files = transcripts.files(description, _TABLES, self._s.transcript, SETTINGS)
            raise

    def _take(self) -> None:
        self._pair.mark_logs()
        self.offsets = [node.log.size() for node in self._pair.nodes]
        self._rounds = 0 if self._pair.publisher.is_wrapped else _STEPS
        if isinstance(self._workload, PartialSerialize):
            self._through_files()
        else:
            self._whole_life()
        self._s.close()

    def _through_files(self) -> None:
        self._publications = "one_table"
        self._s.sql("pub", "CREATE PUBLICATION one_table FOR TABLE plain")
        self._s.sql("sub", self._create("two_phase, copy_data = off"))
        self._catch_up()
        self._s.reload("sub", "debug_logical_replication_streaming", "immediate")
        self._streamed()
        self._check_rows_and_drop("one_table")

    def _whole_life(self) -> None:
        self._copy()
        for stage in (
            self._two_phase,
            self._refresh,
            self._dependent,
            self._streamed,
            self._conflicts,
            self._restarts,
        ):
            stage()
            self._catch_up()
        self._check_rows_and_drop("chosen")
        self._by_sql()
        self._as_other_programs_do()

    def _check_rows_and_drop(self, publication: str) -> None:
        source, target = self._s.session("pub"), self._s.session("sub")
        if table := rows.first_that_differs(source, target, [publication]):
            raise WrongRows(f"wrong rows on {self._pair.subscriber.name}, in {table}")
        self._s.sql("sub", "DROP SUBSCRIPTION tour")

    def _alter(self, how: str) -> None:
        self._s.sql("sub", f"ALTER SUBSCRIPTION tour {how}")

    def _catch_up(self) -> None:
        self._s.note("id", "pub", f"{_ROW} RETURNING id")
        self._s.wait("a row to arrive", "sub", "SELECT count(*) = 1 FROM plain WHERE id = :'id'")

    def _until_ready(self) -> None:
        ready = "SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel"
        self._s.wait("the initial copy", "sub", ready, nudge=_ROW)  # for it to catch up with

    def _until_stopped(self) -> None:
        self._s.wait("the workers to end", "sub", _NO_WORKERS, errors=True)
        self._s.wait("the walsender to end", "pub", _NO_SLOT_IN_USE, errors=True)
        self._pair.mark_logs()

    def _create(self, options: str) -> str:
        streaming = self._pair.subscription["streaming"]
        return (
            f"CREATE SUBSCRIPTION tour CONNECTION :'publisher' PUBLICATION {self._publications} "
            f"WITH (streaming = {streaming}, disable_on_error, {options})"
        )

    def _note_leaks(self, metric: str, steps: Sequence[holdings.Held], each: int) -> None:
        if len(steps) >= _STEPS:
            self.leaks[metric] = holdings.leaks(steps[-_STEPS:], each)

    def _copy(self) -> None:
        """The slot is made while a transaction is open."""
        s, offset = self._s, self._pair.subscriber.log.size()
        blocked = "SELECT count(*) FROM pg_locks WHERE NOT granted"
        s.sql("pub", f"BEGIN; {_ROW}", session="slow")
        s.begin("sub", self._create("copy_data"), "creating")
        creating = s.session("sub", "creating")
        s.until("CREATE SUBSCRIPTION", lambda: s.peek("pub", blocked) or creating.has_finished())
        s.sql("pub", "COMMIT", session="slow")
        s.finish("CREATE SUBSCRIPTION", "sub", "creating")
        self._until_ready()
        self._catch_up()
        logged = contexts.in_turn(self._pair.subscriber.log.text(offset))
        self._note_leaks("sync_leak", [dict(each) for each in logged], _COPIED)

    def _two_phase(self) -> None:
        """A new subscription, which has two_phase in force from its start.

        Had the first one asked for it, its worker would restart after the copy. The next could then
        find the origin still in use, which is an error of our own making.
        """
        self._s.sql("sub", "DROP SUBSCRIPTION tour")
        self._until_stopped()
        self._s.sql("sub", self._create("two_phase, copy_data = off"))

    def _refresh(self) -> None:
        """With two_phase in force, a new table can only be added without its rows."""
        s = self._s
        s.sql("pub", "TRUNCATE later; ALTER PUBLICATION chosen ADD TABLE later")
        self._alter("REFRESH PUBLICATION WITH (copy_data = off)")
        s.sql("pub", "INSERT INTO later VALUES (2); ALTER TABLE later ADD n int")
        s.sql("sub", "ALTER TABLE later ADD n int")
        self._catch_up()
        if "numbers" in self._publications:
            self._alter("REFRESH SEQUENCES")
            self._until_ready()

    def _dependent(self) -> None:
        """Small transactions that depend on each other."""
        for number in range(1, 21):
            self._s.sql("pub", f"UPDATE parted SET n = n + 1 WHERE id IN (1, {number}); {_ROW}")

    def _streamed(self) -> None:
        """Large transactions that end in every way."""
        s = self._s
        for end in ("COMMIT", "ROLLBACK", "PREPARE TRANSACTION 'large'"):
            s.sql("pub", f"BEGIN; {_LARGE}; SAVEPOINT s; {_LARGE}", session="large")
            self._catch_up()  # so that it is streamed before its end is known
            s.sql("pub", f"ROLLBACK TO s; {_ROW}; {end}", session="large")
        s.sql("pub", "COMMIT PREPARED 'large'")
        self._catch_up()

    def _conflicts(self) -> None:
        """Those that are only logged, and those that stop apply until they are skipped."""
        s = self._s
        s.sql(
            "sub", "UPDATE filtered SET n = 0 WHERE id IN (1, 2); DELETE FROM filtered WHERE id = 4"
        )
        s.sql(
            "pub", "UPDATE filtered SET n = 1 WHERE id = 1; DELETE FROM filtered WHERE id IN (2, 4)"
        )
        self._catch_up()
        s.sql("sub", "SELECT * FROM pg_stat_subscription, pg_replication_origin_status")
        self._skip("INSERT INTO plain VALUES (-1, -1)")
        s.sql("pub", "INSERT INTO plain VALUES (-2, -2)")
        self._catch_up()
        s.sql("sub", "UPDATE plain SET n = -4 WHERE id = -2")
        self._skip("UPDATE plain SET n = -4 WHERE id = -1", on_both=False)
        s.sql("sub", "UPDATE plain SET n = CASE id WHEN -2 THEN -2 END WHERE id IN (-1, -2)")
        s.sql("pub", "UPDATE plain SET n = NULL WHERE id = -1")

    def _skip(self, conflicting: str, on_both: bool = True) -> None:
        s = self._s
        if on_both:
            s.sql("sub", conflicting)
        offset = self._pair.subscriber.log.size()
        s.sql("pub", conflicting)
        s.wait("a conflict", "sub", "SELECT NOT subenabled FROM pg_subscription", errors=True)
        s.expect_error("sub", r"finished at ([0-9A-F]+/[0-9A-F]+)", "failed", offset)
        self._until_stopped()
        self._alter("SKIP (lsn = :'failed')")
        self._alter("ENABLE")

    def _restarts(self) -> None:
        """The launcher starts the worker again and again."""
        node, steps = self._pair.subscriber, list[holdings.Held]()
        launcher = self._s.peek("sub", _LAUNCHER)
        for _ in range(self._rounds):
            for _ in range(_RESTARTS):
                self._catch_up()
                self._alter("DISABLE")
                self._until_stopped()
                self._alter("ENABLE")
            self._catch_up()
            steps += holdings.of_processes(node, [launcher], self._patience).values()
        self._note_leaks("launcher_leak", steps, _RESTARTS)

    def _by_sql(self) -> None:
        """One session decodes the same changes again and again, as a client that polls does."""
        s, steps = self._s, list[holdings.Held]()
        s.sql("pub", "SELECT pg_create_logical_replication_slot('by_sql', 'pgoutput', false, true)")
        for statements in (
            "UPDATE parted SET n = 0; UPDATE filtered SET id = id + 101; TRUNCATE later",
            "INSERT INTO parted VALUES (1, 1), (99, 1) ON CONFLICT (id) DO UPDATE SET n = 2",
            "SELECT pg_logical_emit_message(n = 1, 'a', 'b') FROM generate_series(0, 1) n",
            _LARGE,
            "SET synchronous_commit = on; DELETE FROM parted",
        ):
            s.sql("pub", statements, session="reader")
        reader = s.session("pub", "reader").connection.info.backend_pid
        for _ in range(self._rounds):
            for _ in range(DECODINGS):
                s.sql("pub", _PEEK.format("peek"), session="reader")
            steps += holdings.of_processes(self._pair.publisher, [reader], self._patience).values()
        self._note_leaks("decode_leak", steps, DECODINGS)
        s.sql("pub", "INSERT INTO later VALUES (3); ALTER TABLE later ADD m int; DELETE FROM later")
        s.sql("pub", "VACUUM FULL pg_attribute")  # so decoding must follow its rows to a new file
        s.sql("pub", _PEEK.format("get"), session="reader")
        s.sql("pub", f"{_ROW}; SELECT pg_replication_slot_advance('by_sql', pg_current_wal_lsn())")
        s.sql("pub", "SELECT pg_drop_replication_slot('by_sql')")

    def _as_other_programs_do(self) -> None:
        """They make a slot with a snapshot for their own copy, and keep an origin of their own."""
        with self._pair.publisher.connect_for_replication(self._name) as walsender:
            walsender.execute("CREATE_REPLICATION_SLOT other LOGICAL pgoutput (SNAPSHOT 'export')")
            walsender.execute("DROP_REPLICATION_SLOT other")
        for statement in _WITH_AN_ORIGIN:
            self._s.sql("sub", statement, session="other")
