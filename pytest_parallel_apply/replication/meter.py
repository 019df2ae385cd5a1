"""What the replication processes of a link use, read from outside them."""

from collections import Counter
from collections.abc import Iterable

import psutil

from ..errors import ServerError
from ..postgres import processes
from ..postgres.processes import LEADER, WALSENDER, WORKERS, Usage
from .link import Link

NOTHING = Usage(0, 0, 0, 0, 0)
_RISE = 1.05


def _total(usages: Iterable[Usage], less: Iterable[Usage] = ()) -> Usage:
    columns = zip(NOTHING, *usages, *([-value for value in usage] for usage in less), strict=True)
    return Usage._make(max(0, sum(column)) for column in columns)


class Meter:
    """Counts from its creation on."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self.roles = link.roles()
        self.peak_bytes: Counter[str] = Counter()  # by role, and of "apply" as a whole
        self._children = set(processes.children(link.receiver.pid))
        self._had_workers = WORKERS in self.roles.values()
        self._reaped = self._read_reaped()
        self._before = self._read([*self.roles, *self._children])
        self._sizes: dict[int, tuple[int, int]] = {}  # the last exact reading, after the quick one
        self.glance(exact=True)

    def _read(self, pids: Iterable[int]) -> dict[int, Usage]:
        return {pid: usage for pid in pids if (usage := processes.usage(pid))}

    def _read_reaped(self) -> Usage:
        try:
            return processes.reaped_usage(self._link.receiver.pid)
        except psutil.Error:
            raise ServerError(f"{self._link.receiver.name} has died") from None

    def look_for_workers(self) -> None:
        """A release starts and ends workers in mid-drain."""
        children = set(processes.children(self._link.receiver.pid))
        if children != self._children:
            sender = {pid: role for pid, role in self.roles.items() if role == WALSENDER}
            self.roles = self._link.workers() | sender
            self._had_workers |= WORKERS in self.roles.values()
            # One that has only just been forked has no title yet, and is looked at again.
            self._children = children & {*self._before, *self.roles}

    def glance(self, exact: bool = False) -> None:
        """Linux keeps no peak of private memory, so it is sampled.

        An exact reading would slow the drain, so one is taken only when the quick one has risen.
        """
        now: Counter[str] = Counter()
        for pid, role in self.roles.items():
            quick = processes.private_bytes(pid) or 0
            quick_then, size = self._sizes.get(pid, (0, 0))
            if exact or quick > _RISE * quick_then:
                size = processes.exact_private_bytes(pid) or quick
                self._sizes[pid] = quick, size
            now[role] += min(size, quick) if quick < quick_then / _RISE else size
        now["apply"] = now[LEADER] + now[WORKERS]
        self.peak_bytes |= now

    def usage(self, workers_started: bool) -> dict[str, Usage]:
        """By role. Of workers that have exited, only the postmaster's total is left."""
        for _ in range(5):
            reaped = self._read_reaped()
            self.look_for_workers()
            now = self._read([*self.roles, *self._before])
            if self._read_reaped() == reaped:  # else a worker was counted twice or not at all
                break
        self.glance(exact=True)
        found = {}
        for role in (LEADER, WORKERS, WALSENDER):
            pids = [pid for pid in now if self.roles.get(pid) == role]
            before = (self._before.get(pid, NOTHING) for pid in pids)
            found[role] = _total((now[pid] for pid in pids), less=before)
        if workers_started or self._had_workers:
            # An I/O worker exits only after it has long been idle, so all it used came before.
            gone = [usage for pid, usage in self._before.items() if pid not in now]
            found[WORKERS] = _total([found[WORKERS], _total([reaped], less=[self._reaped, *gone])])
        return found


def worker_share(usage: dict[str, Usage]) -> float:
    total = usage[WORKERS].cpu + usage[LEADER].cpu
    return usage[WORKERS].cpu / total if total else 0.0
