"""The things that can happen to a subscription. Each function times how soon one takes effect."""

import signal
from collections.abc import Callable
from dataclasses import dataclass

from ..replication.steps import Node, Stage
from . import common, idling
from .common import ROW, UNPUBLISHED, WALSENDER, WORKER, alter, send_a_row
from .states import Is

Steps = Callable[[Stage], dict[str, float] | None]  # an event may give further metrics


@dataclass(frozen=True)
class Event:
    """Used as a decorator. It meets each state that is like `where`, and not like `but`."""

    words: str
    where: Is = Is.LASTING
    but: Is = Is(0)  # noqa: RUF009
    wait: float = 0  # seconds that PostgreSQL makes it wait on purpose
    seconds: float = 0  # that its other steps take, if they are slow

    def __call__(self, steps: Steps) -> None:
        EVENTS[steps.__name__] = self, steps


EVENTS: dict[str, tuple[Event, Steps]] = {}
_ANYWHERE = Is.LASTING | Is.FLEETING
_NO_NEW_TABLE = Is.IN_A_TRANSACTION | Is.AWAITED | Is.SYNCING
_STRETCH = 3  # seconds


@Event("a commit", _ANYWHERE | Is.SETTLED)
def commit(s: Stage) -> None:
    with s.timed():
        send_a_row(s)


@Event("a commit that is not published", _ANYWHERE)
def unpublished_commit(s: Stage) -> None:
    passed = f"SELECT replay_lsn >= :'lsn' FROM pg_stat_replication WHERE pid = ({WALSENDER})"
    common.until_confirmed(s)
    with s.timed():
        s.sql("pub", UNPUBLISHED)
        s.note("lsn", "pub", "SELECT pg_current_wal_flush_lsn()")
        s.wait("replay_lsn to pass it", "pub", passed)


@Event("a series of synchronous commits", but=Is.AWAITED)
def synchronous_commits(s: Stage) -> None:
    alter(s, "SET (synchronous_commit = local)")
    s.reload("pub", "synchronous_standby_names", "watched")
    s.wait(
        "a synchronous standby",
        "pub",
        "SELECT bool_or(sync_state = 'sync') FROM pg_stat_replication",
    )
    with s.timed():
        for level in ("remote_write", "on", "remote_apply"):
            for statement in (ROW, UNPUBLISHED):
                s.begin("pub", f"SET synchronous_commit = {level}; {statement}", "writer")
                s.finish("a synchronous commit", "pub", "writer")


@Event("CREATE SUBSCRIPTION", but=_NO_NEW_TABLE)
def create(s: Stage) -> None:
    s.sql("pub", "INSERT INTO later DEFAULT VALUES; CREATE PUBLICATION passing FOR TABLE later")
    with s.timed():
        common.subscribe(s, "second", "passing")
        common.until_ready(s, "later")


@Event("DROP SUBSCRIPTION", but=Is.TWO_PHASE)
def drop(s: Stage) -> None:
    with s.timed():
        s.begin("sub", "DROP SUBSCRIPTION watched", "admin")
        s.finish("DROP SUBSCRIPTION to return", "sub", "admin")


@Event("DISABLE")
def disable(s: Stage) -> None:
    with s.timed():
        alter(s, "DISABLE")
        common.until_stopped(s)
    alter(s, "ENABLE")


@Event("ENABLE soon after DISABLE")
def enable(s: Stage) -> None:
    alter(s, "DISABLE")
    common.until_stopped(s)
    with s.timed():
        alter(s, "ENABLE")
        send_a_row(s)


def _restart_by(s: Stage, how: str) -> None:
    """No row is sent, since that would wake the worker."""
    s.note("old", "sub", WORKER)
    with s.timed():
        alter(s, how)
        s.wait("the worker to restart", "sub", f"SELECT ({WORKER}) <> :'old'")


@Event("a change of an option", Is.LASTING | Is.SETTLED)
def set_option(s: Stage) -> None:
    _restart_by(s, "SET (binary = true)")


@Event("a change of the connection")
def set_connection(s: Stage) -> None:
    s.note("other", "pub", "SELECT :'publisher' || ' connect_timeout=60'")
    _restart_by(s, "CONNECTION :'other'")


@Event("a change of the publications")
def set_publication(s: Stage) -> None:
    _restart_by(s, "ADD PUBLICATION of_items_too WITH (refresh = false)")


@Event("a change of the owner")
def set_owner(s: Stage) -> None:
    _restart_by(s, "OWNER TO heir")


@Event("a change of the name", but=Is.AWAITED)
def rename(s: Stage) -> None:
    _restart_by(s, "RENAME TO renamed")


@Event("ALTER PUBLICATION with REFRESH", Is.LASTING | Is.SETTLED, _NO_NEW_TABLE)
def refresh(s: Stage) -> None:
    common.publish_later(s)
    with s.timed():
        alter(s, "REFRESH PUBLICATION")
        common.until_ready(s, "later")


@Event("the end of the copy", Is.SYNCING)
def end_of_copy(s: Stage) -> None:
    with s.timed():
        s.sql("sub", "ROLLBACK", session="brake")
        common.until_ready(s, "later")


@Event("the removal of that table", Is.SYNCING)
def unpublish(s: Stage) -> None:
    s.sql("pub", "ALTER PUBLICATION spare DROP TABLE later; DELETE FROM later")
    with s.timed():
        alter(s, "REFRESH PUBLICATION")
        s.wait("its sync worker to end", "sub", "SELECT count(relid) = 0 FROM pg_stat_subscription")


@Event("a reload that allows sync workers", but=_NO_NEW_TABLE)
def allow_sync(s: Stage) -> None:
    s.reload("sub", "max_sync_workers_per_subscription", "0")
    common.publish_later(s)
    alter(s, "REFRESH PUBLICATION")
    with s.timed():
        s.reload("sub", "max_sync_workers_per_subscription", "2")
        common.until_ready(s, "later")


@Event("a reload that asks for fewer standbys", Is.AWAITED)
def fewer_standbys(s: Stage) -> None:
    common.until_confirmed(s)
    with s.timed():
        s.reload("pub", "synchronous_standby_names", "watched")
        s.finish("the commit to return", "pub", "waiting")


@Event("a reload that shortens the wait for a restart", Is.PLAIN)
def shorter_retry(s: Stage) -> None:
    s.signal("sub", WORKER, signal.SIGTERM)
    common.until_stopped(s)
    with s.timed():
        s.reload("sub", "wal_retrieve_retry_interval", "10ms")
        send_a_row(s)


def _death(s: Stage, node: Node, process: str) -> None:
    s.note("old", "sub", WORKER)
    with s.timed():
        s.signal(node, process, signal.SIGTERM)
        s.wait("the worker to restart", "sub", f"SELECT ({WORKER}) <> :'old'")
        send_a_row(s)


@Event("the restart after the apply worker's death", Is.MORTAL, wait=5)
def worker_dies(s: Stage) -> None:
    _death(s, "sub", WORKER)


@Event("the restart after the walsender's death", Is.MORTAL, wait=5)
def walsender_dies(s: Stage) -> None:
    _death(s, "pub", WALSENDER)


@Event("the restart after the sync worker's death", Is.SYNCING, wait=5)
def sync_worker_dies(s: Stage) -> None:
    with s.timed():
        s.signal("sub", "SELECT pid FROM pg_stat_subscription WHERE relid > 0", signal.SIGTERM)
        s.sql("sub", "ROLLBACK", session="brake")
        common.until_ready(s, "later")


@Event("a stop of the publisher", _ANYWHERE | Is.SYNCHRONISED)
def stop_publisher(s: Stage) -> None:
    with s.timed():
        s.stop("pub")
    s.start("pub")
    s.reload("sub", "wal_retrieve_retry_interval", "50ms")


@Event("a start of the publisher", Is.PLAIN | Is.SETTLED, wait=5)
def start_publisher(s: Stage) -> None:
    s.stop("pub")
    with s.timed():
        s.start("pub")
        send_a_row(s)


@Event("a stop and a start of the subscriber", wait=0.3)
def restart_subscriber(s: Stage) -> None:
    with s.timed():
        s.stop("sub")
        s.wait("the walsender to end", "pub", f"SELECT ({WALSENDER}) IS NULL")
        s.start("sub")
        send_a_row(s)


@Event("the repair of an error", but=Is.BUSY | Is.SYNCING)
def repair(s: Stage) -> None:
    alter(s, "SET (disable_on_error = true)")
    s.sql("sub", "INSERT INTO items VALUES (-1)")
    offset = s.node("sub").log.size()
    s.sql("pub", "INSERT INTO items VALUES (-1)")
    s.expect_error("sub", r"finished at ([0-9A-F]+/[0-9A-F]+)", "failed", offset)
    s.wait("the error to disable it", "sub", "SELECT bool_or(NOT subenabled) FROM pg_subscription")
    common.until_stopped(s)
    with s.timed():
        alter(s, "SKIP (lsn = :'failed')")
        alter(s, "ENABLE")
        send_a_row(s)


@Event("the release of WAL by checkpoints", but=Is.IN_A_TRANSACTION | Is.AWAITED)
def checkpoint(s: Stage) -> None:
    s.note("old", "pub", "SELECT pg_current_wal_flush_lsn()")
    moved = "SELECT restart_lsn >= :'old' FROM pg_replication_slots WHERE slot_name = 'watched'"
    with s.timed():
        s.wait("restart_lsn to move on", "pub", moved, nudge="CHECKPOINT")


@Event("a reload that turns on the synchronisation of slots", Is.WITH_A_STANDBY)
def sync_slots(s: Stage) -> None:
    with s.timed():
        s.reload("standby", "sync_replication_slots", "on")
        common.until_synchronised(s)


@Event("a commit that the standby must have first", Is.WITH_A_STANDBY | Is.SYNCHRONISED)
def standby_first(s: Stage) -> None:
    s.reload("pub", "synchronized_standby_slots", "pa_standby")
    with s.timed():
        for _ in range(3):
            send_a_row(s)


@Event("a promotion of the standby", Is.SYNCHRONISED)
def promote(s: Stage) -> None:
    s.reload("pub", "synchronized_standby_slots", "pa_standby")
    alter(s, "DISABLE")
    common.until_stopped(s)
    s.stop("pub")
    with s.timed():
        s.promote()
        alter(s, "CONNECTION :'standby'")
        alter(s, "ENABLE")
        send_a_row(s)


@Event("nothing at all", Is.LASTING | Is.SETTLED | Is.SYNCHRONISED, Is.BUSY, seconds=2)
def nothing(s: Stage) -> dict[str, float]:
    common.until_confirmed(s)
    return idling.measure(s)


def _stretch(s: Stage, work: str, node: Node = "pub", process: str = WALSENDER) -> None:
    """The process has a little work, which is made to last for twice the longer timeout.

    It is read back from disk. In memory it would be quicker, and freeing it is silent on any build.
    """
    s.sql("pub", "ALTER ROLE postgres SET logical_decoding_work_mem = '1MB'")
    s.note("old", "sub", WORKER)
    alter(s, "SET (streaming = off)")
    s.wait("the worker to restart", "sub", f"SELECT ({WORKER}) <> :'old'")
    s.sql("pub", f"BEGIN; {work}", session="writer")
    s.sql("pub", UNPUBLISHED)
    common.until_confirmed(s)
    s.reload("sub", "wal_receiver_timeout", "1500ms")
    s.reload("pub", "wal_sender_timeout", "1s")
    s.slowed(node, process, _STRETCH, "COMMIT")
    with s.timed():
        send_a_row(s)


@Event("a commit after long decoding of rows that are not published", Is.PLAIN, seconds=4)
def silent_rows(s: Stage) -> None:
    _stretch(s, f"INSERT INTO hidden SELECT '' FROM generate_series(1, {common.SILENT_ROWS})")


@Event("a commit after long decoding of DDL that rewrites a table", Is.PLAIN, seconds=4)
def silent_ddl(s: Stage) -> None:
    rows = f"SELECT generate_series(1, {common.SILENT_ROWS}) n"
    s.sql("pub", f"CREATE MATERIALIZED VIEW passing AS {rows} WITH NO DATA")
    _stretch(s, "REFRESH MATERIALIZED VIEW passing")


@Event("a commit after long apply", Is.PLAIN, seconds=4)
def slow_apply(s: Stage) -> None:
    _stretch(s, "INSERT INTO items (note) SELECT '' FROM generate_series(1, 10000)", "sub", WORKER)
