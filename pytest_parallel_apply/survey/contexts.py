"""A process's memory by context, as `pg_log_backend_memory_contexts` logs it, and its leaks."""

import re
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from ..errors import InstrumentError, InvalidDrain
from ..postgres import processes
from ..postgres.cluster import Cluster
from ..record import MALLOC

# A context's name may be followed by a colon and what it is for, such as the name of an index.
_CONTEXT = re.compile(
    r"\[(\d+)\] LOG:  level: (\d+); (?:\d+ more child contexts containing|(.*?):) "
    r"\d+ total in [^;]*; (?:\d+ empty blocks; )?\d+ free[^;]*; (\d+) used"
)
_TOTAL = re.compile(r"\[(\d+)\] LOG:  Grand total: .*; (\d+) used")
_LEAST_PER_TRANSACTION = 8  # bytes
_LEAST_PER_STEP = 400  # our marker leaves a little in the catalog cache
_LEAST_PAGES = 3 * 4096
_STEADY = 0.5  # the last step's growth, of the usual one; a cache that fills grows ever less


@dataclass(frozen=True)
class Memory:
    """In bytes. `outside` is the private memory that no context has in use."""

    used: Counter[str]
    outside: int


def parse(log: str, pid: int) -> Counter[str]:
    """The bytes in use, by the name of their context."""
    used: Counter[str] = Counter()
    above: dict[int, str] = {}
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


def read(processes_of: Sequence[tuple[Cluster, int]], patience: float) -> list[Memory]:
    offsets = [node.log.size() for node, _ in processes_of]
    for node, pid in processes_of:
        node.admin.execute("SELECT pg_log_backend_memory_contexts(%s)", [pid])
    found, deadline = [], time.monotonic() + patience
    for (node, pid), offset in zip(processes_of, offsets, strict=True):
        while f"[{pid}] LOG:  Grand total" not in (log := node.log.text(offset)):
            if node.trouble() or time.monotonic() > deadline:
                cause = node.trouble() or f"the process {pid} did not log its memory"
                raise InvalidDrain(f"replication failed; {cause}")
            time.sleep(0.001)
        used = parse(log, pid)
        private = processes.exact_private_bytes(pid) or processes.private_bytes(pid) or 0
        found.append(Memory(used, private - used.total()))
    return found


def leaks(memories: Sequence[Memory], transactions: int) -> dict[str, float]:
    """Bytes per transaction of each context that grew in every one of some equal steps."""

    def steady(sizes: Sequence[int], least: int) -> float:
        growth = [after - before for before, after in pairwise(sizes)]
        usual = sorted(growth)[len(growth) // 2]
        enough = min(growth) >= max(least, _LEAST_PER_TRANSACTION * transactions)
        return round(usual / transactions, 1) if enough and growth[-1] >= _STEADY * usual else 0

    found = {
        name: steady([memory.used[name] for memory in memories], _LEAST_PER_STEP)
        for name in memories[-1].used
    }
    # What was freed earlier hides the first of it.
    found[MALLOC] = steady([memory.outside for memory in memories[-3:]], _LEAST_PAGES)
    return {name: rate for name, rate in found.items() if rate}
