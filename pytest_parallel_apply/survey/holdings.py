"""What a process holds, and what of that grows in every step: memory, descriptors, locks, files."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import pairwise
from pathlib import Path

from ..postgres import processes
from ..postgres.cluster import Cluster
from ..postgres.processes import LEADER, WALSENDER, WORKERS
from ..record import (
    DESCRIPTORS,
    HANDLES,
    LOCKS,
    MALLOC,
    SEGMENTS,
    SHARED_MEMORY,
    TEMPORARY_FILES,
    Sample,
)
from ..replication.link import Link
from . import contexts

Held = dict[str, int]  # by memory context, or by one of the names that stand beside those
NODE = 0  # in place of a process, for what all of a node's processes share

_LOCKS = "SELECT pid, count(*) FROM pg_locks WHERE pid = ANY(%s) GROUP BY pid"
_QUEUE_BYTES = 8 << 20  # a larger segment is a worker's queue, which fills as it is used
_UNTOUCHED = bytes(64 << 10)
_LEAST_PER_TRANSACTION = 8  # bytes
_LEAST_PER_STEP = 400  # our marker leaves a little in the catalog cache
_LEAST_PAGES = 3 * 4096
_STEADY = 0.5  # the last step's growth, of the usual one; a cache that fills grows ever less


def of_processes(node: Cluster, pids: Sequence[int], patience: float) -> dict[int, Held]:
    """What we may not read, as in a container, is left out, so that nothing is claimed of it."""
    found = {}
    locks = dict(node.admin.execute(_LOCKS, [list(pids)]))
    for pid, used in contexts.read(node, pids, patience).items():
        held = found[pid] = {**used, LOCKS: locks.get(pid, 0)}
        if private := processes.exact_private_bytes(pid):
            held[MALLOC] = private - used.total()
        with suppress(OSError):
            held[DESCRIPTORS] = sum(1 for _ in Path(f"/proc/{pid}/fd").iterdir())
    return found


def of_a_link(link: Link, roles: Mapping[int, str], patience: float) -> dict[int, Held]:
    """A node's temporary files are put down to the link's first process there."""
    found: dict[int, Held] = {}
    places = (
        (link.receiver, (LEADER, WORKERS), ["base/pgsql_tmp"]),
        (link.sender, (WALSENDER,), ["base/pgsql_tmp", f"pg_replslot/{link.name}"]),
    )
    for node, own, folders in places:
        held = of_processes(node, [pid for pid in roles if roles[pid] in own], patience)
        files = sum(len(names) for each in folders for _, _, names in os.walk(node.data / each))
        for pid in held:
            if roles[pid] == own[0]:
                held[pid][TEMPORARY_FILES] = files
        found |= held
    return found


def in_shared_memory(node: Cluster) -> Held:
    """The server keeps no account of it. A byte that is not zero has been in use."""
    held = {SEGMENTS: 0, SHARED_MEMORY: 0}
    for path in (node.data / "pg_dynshmem").iterdir():
        with suppress(FileNotFoundError):  # its worker has just ended
            if path.stat().st_size < _QUEUE_BYTES:
                held[SHARED_MEMORY] += _bytes_in_use(path)
            held[SEGMENTS] += 1
    return held


def _bytes_in_use(path: Path) -> int:
    """Most of a segment is untouched, and comparing a block is far quicker than counting in it."""
    with path.open("rb") as file:
        blocks = iter(partial(file.read, len(_UNTOUCHED)), b"")
        return sum(len(block) - block.count(0) for block in blocks if block != _UNTOUCHED)


def together(every: Iterable[Held]) -> Held:
    total: Counter[str] = Counter()
    for held in every:
        total.update(held)
    return dict(total)


def leaks(steps: Sequence[Held], transactions: int) -> dict[str, float]:
    """What grew in every one of some equal steps, and by how much in a transaction."""
    found = {}
    for name in steps[-1]:
        sizes = [held.get(name, 0) for held in steps]
        least = max(_LEAST_PER_STEP, _LEAST_PER_TRANSACTION * transactions)
        if name in HANDLES:
            least = 1
        elif name == MALLOC:  # what was freed earlier hides the first of it
            sizes, least = sizes[-max(3, len(sizes) - 3) :], max(least, _LEAST_PAGES)
        growth = [after - before for before, after in pairwise(sizes)]
        usual = sorted(growth)[len(growth) // 2]
        if min(growth) >= least and growth[-1] >= _STEADY * usual:
            found[name] = round(usual / transactions, 4 if name in HANDLES else 1)
    return found


def note_leaks(sample: Sample, metric: str, found: dict[str, float]) -> None:
    """The metric is of bytes alone."""
    sample.values[metric] = sum(size for name, size in found.items() if name not in HANDLES)
    if found:
        sample.leaks[metric] = found
