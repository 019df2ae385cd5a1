"""Held drains take turns: one after the other, or in slices so that all meet the same noise."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from ..postgres import processes
from .replay import Replay

SLICE_SECONDS = 0.01
_IDLE_BELOW = 0.5  # of a slice, in which some process of the drain was able to run

Limits = Callable[[Replay], tuple[float, float]]  # the arguments of Replay.poll


def can_slice() -> bool:
    return processes.HAS_PROCFS and hasattr(os, "sched_setaffinity")


def one_by_one(replays: Sequence[Replay], limits: Limits) -> None:
    for replay in replays:
        with replay.pair.answering():
            replay.run(*limits(replay))


class _Side:
    def __init__(self, replay: Replay) -> None:
        self.replay = replay
        self._runnable = self._read_runnable()
        self._last_length = 0.0
        self._idle: list[bool] = []

    def _read_runnable(self) -> dict[int, float]:
        times = {pid: processes.runnable_seconds(pid) for pid in self.replay.meter.roles}
        return {pid: seconds for pid, seconds in times.items() if seconds is not None}

    def take_turn(self, limits: Limits) -> None:
        replay = self.replay
        # The kernel's counters have settled by now, so the last slice is judged here.
        before, self._runnable = self._runnable, self._read_runnable()
        if self._last_length:
            busy = sum(seconds - before.get(pid, 0) for pid, seconds in self._runnable.items())
            self._idle.append(busy < _IDLE_BELOW * self._last_length)
            replay.idle_share = sum(self._idle) / len(self._idle)
        began = replay.clock.seconds
        replay.resume()
        time.sleep(SLICE_SECONDS)
        replay.poll(*limits(replay))
        replay.pause()
        self._last_length = replay.clock.seconds - began


def in_slices(replays: Sequence[Replay], limits: Limits, cpus: Sequence[int]) -> list[str]:
    """Run the drains to their ends, and return any notes for the reports.

    Serial drains are pinned, a CPU to each node. Pinning parallel ones would hide a patch that
    makes its workers queue.
    """
    sides = [_Side(replay) for replay in replays]
    serial = not any(replay.workers for replay in replays)
    pinned = not serial or all([_pin(replay, cpus) for replay in replays])  # noqa: C419
    try:
        with _beside_the_walsender(cpus[0] if serial else None):
            while not all(replay.finished for replay in replays):
                for side in sides:
                    if not side.replay.finished:
                        with side.replay.pair.answering():
                            side.take_turn(limits)
    finally:
        for replay in replays:
            replay.let_go()
    return [] if pinned else ["processes could not be pinned to CPUs, so time slices are noisier"]


def _pin(replay: Replay, cpus: Sequence[int]) -> bool:
    def attempt() -> bool:
        try:
            for pid, role in replay.meter.roles.items():
                os.sched_setaffinity(pid, {cpus[0 if role == processes.WALSENDER else -1]})
        except OSError:
            return False
        return True

    if attempt():
        return True
    with replay.pair.subscriber.install.runner.as_servers_user():
        return attempt()


@contextmanager
def _beside_the_walsender(cpu: int | None) -> Iterator[None]:
    """Our own work between slices then takes no time from apply."""
    before = os.sched_getaffinity(0)
    if cpu is not None and len(before) <= 2:
        with suppress(OSError):
            os.sched_setaffinity(0, {cpu})
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)
