"""The states that a subscription can be in when something happens.

Each function starts from a subscription that has just sent its first row. It brings the state
about, yields while the event happens, and then ends whatever it has left open.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from enum import Flag, auto

from ..replication.steps import Stage
from . import common
from .common import ROW, UNPUBLISHED


class Is(Flag):
    """What a state is like. An event says by these where it makes sense."""

    PLAIN = auto()  # nothing has been done yet
    LASTING = auto()  # it stays so while the event is being prepared
    FLEETING = auto()  # it is over within a moment, or with the next commit
    SETTLED = auto()  # the worker is older than wal_retrieve_retry_interval
    MORTAL = auto()  # it holds something that the death of a process would lose
    BUSY = auto()
    IN_A_TRANSACTION = auto()  # no slot can be made meanwhile, and none moves on
    TWO_PHASE = auto()
    SYNCING = auto()
    AWAITED = auto()  # a commit waits for a synchronous standby
    WITH_A_STANDBY = auto()  # to which the slot can be synchronised
    SYNCHRONISED = auto()
    CUT_OFF = auto()  # the publisher answers nobody
    STANDBY_CUT_OFF = auto()
    FULL = auto()  # no further worker can start


@dataclass(frozen=True)
class State:
    """Used as a decorator, it takes its name and its steps from the function."""

    words: str
    traits: Is
    seconds: float = 0  # that it takes to bring about
    oldest_version: int = 15

    def __call__(self, steps: Callable[[Stage], Iterator[None]]) -> None:
        STATES[steps.__name__] = self, contextmanager(steps)


STATES: dict[str, tuple[State, Callable[[Stage], AbstractContextManager[None]]]] = {}
_OVER_A_PAGE = "INSERT INTO hidden SELECT repeat('x', 1000) FROM generate_series(1, 12)"
_IN_A_WORKER = """SELECT set_config(name, 'on', false) FROM pg_settings
                  WHERE name IN ('debug_parallel_query', 'force_parallel_mode')"""
_SERVING_OTHER_NODES = """SELECT pid FROM pg_stat_activity
                          WHERE backend_type = 'walsender' OR application_name ~ 'slotsync'"""


@State("on a subscription that has just started", Is.PLAIN | Is.LASTING | Is.MORTAL)
def new(s: Stage) -> Iterator[None]:
    yield


@State("on an idle subscription", Is.LASTING, 1.2)
def idle(s: Stage) -> Iterator[None]:
    s.sleep(1.2)
    yield


@State("on a subscription that has long been idle", Is.SETTLED | Is.MORTAL, 5.2)
def long_idle(s: Stage) -> Iterator[None]:
    s.sleep(5.2)
    yield


@State("on a busy subscription", Is.LASTING | Is.BUSY)
def busy(s: Stage) -> Iterator[None]:
    loop = f"DO $$ BEGIN LOOP {ROW}; COMMIT; PERFORM pg_sleep(0.03); END LOOP; END $$"
    s.begin("pub", loop, "load")
    yield
    if s.has_session("pub", "load"):
        s.sql("pub", "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE query ^@ 'DO'")
        s.finish("the load to end", "pub", "load", fails=True)


@State("after a commit that is not published", Is.FLEETING)
def unpublished(s: Stage) -> Iterator[None]:
    s.sql("pub", UNPUBLISHED)
    yield


def _unflushed(s: Stage, statement: str, end: str) -> Iterator[None]:
    common.until_confirmed(s)
    s.sql("pub", f"BEGIN; SET LOCAL synchronous_commit = off; {statement}; {end}")
    yield


@State("after a short commit that is not flushed", Is.FLEETING)
def unflushed(s: Stage) -> Iterator[None]:
    return _unflushed(s, UNPUBLISHED, "COMMIT")


@State("after a commit of over a page that is not flushed", Is.FLEETING)
def unflushed_page(s: Stage) -> Iterator[None]:
    return _unflushed(s, _OVER_A_PAGE, "COMMIT")


@State("after a short rollback", Is.FLEETING)
def aborted(s: Stage) -> Iterator[None]:
    return _unflushed(s, UNPUBLISHED, "ROLLBACK")


@State("after a rollback of over a page", Is.FLEETING)
def aborted_page(s: Stage) -> Iterator[None]:
    return _unflushed(s, _OVER_A_PAGE, "ROLLBACK")


@State("after over a page of WAL of no transaction", Is.FLEETING)
def stray_page(s: Stage) -> Iterator[None]:
    return _unflushed(s, "SELECT pg_logical_emit_message(false, '', repeat('x', 9000))", "ROLLBACK")


def _open(s: Stage, statement: str) -> Iterator[None]:
    s.sql("pub", f"BEGIN; {statement}", session="open")
    if statement != ROW:
        common.send_a_row(s)  # by which time it has been streamed
    yield
    if s.has_session("pub", "open"):
        s.sql("pub", "COMMIT", session="open")


@State("while a transaction is open", Is.LASTING | Is.IN_A_TRANSACTION)
def open_transaction(s: Stage) -> Iterator[None]:
    return _open(s, ROW)


@State("while a transaction is being streamed", Is.LASTING | Is.IN_A_TRANSACTION | Is.MORTAL)
def streaming(s: Stage) -> Iterator[None]:
    return _open(s, "INSERT INTO items (note) SELECT repeat('x', 1000) FROM generate_series(1, 70)")


@State("while a transaction is prepared", Is.LASTING | Is.IN_A_TRANSACTION | Is.TWO_PHASE)
def prepared(s: Stage) -> Iterator[None]:
    s.sql("pub", f"BEGIN; {ROW}; PREPARE TRANSACTION 'waiting'")
    s.wait("PREPARE to arrive", "sub", "SELECT count(*) = 1 FROM pg_prepared_xacts")
    yield
    s.sql("pub", "COMMIT PREPARED 'waiting'")


@State("while a commit waits for a synchronous standby", Is.LASTING | Is.AWAITED)
def synchronous(s: Stage) -> Iterator[None]:
    s.reload("pub", "synchronous_standby_names", "2 (watched, absent)")
    s.wait(
        "a synchronous standby", "pub", "SELECT bool_or(sync_priority > 0) FROM pg_stat_replication"
    )
    s.begin("pub", f"SET synchronous_commit = remote_apply; {ROW}", "waiting")
    yield
    s.reload("pub", "synchronous_standby_names", "")
    if s.has_session("pub", "waiting"):
        s.finish("the commit to return", "pub", "waiting")


@State("while a table is being copied", Is.LASTING | Is.SYNCING | Is.MORTAL)
def syncing(s: Stage) -> Iterator[None]:
    s.sql("sub", "BEGIN; LOCK later IN SHARE MODE", session="brake")
    common.publish_later(s)
    common.alter(s, "REFRESH PUBLICATION")
    s.wait("a sync worker", "sub", "SELECT count(*) > 0 FROM pg_locks WHERE NOT granted")
    yield
    if s.has_session("sub", "brake"):
        s.sql("sub", "ROLLBACK", session="brake")


@State("while a parallel query leaves another subscription no worker", Is.FULL, 1)
def full(s: Stage) -> Iterator[None]:
    """The launcher and the first apply worker are background workers too."""
    if s.pair.build.subscriber.has_parallel_apply:
        s.reload("sub", "max_parallel_apply_workers_per_subscription", "0")
    s.sql("sub", "ALTER SYSTEM SET max_worker_processes = 3")
    common.restart_subscriber(s)
    s.sql("sub", _IN_A_WORKER, session="query")
    s.begin("sub", "SELECT pg_sleep(60)", "query")
    s.wait("its worker", "sub", "SELECT bool_or(leader_pid > 0) FROM pg_stat_activity")
    offset = s.node("sub").log.size()
    common.subscribe(s, "another", "of_others", ", copy_data = off")
    s.expect_error("sub", "(out of background worker slots)", "refusal", offset)
    yield
    s.sql("sub", "ALTER SYSTEM RESET max_worker_processes")
    common.restart_subscriber(s)


@State("while the publisher does not answer", Is.CUT_OFF)
def cut_off(s: Stage) -> Iterator[None]:
    with s.frozen("pub", _SERVING_OTHER_NODES):
        yield


@State("beside another subscription", Is.LASTING | Is.MORTAL)
def beside_another(s: Stage) -> Iterator[None]:
    common.subscribe(s, "another", "of_others", ", copy_data = off")
    s.wait("its walsender", "pub", "SELECT count(*) = 2 FROM pg_replication_slots WHERE active")
    yield


@State("beside a standby", Is.WITH_A_STANDBY, 1, oldest_version=17)
def standby(s: Stage) -> Iterator[None]:
    s.add_standby()
    yield


@State("beside a standby that has a copy of the slot", Is.SYNCHRONISED, 2, oldest_version=17)
def synchronised(s: Stage) -> Iterator[None]:
    s.add_standby("sync_replication_slots=on")
    common.until_synchronised(s)
    yield


@State("beside a standby that the publisher does not answer", Is.STANDBY_CUT_OFF, 3, 17)
def standby_cut_off(s: Stage) -> Iterator[None]:
    s.add_standby("sync_replication_slots=on")
    common.until_synchronised(s)
    with s.frozen("pub", _SERVING_OTHER_NODES):
        s.sleep(1)  # by which time the standby has asked for its slots again
        yield
