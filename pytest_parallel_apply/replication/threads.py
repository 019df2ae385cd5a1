"""Untimed work on several pairs at once, with progress shown and a limit on standing still."""

import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Generic, TypeVar

from ..errors import Error, Hang, WorkloadError
from ..postgres.pair import Pair, Phase

T = TypeVar("T")
_TICK_SECONDS = 0.2


class _Task(threading.Thread, Generic[T]):
    """A daemon, since nothing can end a user's `commit()` that spins."""

    def __init__(self, pair: Pair, task: Callable[[], T]) -> None:
        super().__init__(daemon=True)
        self.pair = pair
        self.error: BaseException | None = None
        self.given_up = False
        self._task = task
        self._progress: object = None
        self._moved = time.monotonic()

    def run(self) -> None:
        try:
            with self.pair.answering():
                self.result = self._task()
        except BaseException as error:
            self.error = self.error or error

    def look(self, phase: Phase, hang_time: float) -> None:
        stamps = []
        for node in self.pair.nodes:
            with suppress(OSError):
                stamps += [path.stat().st_mtime_ns for path in (node.data / "pg_wal").iterdir()]
        progress, now = (phase, max(stamps, default=0)), time.monotonic()
        if progress != self._progress:
            self._progress, self._moved = progress, now
        elif now - self._moved > (limit := phase.patience * hang_time):
            times = f"{phase.patience:g} times " if phase.patience != 1 else ""
            text = f"wrote nothing for {limit:g} s ({times}--pa-hang-time), while {phase.text}"
            error = WorkloadError if phase.source else Hang
            self.error = error(f"{phase.source or self.pair.build.label} {text}")
            self.error.build = self.pair.build.label
            self.abandon()

    def abandon(self) -> None:
        self.given_up = True
        for node in self.pair.servers:
            node.abort()
        self.join(5)


def together(
    tasks: Mapping[Pair, Callable[[], T]], hang_time: float, say: Callable[[str], None]
) -> list[T | Error]:
    """The result or the error of each task, in order, when all have ended."""
    jobs = [_Task(pair, task) for pair, task in tasks.items()]
    try:
        for job in jobs:
            job.start()
        while working := [job for job in jobs if job.is_alive() and not job.given_up]:
            working[0].join(_TICK_SECONDS)
            for number, job in enumerate(working):
                if job.is_alive() and (phase := job.pair.phase):
                    if not number:
                        say(f"{phase.text} on {job.pair.build.label}")
                    job.look(phase, hang_time)
    except BaseException:
        for job in jobs:
            if job.is_alive():
                job.abandon()
        raise
    results: list[T | Error] = []
    for job in jobs:
        if job.error is None or isinstance(job.error, Error):
            results.append(job.error or job.result)
        else:
            raise job.error
    return results
