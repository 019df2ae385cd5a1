"""What a pair uses while nothing happens."""

import re
import time

from ..postgres import processes
from ..postgres.processes import Usage
from ..replication.steps import Node, Stage

_SECONDS = 1.5
_ENTRY = re.compile(r"\] (LOG|NOTICE|WARNING|ERROR|FATAL):  ")
_NODES: tuple[Node, ...] = ("pub", "sub")
_PROCESSES = """SELECT array_agg(pid) FROM pg_stat_activity
                WHERE backend_type ~ 'logical replication|walsender'"""
_RETAINED = """SELECT max(pg_current_wal_flush_lsn() - restart_lsn) FROM pg_replication_slots"""


def measure(s: Stage) -> dict[str, float]:
    """Of the launchers, the workers and the walsenders together."""
    pids = [pid for node in _NODES for pid in s.peek(node, _PROCESSES) or ()]

    def usage() -> dict[int, Usage]:
        return {pid: found for pid in pids if (found := processes.usage(pid))}

    offsets = {node: node.log.size() for node in s.pair.nodes}
    before, began = usage(), time.monotonic()
    s.sleep(_SECONDS)
    both = [(before[pid], after) for pid, after in usage().items() if pid in before]
    seconds = time.monotonic() - began
    lines = sum(len(_ENTRY.findall(node.log.text(offset))) for node, offset in offsets.items())
    found = {
        "idle_wakeups": sum(b.switches - a.switches for a, b in both) / seconds,
        "idle_cpu": 1000 * sum(b.cpu - a.cpu for a, b in both) / seconds,
        "idle_log_lines": lines / seconds,
    }
    if not s.pair.standby:  # whose backup has ended a segment, which a slot holds or not by chance
        found["retained_wal"] = float(s.peek("pub", _RETAINED))
    return found
