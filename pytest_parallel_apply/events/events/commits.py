"""A commit of some kind."""

from ...replication.steps import Stage
from .. import common
from ..common import ROW, UNPUBLISHED, WALSENDER, alter, send_a_row
from ..states import Is
from .event import ANYWHERE, Event


@Event("a commit", ANYWHERE | Is.SETTLED)
def commit(s: Stage) -> None:
    with s.timed():
        send_a_row(s)


@Event("a commit that is not published", ANYWHERE)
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
