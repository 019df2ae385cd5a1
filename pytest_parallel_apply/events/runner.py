"""Running many scripts at once. They mostly wait, so each build gets many small pairs."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from ..errors import Error
from ..postgres.pair import Pair
from ..record import Sample
from ..replication.demands import Demands
from ..replication.pool import Pool
from . import scripts
from .scripts import Script

BOUND = 12  # seconds for one wait: more than wal_receiver_status_interval
_MOST_PAIRS, _PAIR_BYTES = 28, 200 << 20
_QUICK_ON_A_PAIR = 3
_SMALL = {"shared_buffers": "16MB", "dynamic_shared_memory_type": "mmap", "wal_init_zero": "off"}
_DEMANDS = Demands(settings=_SMALL, default_timers=True)
_LANES = itertools.count(-1, -1)  # those of a survey count upwards


@dataclass(eq=False)
class Turn:
    """One script on one build. It ends with a sample or an error, unless no time was left."""

    script: Script
    build: str
    may_take_long: bool = False  # as an earlier round has
    sample: Sample | None = None
    transcript: Sequence[str] = ()
    error: Error | None = None


def run(pool: Pool, turns: Sequence[Turn], has_time: Callable[[], bool]) -> None:
    """The longest come first, and those that use up their pair last."""
    ordered = sorted(turns, key=lambda turn: (turn.script.has_a_standby, -turn.script.seconds))
    queues = {b.label: deque(t for t in ordered if t.build == b.label) for b in pool.builds}
    most = min(_MOST_PAIRS, pool.pairs_that_fit(_PAIR_BYTES))
    while any(queues.values()) and has_time():
        wanted = {label: _pairs_for(queue) for label, queue in queues.items()}
        share = min(1, most / sum(wanted.values()))
        builds = [
            replace(build, lane=next(_LANES))
            for number in range(most)
            for build in pool.builds
            if number < share * wanted[build.label]
        ]
        at_work: dict[Pair, Turn] = {}
        with pool.guard():
            pairs = pool.claim(builds)
            work = partial(_work, pool, at_work, has_time)
            tasks = {pair: partial(work, pair, queues[pair.build.label]) for pair in pairs}
            for pair, error in zip(pairs, pool.attempt(tasks), strict=True):
                if isinstance(error, Error):
                    pool.raise_unless_of_a_build(error)
                    at_work[pair].error = error
            pool.discard(pairs)


def _pairs_for(turns: Sequence[Turn]) -> int:
    """Starting a pair takes longer than a quick script, so several of those share one."""
    apart = sum(t.may_take_long or t.script.has_a_standby or t.script.seconds > 0.5 for t in turns)
    return apart + math.ceil((len(turns) - apart) / _QUICK_ON_A_PAIR)


def _work(
    pool: Pool,
    at_work: dict[Pair, Turn],
    has_time: Callable[[], bool],
    pair: Pair,
    queue: deque[Turn],
) -> None:
    bound = min(BOUND, pool.settings.hang_time)
    while has_time():
        try:
            turn = queue.popleft()
        except IndexError:
            return
        is_first, at_work[pair] = pair not in at_work, turn
        if is_first:
            pool.equip(pair, _DEMANDS)
            scripts.prepare(pair)
        with pair.doing("timing events", math.ceil(2 * bound / pool.settings.hang_time)):
            turn.sample, turn.transcript = scripts.run(turn.script, pair, bound)
        if turn.sample.cut or pair.standby:
            return
