"""A backlog: WAL recorded once behind a slot that is never read, and the pages to apply it to."""

import math

from psycopg import sql

from ..errors import QueryError, WorkloadError
from ..postgres import clients
from ..postgres.cluster import Cluster
from ..postgres.database import Database, compose
from ..postgres.pair import PUBLICATION, Pair
from ..workloads.base import Workload
from ..workloads.builtin import Hot, Indep, Stream, Tpcb
from . import content

CLIENTS = 8
CHANNEL = "pa_marker"
START_LOCK = 0x70615F7374617274  # an advisory lock, which holds a drain at its start marker

_MARKERS = f"""
    CREATE SCHEMA IF NOT EXISTS {content.HARNESS_SCHEMA};
    CREATE TABLE IF NOT EXISTS {content.HARNESS_SCHEMA}.marker (name text);
"""
_MARKER_TRIGGER = f"""
    CREATE OR REPLACE FUNCTION {content.HARNESS_SCHEMA}.on_marker() RETURNS trigger
    LANGUAGE plpgsql AS $$ BEGIN
        IF NEW.name = 'start' THEN PERFORM pg_advisory_xact_lock_shared({START_LOCK});
        ELSE PERFORM pg_notify('{CHANNEL}', NEW.name);
        END IF;
        RETURN NULL;
    END $$;
    CREATE OR REPLACE TRIGGER on_marker AFTER INSERT ON {content.HARNESS_SCHEMA}.marker
        FOR EACH ROW EXECUTE FUNCTION {content.HARNESS_SCHEMA}.on_marker();
    ALTER TABLE {content.HARNESS_SCHEMA}.marker ENABLE ALWAYS TRIGGER on_marker;
"""


def install_markers(source: Database, target: Database) -> None:
    source.execute(_MARKERS)
    target.execute(_MARKERS + _MARKER_TRIGGER)


def mark(source: Database, name: str) -> None:
    """Commit a marker. The subscriber announces it when it has committed it too."""
    source.execute("SET synchronous_commit = on")
    source.execute(f"INSERT INTO {content.HARNESS_SCHEMA}.marker VALUES (%s)", [name])


class Backlog:
    """The WAL is: warm-up, marker `ready`, marker `start`, the transactions, marker `end`."""

    def __init__(self, pair: Pair, database: str, template: str) -> None:
        self.pair = pair
        self.database = database  # on the publisher; also the name of the slot
        self.template = template  # on the subscriber
        self.transactions = 0
        self.streamed = 0
        self.digests: content.Digests = {}
        self._start_lsn = "0/0"

    @property
    def source(self) -> Database:
        return self.pair.publisher.session(self.database)

    def open(self, source: Database) -> None:
        with self.pair.subscriber.connect(self.template) as target:
            install_markers(source, target)
        if not source.value("SELECT true FROM pg_publication WHERE pubname = %s", [PUBLICATION]):
            source.execute(compose("CREATE PUBLICATION {pub} FOR ALL TABLES", pub=PUBLICATION))
        source.execute("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", [self.database])

    def end_warm_up(self, source: Database) -> None:
        mark(source, "ready")
        mark(source, "start")
        self._start_lsn = source.value("SELECT pg_current_wal_insert_lsn()::text")

    def seal(self, source: Database) -> None:
        mark(source, "end")
        commits, self.streamed = self._commits(None)
        self.transactions = commits - 1
        self.digests = content.digests(source, content.tables(source))

    def transactions_until(self, lsn: str) -> int:
        return min(self._commits(lsn)[0], self.transactions)

    def _commits(self, until: str | None) -> tuple[int, int]:
        """How many transactions pgoutput sends after the start marker, and how many it streams."""
        rows = self.source.execute(
            """SELECT count(*), count(*) FILTER (WHERE get_byte(data, 0) = ascii('c'))
               FROM pg_logical_slot_peek_binary_changes(%s, %s, NULL, 'proto_version', '2',
                    'streaming', 'on', 'binary', 'false', 'publication_names', %s)
               WHERE lsn > %s AND get_byte(data, 0) IN (ascii('C'), ascii('c'))""",
            [self.database, until, PUBLICATION, self._start_lsn],
        )
        return rows[0][0], rows[0][1]

    def drop_slot(self) -> None:
        self.pair.publisher.admin.execute(
            "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots "
            "WHERE slot_name = %s",
            [self.database],
        )

    def drop(self) -> None:
        self.drop_slot()
        self.pair.publisher.drop_database(self.database)
        self.pair.subscriber.drop_database(self.template)


def record(pair: Pair, workload: Workload, transactions: int, workers: int, seed: int) -> Backlog:
    """Commit about `transactions` of a workload, after a warm-up that can start `workers`."""
    name = pair.new_name("backlog")
    backlog = Backlog(pair, name, name)
    main = _shares(transactions)
    warm_up = _shares(max(workers, min(transactions // 20, 8 * workers)))
    warm = math.prod(warm_up)
    for node in pair.nodes:
        node.create_database(name)
        _run_sql(node, name, workload, "schema", workload.schema())
    _run_sql(pair.publisher, name, workload, "load", workload.load(warm + math.prod(main)))
    scripts = {workload._source(key): text for key, text in workload.scripts().items()}

    def commit(shares: tuple[int, int], first: int) -> None:
        count, each = shares
        variables = {"pa_first": first, "pa_clients": count, "pa_warm_up": int(not first)}
        options = [*(f"-D{k}={v}" for k, v in variables.items()), *workload.pgbench_options()]
        clients.commit(
            pair.publisher, name, scripts, options, clients=count, each=each, seed=seed + first
        )

    with pair.publisher.connect(name) as source:
        _apply_settings(source, name, workload)
        with pair.subscriber.connect(name) as target:
            content.copy_rows(source, target, pair.publisher.folder / "rows.copy")
        _run_sql(pair.subscriber, name, workload, "subscriber", workload.subscriber())
        backlog.open(source)
        commit(warm_up, 0)
        backlog.end_warm_up(source)
        commit(main, warm)
        backlog.seal(source)
    if not backlog.transactions:
        raise WorkloadError(
            f"{', '.join(scripts)}: no replicated change in {math.prod(main):,} transactions; "
            "a script must insert, update or delete rows of a logged table"
        )
    return backlog


def _run_sql(node: Cluster, database: str, workload: Workload, part: str, text: str) -> None:
    """A user's SQL needs psql, for its commands and line numbers. Ours is quicker without."""
    if type(workload) not in (Hot, Indep, Stream, Tpcb):
        clients.run_sql(node, database, text, workload._source(part))
    elif text:
        with node.connect(database) as session:
            session.execute(text)


def _shares(transactions: int) -> tuple[int, int]:
    """The clients, and the transactions for each."""
    count = min(CLIENTS, transactions)
    return count, math.ceil(transactions / count)


def _apply_settings(source: Database, database: str, workload: Workload) -> None:
    for name, value in workload.publisher_settings().items():
        alter = "ALTER DATABASE {database} SET {name} = {value}"
        try:
            source.execute(compose(alter, database=database, name=name, value=sql.Literal(value)))
        except QueryError as error:
            raise WorkloadError(
                f"{workload._source('publisher_settings')}: {error.cause}"
            ) from None
