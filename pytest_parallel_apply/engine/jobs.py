"""The queue of jobs. The most urgent stage comes first, and a job may add others."""

import heapq
import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum, auto


class Stage(IntEnum):
    CONFIRM = auto()  # what may fail the run is settled before anything else is looked for
    EARLY_EVENTS = auto()  # for a patch to code that waits or wakes
    SCREEN = auto()
    COUNT = auto()
    WORKERS = auto()  # a hang here costs a lane its tables, which counting has no more need of
    LARGER = auto()  # large transactions, and long runs
    RECHECK = auto()  # differences that fail nothing by themselves
    ENLARGE = auto()
    CHOOSE = auto()  # what is to be timed
    TIME = auto()  # the only stage that needs the machine to itself
    EVENTS = auto()
    # The verdict is known here. The rest only explains it.
    FOLLOW = auto()
    SHRINK = auto()


LAST_BEFORE_THE_VERDICT = Stage.EVENTS

AddJob = Callable[[Stage, Callable[[], None], float], None]


@dataclass(order=True)
class Job:
    stage: Stage
    number: int
    work: Callable[[], None] = field(compare=False)
    seconds: float = field(compare=False)  # roughly, on a machine with 2 CPUs


class Jobs:
    def __init__(self) -> None:
        self._heap: list[Job] = []
        self._numbers = itertools.count()
        self.current: Job | None = None
        self.seconds_done = 0.0  # as they were estimated

    def add(self, stage: Stage, work: Callable[[], None], seconds: float) -> None:
        heapq.heappush(self._heap, Job(stage, next(self._numbers), work, seconds))

    def has(self, stage: Stage) -> bool:
        return any(job.stage == stage for job in self._heap)

    def any_until(self, last: Stage) -> bool:
        return bool(self._heap) and self._heap[0].stage <= last

    def run_next(self) -> None:
        self.current = job = heapq.heappop(self._heap)
        try:
            job.work()
        finally:
            self.current = None
            self.seconds_done += job.seconds

    def run_until(self, last: Stage) -> None:
        """Run every job of that stage and of those before it, and all such that they add."""
        while self.any_until(last):
            self.run_next()

    @property
    def seconds_left(self) -> float:
        return sum(job.seconds for job in (*self._heap, *filter(None, [self.current])))
