"""Drains that take turns, so that all of them meet the same noise."""

import os
import signal
from collections.abc import Sequence
from contextlib import suppress

from ..postgres import processes
from .drain import Drain

SLICE_SECONDS = 0.02
_IDLE_BELOW = 0.5  # of a slice, in which some process of the drain was able to run


def available() -> bool:
    return processes.HAS_PROCFS and hasattr(os, "sched_setaffinity")


class _Turns:
    """One drain's side. Only its walsender and apply processes are stopped, never a postmaster."""

    def __init__(self, drain: Drain) -> None:
        self.drain = drain
        self._roles = drain.pair.roles()
        self._started = False
        self._stopped: list[int] = []
        self._runnable = self._read_runnable()
        self._last_length = 0.0
        self._idle: list[bool] = []

    def pin(self, cpus: Sequence[int]) -> None:
        for pid, role in self._roles.items():
            with suppress(OSError):
                os.sched_setaffinity(pid, {cpus[0 if role == processes.WALSENDER else -1]})

    def _read_runnable(self) -> dict[int, float]:
        times = {pid: processes.runnable_seconds(pid) for pid in self._roles}
        return {pid: seconds for pid, seconds in times.items() if seconds is not None}

    def take(self, limit: float) -> None:
        # The kernel's counters have settled by now, so the last slice is judged here.
        before, self._runnable = self._runnable, self._read_runnable()
        if self._started:
            busy = sum(seconds - before.get(pid, 0) for pid, seconds in self._runnable.items())
            self._idle.append(busy < _IDLE_BELOW * self._last_length)
        began = self.drain.seconds
        if self._started:
            self.drain.resume_clock()
            self.release()
        else:
            self.drain.start()
            self._started = True
        if not self.drain.wait(SLICE_SECONDS) and self.drain.seconds >= limit:
            self.drain.cut_short()
        self._stop(list(self._roles))
        self.drain.pause_clock()
        self._last_length = self.drain.seconds - began
        if self.drain.workers:  # the leader may have started some since the last turn
            self._roles = self.drain.pair.roles()
            self._stop([pid for pid in self._roles if pid not in self._stopped])

    def _stop(self, pids: list[int]) -> None:
        self._stopped += pids  # noted first, so that an interrupt cannot leave one behind
        processes.send(pids, signal.SIGSTOP)

    def release(self) -> None:
        processes.send(self._stopped, signal.SIGCONT)
        self._stopped = []

    @property
    def idle_share(self) -> float:
        return sum(self._idle) / len(self._idle) if self._idle else 0.0


def interleave(
    drains: Sequence[Drain], limits: Sequence[float], cpus: Sequence[int]
) -> list[float]:
    """Run held drains to their ends in turns. Returns the share of its slices that each idled.

    Serial drains are pinned, a CPU to each node. Pinning parallel ones would hide a patch that
    makes its workers queue.
    """
    sides = [_Turns(drain) for drain in drains]
    if not any(drain.workers for drain in drains):
        for side in sides:
            side.pin(cpus)
    try:
        while not all(drain.finished for drain in drains):
            for side, limit in zip(sides, limits, strict=True):
                if not side.drain.finished:
                    side.take(limit)
    finally:
        for side in sides:
            side.release()
    return [side.idle_share for side in sides]
