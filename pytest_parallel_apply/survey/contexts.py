"""A process's memory by context, as `pg_log_backend_memory_contexts` logs it."""

import re
import time
from collections import Counter
from collections.abc import Sequence

from ..errors import InstrumentError, InvalidDrain
from ..postgres import processes
from ..postgres.cluster import Cluster

# A context's name may be followed by a colon and what it is for, such as the name of an index.
_CONTEXT = re.compile(
    r"\[(\d+)\] LOG:  level: (\d+); (?:\d+ more child contexts containing|(.*?):) "
    r"\d+ total in [^;]*; (?:\d+ empty blocks; )?\d+ free[^;]*; (\d+) used"
)
_TOTAL = re.compile(r"\[(\d+)\] LOG:  Grand total: .*; (\d+) used")


def parse(log: str, pid: int) -> Counter[str]:
    """The bytes in use, by the name of their context."""
    used: Counter[str] = Counter()
    above: dict[int, str] = {}
    mark = f"[{pid}] "
    log = "\n".join(line for line in log.splitlines() if mark in line)
    for owner, level, name, in_use in _CONTEXT.findall(log):
        if int(owner) == pid:
            # Beyond 100 children, the rest are logged as one sum.
            above[int(level)] = name or above.get(int(level), "")
            used[above[int(level)]] += int(in_use)
    totals = [int(in_use) for owner, in_use in _TOTAL.findall(log) if int(owner) == pid]
    if totals != [used.total()]:
        raise InstrumentError(
            f"the memory contexts that the process {pid} logged add up to {used.total():,} bytes, "
            f"and not to its grand total {totals}: some of their lines have an unknown form"
        )
    return used


def in_turn(log: str) -> list[Counter[str]]:
    """Each time that one process has logged its contexts."""
    pids = [int(pid) for pid, _ in _TOTAL.findall(log)]
    dumps = log.split("logging memory contexts of PID")[1:]
    return [parse(text, pid) for text, pid in zip(dumps, pids, strict=False)]


def read(node: Cluster, pids: Sequence[int], patience: float) -> dict[int, Counter[str]]:
    """Of those processes that last until they have logged it."""
    offset, deadline = node.log.size(), time.monotonic() + patience
    ask = "SELECT pg_log_backend_memory_contexts(pid) FROM pg_stat_activity WHERE pid = ANY(%s)"
    node.admin.execute(ask, [list(pids)])
    while True:
        log, alive = node.log.text(offset), processes.children(node.pid)
        done = [pid for pid in pids if f"[{pid}] LOG:  Grand total" in log]
        silent = [pid for pid in pids if pid in alive and pid not in done]
        if len(done) < len(pids) and (trouble := node.trouble()):
            raise InvalidDrain(f"replication failed; {trouble}")
        if not silent:
            return {pid: parse(log, pid) for pid in done}
        if time.monotonic() > deadline:
            raise InvalidDrain(
                f"replication failed; the process {silent[0]} did not log its memory"
            )
        time.sleep(0.001)
