"""Noticing that replication has failed or stands still."""

from ..errors import InvalidDrain
from ..postgres.pair import Pair

WATCH_SECONDS = 1.0


class Watchdog:
    """Raises when a server reports an error, or when replication stands still for too long."""

    def __init__(self, pair: Pair, patience: float) -> None:
        self._pair = pair
        self._patience = patience
        self._progress: object = None
        self._looked = self._moved = 0.0

    def check_logs(self) -> None:
        if trouble := self._pair.trouble():
            raise InvalidDrain(f"replication failed; {trouble}")

    def look(self, now: float) -> None:
        """`now` counts the seconds that replication has had. Most calls return at once."""
        if now - self._looked < WATCH_SECONDS:
            return
        self._looked = now
        self.check_logs()
        progress = (
            self._pair.publisher.admin.execute("SELECT sent_lsn FROM pg_stat_replication"),
            self._pair.subscriber.admin.value("SELECT pg_current_wal_insert_lsn()"),
        )
        if progress != self._progress:
            self._progress, self._moved = progress, now
        elif now - self._moved >= self._patience:
            hang = f"apply hangs: no progress for {self._patience:g} s (--pa-hang-time)"
            raise InvalidDrain(describe_standstill(self._pair, hang))


def describe_standstill(pair: Pair, headline: str) -> str:
    """`headline`, what each process is waiting for, and the end of the subscriber's log."""
    lines, roles = [headline], pair.roles()
    waits = """SELECT pid, coalesce(wait_event_type || '/' || wait_event, 'no wait event')
               FROM pg_stat_activity WHERE pid = ANY(%s)"""
    for node in reversed(pair.nodes):
        lines += [f"{roles[p]} [{p}]: {w}" for p, w in node.admin.execute(waits, [list(roles)])]
    lines.append(f"the log of {pair.subscriber.name} ends:")
    return "\n  ".join(lines + pair.subscriber_log().splitlines()[-4:])
