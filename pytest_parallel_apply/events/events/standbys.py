"""What is done to a standby, and to the WAL that a slot keeps."""

from ...replication.steps import Stage
from .. import common
from ..common import alter, send_a_row
from ..states import Is
from .event import Event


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


@Event("a failover to the standby", Is.STANDBY_CUT_OFF)
def fail_over(s: Stage) -> None:
    with s.timed():
        s.promote()
        alter(s, "CONNECTION :'standby'")
        send_a_row(s)


@Event("a stop of the standby", Is.SYNCHRONISED | Is.STANDBY_CUT_OFF)
def stop_standby(s: Stage) -> None:
    with s.timed():
        s.stop("standby")
