"""The death of a process, a stop, a start, and a repair."""

import signal

from ...replication.steps import Node, Stage
from .. import common
from ..common import WALSENDER, WORKER, alter, send_a_row
from ..states import Is
from .event import ANYWHERE, Event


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


@Event("a stop of the publisher", ANYWHERE | Is.SYNCHRONISED)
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
        common.restart_subscriber(s)


@Event("a stop of the subscriber", Is.CUT_OFF)
def stop_subscriber(s: Stage) -> None:
    with s.timed():
        s.stop("sub")
    s.start("sub")
    s.reload("sub", "wal_retrieve_retry_interval", "50ms")


@Event("the end of the apply worker after DISABLE", Is.CUT_OFF)
def give_up(s: Stage) -> None:
    with s.timed():
        alter(s, "DISABLE")
        s.wait("the apply worker to end", "sub", "SELECT count(pid) = 0 FROM pg_stat_subscription")
    s.reload("sub", "wal_retrieve_retry_interval", "50ms")
    alter(s, "ENABLE")


@Event("its start after the query has ended", Is.FULL, wait=5)
def free_worker(s: Stage) -> None:
    both = "SELECT count(pid) = 2 FROM pg_stat_subscription WHERE relid IS NULL"
    with s.timed():
        s.sql("sub", "SELECT pg_cancel_backend(leader_pid) FROM pg_stat_activity")
        s.finish("the query to end", "sub", "query", fails=True)
        s.wait("the other subscription's worker", "sub", both)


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
