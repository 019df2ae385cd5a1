"""Noticing that replication has failed, stands still, or is about to take the machine down."""

from __future__ import annotations

import math
import os
import re
from collections import Counter
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING

from ..errors import Hang, InvalidDrain, Killed, WorkloadError
from ..postgres import machine, processes, wal, workspace

if TYPE_CHECKING:
    from .link import Link

WATCH_SECONDS = 0.5
_IDLE_SHARE = 0.25  # of one CPU; a wait in a loop uses some
_SEARCHES = 5  # of the WAL, in one hang time
_SENT = "SELECT least(sent_lsn - '0/0', %s) FROM pg_stat_replication WHERE pid = ANY(%s)"
_AWAITED_LOCK = """SELECT min(wait_event) FROM pg_stat_activity
                   WHERE pid = ANY(%s) AND wait_event_type = 'Lock'"""
_MISSING_TABLE = re.compile(
    r'logical replication target relation "(.*)" (does not exist|is missing)'
)


def check_health(link: Link) -> None:
    """Raise if a server has logged a failure, or someone else has stopped one of its processes."""
    pair = link.pair
    if trouble := pair.trouble():
        if missing := _MISSING_TABLE.search(trouble):
            raise WorkloadError(
                f"the subscriber lacks {missing[1]}, or some of its columns: DDL is not "
                "replicated. To leave a table out, make it TEMPORARY or UNLOGGED, or name a "
                f"publication of the others under `publications` in workload.toml\n{trouble}"
            )
        raise InvalidDrain(f"replication failed; {trouble}")
    for pid, role in link.roles().items():
        if processes.is_stopped(pid):
            raise Killed(
                f"the {role} of {pair.build.label} [{pid}] was stopped by a signal that is not ours"
            )


class Watchdog:
    """Only the awaited work is progress: what is sent up to the LSN `awaited`, or applied."""

    def __init__(
        self, link: Link, patience: float, awaited: int = 0, idle_patience: float = math.inf
    ) -> None:
        """`idle_patience` holds instead while none of the link's processes has work to do."""
        self._idle_patience = min(patience, idle_patience)
        self._runnable = 0.0  # their seconds, when it last moved
        self._link = link
        self._patience = patience
        self._awaited = awaited
        self._progress: object = None
        self._looked = self._moved = self._searched = 0.0
        self._wal_seen = 0

    def look(self, now: float) -> None:
        """`now` counts the seconds that replication has had. Most calls return at once."""
        if now - self._looked < WATCH_SECONDS:
            return
        self._looked, node = now, self._link.receiver
        check_health(self._link)
        self._check_memory()
        progress = (
            self._link.sender.admin.execute(_SENT, [self._awaited, self._link.walsenders()]),
            self._link.applied(),
        )
        if progress == self._progress and now - self._searched < self._idle_patience / _SEARCHES:
            return
        # In the middle of a large transaction, only its rows in the WAL show that apply goes on.
        before, self._wal_seen, self._searched = self._wal_seen, wal.position(node), now
        if progress != self._progress or wal.has_replicated(node, before):
            self._progress, self._moved, self._runnable = progress, now, self._runnable_seconds()
        elif now - self._moved >= self._patience:
            hang = f"apply hung: no progress for {self._patience:g} s (--pa-hang-time)"
            raise Hang(describe_standstill(self._link, hang))
        elif (still := now - self._moved) >= self._idle_patience and self._was_idle_for(still):
            raise self._idle_hang(still)

    def _idle_hang(self, seconds: float) -> Hang:
        """The kind of lock that the leader waits for tells one bug from another."""
        link = self._link
        leaders = [pid for pid, role in link.workers().items() if role == processes.LEADER]
        lock = link.receiver.admin.value(_AWAITED_LOCK, [leaders]) or ""
        text = f"apply hung: after {seconds:.0f} s, all its processes were still waiting"
        if lock:
            text += f", and the leader's wait event was Lock/{lock}"
        hang = Hang(describe_standstill(link, text))
        hang.lock = lock
        return hang

    def _was_idle_for(self, seconds: float) -> bool:
        busy = self._runnable_seconds() - self._runnable
        return processes.HAS_PROCFS and busy < _IDLE_SHARE * seconds

    def _runnable_seconds(self) -> float:
        if self._idle_patience == self._patience:
            return 0
        return sum(processes.runnable_seconds(pid) or 0 for pid in self._link.roles())

    def _check_memory(self) -> None:
        used: Counter[str] = Counter()
        for pid, role in self._link.roles().items():
            used[f"the {role}"] += processes.private_bytes(pid) or 0
        if self._link.pair.in_memory:
            used["spill files"] = self._spilled()
        if used.total() > (limit := machine.runaway_memory()):
            worst = used.most_common(1)[0][0]
            raise InvalidDrain(
                f"runaway memory: {workspace.size(used[worst])} in {worst}; a build is stopped at "
                f"{workspace.size(limit)}, a quarter of this machine's memory"
            )

    def _spilled(self) -> int:
        total = 0
        for slot in (self._link.sender.data / "pg_replslot").iterdir():
            with suppress(OSError), os.scandir(slot) as files:
                # One a subtransaction: reading them all would disturb the drain.
                total += sum(file.stat().st_size for file in islice(files, 200))
        return total


def describe_standstill(link: Link, headline: str) -> str:
    """`headline`, what each process is waiting for, and the end of the subscriber's log."""
    lines, roles = [headline], link.roles()
    waits = """SELECT pid, coalesce(wait_event_type || '/' || wait_event, 'no wait event')
               FROM pg_stat_activity WHERE pid = ANY(%s)"""
    for node in (link.receiver, link.sender):
        lines += [f"{roles[p]} [{p}]: {w}" for p, w in node.admin.execute(waits, [list(roles)])]
    lines.append(f"the log of {link.receiver.name} ends:")
    return "\n  ".join(lines + link.receiver.log.tail())
