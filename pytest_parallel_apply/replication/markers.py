"""Marker rows, which divide the stream, and the hold, which stops the walsender at one.

To send a marker's value, the walsender must look it up in pg_ts_dict, which it has no other use
for. A lock on that catalog therefore stops it exactly there, on any build. The type has no send
function, so that a binary subscription takes the same path.
"""

import os
import time
from collections.abc import Sequence
from itertools import accumulate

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


def _commit(source: Database, mark: str | None) -> int:
    insert = "INSERT INTO {own}.marker VALUES (%s) RETURNING pg_current_wal_insert_lsn() - '0/0'"
    return int(source.value(compose(insert, own=OWN_NAME), [mark]))


class Steps:
    """Divides a database's WAL into steps. Each begins with a marker that holds, and ends in one
    that does not.

    The holding ones are numbered. No dictionary has such an OID and no cache knows that, so each
    holds even after others have.
    """

    def __init__(self, source: Database) -> None:
        self._source = source
        self._next = _UNUSED_OIDS
        self.after_each = ""  # a statement to run after each step
        table = "CREATE UNLOGGED TABLE {own}.positions (lsn pg_lsn)"
        source.execute(compose(table, own=OWN_NAME))

    def begin(self) -> int:
        self._next += 1
        return _commit(self._source, str(self._next))

    def end(self) -> int:
        position = commit(self._source)
        if self.after_each:
            self._source.execute(self.after_each)
        return position

    def in_pgbench(self, sizes: Sequence[int]) -> str:
        """Lines for the end of a script, which end each of these steps and begin the next.

        The first step must have begun. The script must be given the variable `pa_done`, as 0.
        """

        def noted(mark: str) -> str:
            return (
                f"WITH made AS (INSERT INTO {OWN_NAME}.marker VALUES ({mark}) RETURNING "
                f"pg_current_wal_insert_lsn()) INSERT INTO {OWN_NAME}.positions TABLE made;"
            )

        ends = list(accumulate(sizes))
        lines = ["\\set pa_done :pa_done + 1"]
        for end in ends:
            lines += [f"\\if :pa_done = {end}", "\\set pa_warm_up 0", noted("NULL")]
            if self.after_each:
                lines.append(f"{self.after_each};")
            if end != ends[-1]:
                self._next += 1
                lines.append(noted(f"'{self._next}'"))
            lines.append("\\endif")
        return "\n".join(lines)

    def positions(self) -> list[int]:
        """Those of the markers that pgbench has committed since this was last asked."""
        taken = compose("DELETE FROM {own}.positions RETURNING lsn - '0/0'", own=OWN_NAME)
        return sorted(int(position) for (position,) in self._source.execute(taken))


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
        publisher, subscriber = self._pair.sender.admin, self._pair.subscriber.admin
        if applied != self._since[0] or not (publisher.value(_HELD) and subscriber.value(_IDLE)):
            self._since = applied, seconds
        return seconds - self._since[1] > _STILL_SECONDS and self._since[1] > 0
