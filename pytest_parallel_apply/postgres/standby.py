"""A physical standby of a publisher."""

import time
from collections.abc import Mapping

from ..errors import Hang, ServerError
from . import wal
from .cluster import Cluster

_SLOT = "pa_standby"
_REPLAYED = "SELECT pg_last_wal_replay_lsn() - '0/0'"
_PHYSICAL_WALSENDERS = """SELECT count(*) FROM pg_stat_activity
                          WHERE backend_type = 'walsender' AND datid IS NULL"""
_LIMITS = (
    "max_connections",
    "max_locks_per_transaction",
    "max_prepared_transactions",
    "max_wal_senders",
    "max_worker_processes",
)
_PATIENCE = 60  # seconds without progress


def configure(standby: Cluster, primary: Cluster, more: Mapping[str, str] = {}) -> None:
    """It takes the primary's settings. Without feedback, the primary would invalidate its slots."""
    if not standby.data.exists():
        _copy(standby, primary)
    own = {
        "primary_conninfo": primary.conninfo("postgres"),
        "primary_slot_name": _SLOT,
        "hot_standby_feedback": "on",
        "max_standby_streaming_delay": "-1",
    }
    standby.configure({**primary.settings, **_higher_limits(standby, primary), **own, **more})


def _higher_limits(standby: Cluster, primary: Cluster) -> dict[str, str]:
    """A standby refuses to start with a limit below what its primary had when the two last met."""
    return {
        name: earlier
        for name, earlier in standby.settings.items()
        if name in _LIMITS and earlier != (now := primary.settings.get(name, "0"))
        if int(earlier) > int(now)
    }


def _copy(standby: Cluster, primary: Cluster) -> None:
    install = primary.install
    options = [
        "--checkpoint=fast",
        "--no-sync",
        "--no-manifest",
        "--create-slot",
        f"--slot={_SLOT}",
    ]
    places = [f"--pgdata={standby.data}", f"--dbname={primary.conninfo('postgres')}"]
    answer = install.runner.run([install.bindir / "pg_basebackup", *options, *places], install.env)
    if answer.returncode:
        raise ServerError(f"pg_basebackup of {primary.name} failed: {answer.stderr.strip()}")
    (standby.data / "standby.signal").touch()
    (standby.data / "postgresql.auto.conf").write_text("")
    standby.adopt_data()


def stop(standby: Cluster, primary: Cluster) -> None:
    """Its walsender may log the end as FATAL, so wait for that before the logs are marked."""
    standby.stop()
    while primary.running and primary.admin.value(_PHYSICAL_WALSENDERS):
        time.sleep(0.002)


def drop_slot(primary: Cluster) -> None:
    """The slot of a standby that is gone would keep the primary's WAL."""
    primary.admin.execute("SELECT pg_drop_replication_slot(%s)", [_SLOT])


def wait_for_replay(standby: Cluster, primary: Cluster) -> None:
    """Until it has all that the primary has written."""
    wanted, replayed, moved = wal.position(primary), 0, time.monotonic()
    wal.flush(primary)
    while (now := standby.admin.value(_REPLAYED)) < wanted:
        if now != replayed:
            replayed, moved = now, time.monotonic()
        elif time.monotonic() - moved > _PATIENCE:
            raise Hang(f"{standby.name} has replayed nothing for {_PATIENCE} s")
        time.sleep(0.001)


def pause(standby: Cluster) -> None:
    standby.admin.execute("SELECT pg_wal_replay_pause()")


def timed_replay(standby: Cluster, primary: Cluster) -> float:
    """The seconds in which it replays what has come since it was paused."""
    received = "SELECT pg_last_wal_receive_lsn() - '0/0'"
    wanted, deadline = wal.position(primary), time.monotonic() + _PATIENCE
    wal.flush(primary)
    while standby.admin.value(received) < wanted and time.monotonic() < deadline:
        time.sleep(0.001)
    began = time.monotonic()
    standby.admin.execute("SELECT pg_wal_replay_resume()")
    wait_for_replay(standby, primary)
    return time.monotonic() - began
