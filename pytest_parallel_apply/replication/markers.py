"""Marker rows, which divide the stream, and the hold, which stops the walsender at one.

To send a marker's value, the walsender must look it up in pg_ts_dict, which it has no other use
for. A lock on that catalog therefore stops it exactly there, on any build. The type has no send
function, so that a binary subscription takes the same path.
"""

import os
import time

from ..postgres.cluster import Cluster
from ..postgres.database import Database, compose
from ..postgres.pair import Pair

OWN_NAME = f"pa_{os.urandom(6).hex()}"  # of our schema and publication; no user's can collide
SENT_BY, RECEIVED_BY = "regdictionaryout", "regdictionaryin"  # the server's own C functions

_ON_PUBLISHER = f"""
    CREATE SCHEMA {{own}};
    CREATE TYPE {{own}}.mark;
    CREATE FUNCTION {{own}}.mark_in(cstring) RETURNS {{own}}.mark
        LANGUAGE internal STABLE STRICT AS '{RECEIVED_BY}';
    CREATE FUNCTION {{own}}.mark_out({{own}}.mark) RETURNS cstring
        LANGUAGE internal STABLE STRICT AS '{SENT_BY}';
    CREATE TYPE {{own}}.mark (INPUT = {{own}}.mark_in, OUTPUT = {{own}}.mark_out, LIKE = oid);
    CREATE TABLE {{own}}.marker (mark {{own}}.mark);
"""
_ON_SUBSCRIBER = "CREATE SCHEMA {own}; CREATE TABLE {own}.marker (mark regdictionary)"
_LOCK = "BEGIN; LOCK pg_catalog.pg_ts_dict"
_BLOCKED_BY = "SELECT count(*) FROM pg_stat_replication WHERE %s = ANY(pg_blocking_pids(pid))"
_UNUSED_OIDS = 4_000_000_000
_STILL_SECONDS = 0.1
_HELD = """SELECT count(*) FROM pg_stat_activity
           WHERE backend_type = 'walsender' AND wait_event_type = 'Lock'"""
_IDLE = """SELECT bool_and(wait_event_type IS NOT DISTINCT FROM 'Activity')
           FROM pg_stat_activity WHERE backend_type ~ '^logical replication .*worker$'"""


def install(source: Database, target: Database, all_tables: bool) -> None:
    """Make the marker table, and our publication: of every table, or of that one alone."""
    what = "ALL TABLES" if all_tables else "TABLE {own}.marker"
    source.execute(compose(f"{_ON_PUBLISHER} CREATE PUBLICATION {{own}} FOR {what}", own=OWN_NAME))
    target.execute(compose(_ON_SUBSCRIBER, own=OWN_NAME))


def commit(source: Database, holds: bool = False) -> int:
    """Commit a marker. It is the first transaction to commit after the LSN that is returned."""
    return _commit(source, "simple" if holds else None)


def commit_numbered(source: Database, number: int) -> int:
    """One that holds even after others have: no dictionary has its OID, and no cache knows that."""
    return _commit(source, str(_UNUSED_OIDS + number))


def _commit(source: Database, mark: str | None) -> int:
    insert = "INSERT INTO {own}.marker VALUES (%s) RETURNING pg_current_wal_insert_lsn() - '0/0'"
    return int(source.value(compose(insert, own=OWN_NAME), [mark]))


def remove(source: Database) -> None:
    source.execute(compose("TRUNCATE {own}.marker", own=OWN_NAME))


def hold(publisher: Cluster, database: str) -> Database:
    """A session that holds the database's walsenders at their first holding marker.

    It has to be new: the first session after a change to the catalogs opens every one of them.
    """
    session = publisher.connect(database)
    session.execute(_LOCK)
    return session


class Holds:
    """Lets a walsender go from one numbered marker to the next."""

    def __init__(self, publisher: Cluster, database: str) -> None:
        self._admin = publisher.admin
        self._holder, self._spare = hold(publisher, database), publisher.connect(database)

    def is_reached(self) -> bool:
        """Whether the walsender waits for the present holder."""
        holder = self._holder.connection.info.backend_pid
        return bool(self._admin.value(_BLOCKED_BY, [holder]))

    def next(self) -> None:
        """The spare session queues behind the walsender, which so gets the lock only once."""
        self._spare.begin(compose(_LOCK))
        waiting = "SELECT count(*) FROM pg_locks WHERE pid = %s AND NOT granted"
        while not self._admin.value(waiting, [self._spare.connection.info.backend_pid]):
            time.sleep(0.0005)
        self._holder.execute("ROLLBACK")
        self._spare.finish()
        self._holder, self._spare = self._spare, self._holder

    def close(self) -> None:
        self._holder.close()
        self._spare.close()


class Standstill:
    """A walsender that batches its output reaches the hold with the warm-up's end unsent."""

    def __init__(self, pair: Pair) -> None:
        self._pair = pair
        self._since = (0, 0.0)

    def is_reached(self, applied: int, seconds: float) -> bool:
        """Whether for a while the walsender has been held, and apply has had nothing to do."""
        if seconds < _STILL_SECONDS:
            return False
        publisher, subscriber = (node.admin for node in self._pair.nodes)
        if applied != self._since[0] or not (publisher.value(_HELD) and subscriber.value(_IDLE)):
            self._since = applied, seconds
        return seconds - self._since[1] > _STILL_SECONDS and self._since[1] > 0
