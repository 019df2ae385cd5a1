"""Nothing at all, and long work that sends nothing."""

from ...replication.steps import Node, Stage
from .. import common, idling
from ..common import UNPUBLISHED, WALSENDER, WORKER, alter, send_a_row
from ..states import Is
from .event import Event

_STRETCH = 3  # seconds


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
