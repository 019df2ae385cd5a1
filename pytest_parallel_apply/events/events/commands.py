"""A command or a reload that changes what a subscription does."""

import signal

from ...replication.steps import Stage
from .. import common
from ..common import WORKER, alter, send_a_row
from ..states import Is
from .event import NO_NEW_TABLE, Event


@Event("CREATE SUBSCRIPTION", but=NO_NEW_TABLE)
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


@Event("ALTER PUBLICATION with REFRESH", Is.LASTING | Is.SETTLED, NO_NEW_TABLE)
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


@Event("a reload that allows sync workers", but=NO_NEW_TABLE)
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
