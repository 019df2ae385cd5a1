"""The bench takes runs: it divides them among lanes of servers, and keeps every CPU busy.

It knows nothing of findings. A run that breaks costs only the servers of its own lane.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..errors import Error, UsageError
from ..postgres import valgrind
from ..postgres.build import Build
from ..reach.changes import Changes
from ..replication.pool import Pool
from . import count_cache, lane
from .facts import COUNTING, Instrument
from .lane import Lane
from .pace import Pace
from .runs import Broken, Reading, Run, Taken
from .stream import Stream

_MOST_LANES = 8  # of each build
_LANE_BYTES = 700 << 20
_STREAM_WEIGHT = 6  # what a stream costs beside its workloads, in workloads
_NUMBERS = itertools.count(1)  # of lanes, so that two benches on one pool never share one


class Bench:
    def __init__(self, pool: Pool, builds: Sequence[Build], changes: Mapping[str, Changes]) -> None:
        self.pool, self._changes = pool, changes
        self._builds = {build.label: build for build in builds}
        # A replay often waits, and one build alone must be able to use every CPU.
        wanted = min(_MOST_LANES, 2 * pool.cpus // len(builds), pool.cpus)
        self.lanes = max(1, min(wanted, pool.pairs_that_fit(_LANE_BYTES) // len(builds)))
        self.pairs = self.lanes * len(builds)  # that are at work when it is full
        self._numbers = [next(_NUMBERS) for _ in range(self.lanes)]
        # On some builds a slow warm-up takes a minute under Callgrind, and must hold up no other.
        has_room = pool.pairs_that_fit(_LANE_BYTES) > (self.lanes + 1) * len(builds)
        self._apart = next(_NUMBERS) if has_room else self._numbers[-1]
        self._lanes: dict[tuple[str, int], Lane] = {}
        self._lane_of: dict[Stream, int] = {}
        self._pace = Pace()
        self._program: Path | None = None
        self.cannot_count = next(filter(None, map(builds[0].is_unlike, builds)), "")  # why, if so
        try:
            self._program = valgrind.find(pool.workspace.runner)
        except UsageError as error:
            self.cannot_count = self.cannot_count or str(error)

    def take(
        self, runs: Sequence[Run], has_time: Callable[[], bool] = lambda: True
    ) -> dict[Run, Taken]:
        """What each run gave. Those for which there was no time are left out."""
        taken: dict[Run, Taken] = {}
        done = taken.__setitem__
        while (left := [run for run in runs if run not in taken]) and has_time():
            with self.pool.guard():
                shares = self._divided(left)
                tasks = {own.pair: partial(own.work, some, done, has_time) for own, some in shares}
                results = self.pool.attempt(tasks)
                for (own, some), error in zip(shares, results, strict=True):
                    if isinstance(error, Error):
                        self.pool.raise_unless_of_a_build(error)
                        struck = [run for run in own.at_work if run not in taken] or some[:1]
                        taken |= dict.fromkeys(struck, Broken(error, not own.has_started))
                    if error or lane.needs_fresh_servers(some[0]):
                        self.pool.discard([own.pair])
        return taken

    def _divided(self, runs: Sequence[Run]) -> list[tuple[Lane, list[Run]]]:
        self._place(dict.fromkeys(r.stream for r in runs if not lane.needs_fresh_servers(r)))
        shares: dict[tuple[str, int], list[Run]] = {}
        for run in runs:
            number = next(_NUMBERS) if lane.needs_fresh_servers(run) else self._lane_of[run.stream]
            shares.setdefault((run.build, number), []).append(run)
        builds = [replace(self._builds[label], lane=number) for label, number in shares]
        for key, pair in zip(shares, self.pool.claim(builds), strict=True):
            if key not in self._lanes or self._lanes[key].pair is not pair:
                changes = self._changes.get(key[0])
                self._lanes[key] = Lane(self.pool, pair, self._pace, self._program, changes)
        return [(self._lanes[key], some) for key, some in shares.items()]

    def _place(self, streams: Iterable[Stream]) -> None:
        """A stream stays in its lane, where its tables are. New ones go to the least loaded.

        Those that need a restart go together, so that only one lane has it.
        """
        load = Counter(dict.fromkeys(self._numbers, 0))
        groups: dict[object, list[Stream]] = {}
        for stream in streams:
            if stream not in self._lane_of and stream.recipes[0].needs.slow_to_warm:
                self._lane_of[stream] = self._apart
            if stream not in self._lane_of:
                groups.setdefault(stream.batch if any(stream.batch) else stream, []).append(stream)
            elif self._lane_of[stream] in load:
                load[self._lane_of[stream]] += _weight([stream])
        for group in sorted(groups.values(), key=_weight, reverse=True):
            number = min(load, key=load.__getitem__)
            self._lane_of |= dict.fromkeys(group, number)
            load[number] += _weight(group)

    def forget(self, streams: Iterable[Stream]) -> None:
        """Free the room that these streams take."""
        for stream in streams:
            for own in self._lanes.values():
                own.forget(stream)

    def release(self) -> None:
        """Stop all its servers, which would disturb a timed run. It may be used again."""
        self.pool.discard(own.pair for own in self._lanes.values())
        self._lanes.clear()

    def recall(self, run: Run) -> dict[str, Reading] | None:
        """What an earlier run has counted of the very same."""
        key = self._key(run)
        return count_cache.load(key, run) if key else None

    def remember(self, run: Run, readings: Mapping[str, Reading]) -> None:
        if key := self._key(run):
            count_cache.store(key, readings)

    def _key(self, run: Run) -> str | None:
        """None for what is never kept."""
        tour = run.is_a_tour
        counts = run.instrument in COUNTING
        repeats = run.stream.is_fixed and (counts or (tour and run.instrument == Instrument.TRACE))
        if not (repeats and self._program and self.pool.settings.cache == "on"):
            return None
        build = self._builds[run.build]
        settings = self.pool.configuration(build, lane.demands_of(run.stream))
        return count_cache.key_of(count_cache.parts_of_the_key(run, build, settings, self._program))


def _weight(streams: Iterable[Stream]) -> int:
    return sum(_STREAM_WEIGHT + len(stream.recipes) for stream in streams)
