"""The tables of every script, and the steps that many of them take."""

from ..errors import Hang, WrongRows
from ..replication.steps import Stage

# Only `items` is published at first. `hidden` never is.
TABLES = """
    CREATE TABLE items (id bigserial PRIMARY KEY, note text);
    CREATE TABLE later (id bigserial PRIMARY KEY);
    CREATE TABLE others (id bigserial PRIMARY KEY);
    CREATE TABLE hidden (note text);
    CREATE ROLE heir SUPERUSER LOGIN"""
PUBLICATIONS = """
    CREATE PUBLICATION of_items FOR TABLE items;
    CREATE PUBLICATION of_items_too FOR TABLE items;
    CREATE PUBLICATION of_others FOR TABLE others;
    CREATE PUBLICATION spare"""
SILENT_ROWS = 80_000  # some 100 ms of decoding
ROW = "INSERT INTO items DEFAULT VALUES"
UNPUBLISHED = "INSERT INTO hidden VALUES ('')"
# A subscription may be renamed, but keeps its slot. Only its leader has received anything.
_OF_WATCHED = "subid = (SELECT oid FROM pg_subscription WHERE subslotname = 'watched')"
WORKER = f"""SELECT pid FROM pg_stat_subscription
             WHERE {_OF_WATCHED} AND relid IS NULL AND last_msg_receipt_time IS NOT NULL"""
WALSENDER = "SELECT active_pid FROM pg_replication_slots WHERE slot_name = 'watched'"


def subscribe(s: Stage, name: str, publications: str, options: str = "") -> None:
    streaming = s.pair.subscription["streaming"]
    s.begin(
        "sub",
        f"CREATE SUBSCRIPTION {name} CONNECTION :'publisher' PUBLICATION {publications} "
        f"WITH (streaming = {streaming}{options})",
        "admin",
    )
    s.finish("CREATE SUBSCRIPTION to return", "sub", "admin")


def alter(s: Stage, how: str) -> None:
    s.sql("sub", f"ALTER SUBSCRIPTION watched {how}")


def send_a_row(s: Stage) -> None:
    """Commit a row, and wait until it has arrived."""
    s.note("id", "pub", f"{ROW} RETURNING id")
    lsn = s.peek("pub", "SELECT pg_current_wal_flush_lsn()")
    try:
        s.wait("a row to arrive", "sub", "SELECT count(*) = 1 FROM items WHERE id = :'id'")
    except Hang:
        passed = f"""SELECT confirmed_flush_lsn >= '{lsn}' FROM pg_replication_slots
                     WHERE slot_name = 'watched' """
        if s.peek("pub", passed):
            raise WrongRows(
                f"wrong rows on {s.pair.subscriber.name}: it has confirmed a row that it lacks"
            ) from None
        raise


def restart_subscriber(s: Stage) -> None:
    s.stop("sub")
    s.wait("the walsenders to end", "pub", "SELECT count(*) = 0 FROM pg_stat_replication")
    s.start("sub")
    send_a_row(s)


def until_ready(s: Stage, table: str) -> None:
    ready = f"SELECT srsubstate = 'r' FROM pg_subscription_rel WHERE srrelid = '{table}'::regclass"
    s.wait("a table to be ready", "sub", ready)


def until_stopped(s: Stage) -> None:
    gone = f"SELECT count(pid) = 0 FROM pg_stat_subscription WHERE {_OF_WATCHED} AND relid IS NULL"
    s.wait("the apply worker to end", "sub", gone)
    s.wait("the walsender to end", "pub", f"SELECT ({WALSENDER}) IS NULL")


def until_confirmed(s: Stage) -> None:
    s.note("lsn", "pub", "SELECT pg_current_wal_flush_lsn()")
    confirmed = """SELECT confirmed_flush_lsn >= :'lsn' FROM pg_replication_slots
                   WHERE slot_name = 'watched' """
    s.wait("the slot to catch up", "pub", confirmed)


def publish_later(s: Stage) -> None:
    """Add a table with a row to a publication that the subscription has."""
    s.sql("pub", "INSERT INTO later DEFAULT VALUES; ALTER PUBLICATION spare ADD TABLE later")


def until_synchronised(s: Stage) -> None:
    """The standby keeps its copy only once the publisher's slot has moved past its own WAL."""
    s.note("lsn", "pub", "SELECT confirmed_flush_lsn FROM pg_replication_slots WHERE failover")
    kept = """SELECT synced AND NOT temporary AND confirmed_flush_lsn >= :'lsn'
              FROM pg_replication_slots WHERE slot_name = 'watched' """
    # The slot's xmin moves on only at a list of running transactions that has none of ours in it.
    s.wait("the standby's copy of the slot", "standby", kept, "SELECT pg_log_standby_snapshot()")
