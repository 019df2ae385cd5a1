"""Taking streams through the instruments on every build. A break costs only its workload."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from ..errors import Error, UsageError
from ..postgres import valgrind
from ..postgres.build import Build
from ..postgres.pair import Pair
from ..postgres.runner import usable_cpus
from ..reach.changes import Changes
from ..replication.pool import Demands, Pool
from . import counting, life_cycle
from .facts import Instrument
from .instruments import Instruments, Readings
from .life_cycle import LifeCycle
from .stream import Stream

_MOST_LANES = 8
_MOST_AT_ONCE = 16  # streams on one pair; each counted one keeps its processes until the end
_SETTINGS = {
    "max_locks_per_transaction": "512",  # a stream's tables are made in one transaction
    "max_replication_slots": str(4 * _MOST_AT_ONCE),
}
_DEMANDS = Demands(2 * _MOST_AT_ONCE, _SETTINGS)
T = TypeVar("T")
Job = tuple[Stream, Collection[Instrument]]


class Surveyor:
    def __init__(self, pool: Pool, builds: Sequence[Build], changes: Mapping[str, Changes]) -> None:
        self._pool, self._instruments = pool, Instruments(pool, changes)
        self._by_address = [label for label, each in changes.items() if each.by_address]
        self._builds = {build.label: build for build in builds}
        cpus = len(pool.settings.cpus or usable_cpus())
        self.lanes = max(1, min(_MOST_LANES, cpus // len(builds)))
        self.readings = self._instruments.readings
        self.uncounted = next(filter(None, map(builds[0].is_unlike, builds)), "")  # why, if so
        self.program: Path | None = None  # Valgrind, if anything is to be counted
        if not self.uncounted:
            try:
                self.program = valgrind.find(pool.workspace.runner)
            except UsageError as error:
                self.uncounted = str(error)
        self._shared_breaks: list[tuple[Stream, str, Error]] = []  # with the likeliest culprit

    def take(self, jobs: Sequence[Job]) -> None:
        """Add to `readings`. What a stream has already given is replaced."""
        batch = _MOST_AT_ONCE * self.lanes
        batches = [[job] for job in jobs if _is_a_tour(job[0])]  # which has settings of its own
        jobs = [job for job in jobs if not _is_a_tour(job[0])]
        for some in [jobs[start : start + batch] for start in range(0, len(jobs), batch)] + batches:
            try:
                self._take(some)
            finally:
                self._pool.discard()
                self._instruments.forget_servers()

    def _take(self, jobs: Sequence[Job]) -> None:
        for stream, _ in jobs:
            self.readings |= {r.name: self.readings.get(r.name, Readings()) for r in stream.recipes}
        wanted = dict(jobs)
        self._shared_breaks.clear()
        waiting = [stream for stream in wanted if Instrument.NATIVE in wanted[stream]]
        while waiting:
            turn, waiting = waiting[: self.lanes], waiting[self.lanes :]
            try:
                self._natively(turn)
            except Error as error:
                waiting += self._replace(turn, error, wanted)
        for instrument in (Instrument.DECODE, Instrument.APPLY):
            while self.program and not self.uncounted:
                streams = [s for s in wanted if instrument in wanted[s] and not self._is_lost(s)]
                try:
                    self._count(streams, instrument, self.program)
                    break
                except Error as error:
                    self._replace(streams, error, wanted)
        self._keep_unexplained_breaks()

    def _is_lost(self, stream: Stream) -> bool:
        """Whether it has broken every candidate, so that no count of it would be compared."""
        broken = self.readings[stream.recipes[0].name].broken
        return bool(broken) and stream.labels == (next(iter(self._builds)),)

    def _keep_unexplained_breaks(self) -> None:
        """A break is not undone because the parts of its stream got through."""
        for stream, name, error in self._shared_breaks:
            if not any(error.build in self.readings[r.name].broken for r in stream.recipes):
                error.reword(f"only beside other workloads, or only at times: {error}")
                self.readings[name].broken[error.build or ""] = error

    def _replace(
        self, streams: Sequence[Stream], error: Error, wanted: dict[Stream, Collection[Instrument]]
    ) -> list[Stream]:
        """Put others in the place of those that broke, and return all that are to run again."""
        again = []
        for stream in streams:
            instruments, parts = wanted.pop(stream), self._after_a_break(stream, error)
            wanted |= dict.fromkeys(parts, instruments)
            again += parts
        if again == list(streams):  # none of them was at work, so nothing would change
            raise error
        return again

    def _on_pairs(
        self,
        streams: Sequence[Stream],
        task: Callable[[Pair, list[Stream]], T],
        demands: Demands,
    ) -> dict[Pair, T]:
        """Run `task` on each pair that has a share of `streams`."""
        shares: dict[tuple[str, int], list[Stream]] = {}
        for number, stream in enumerate(streams):
            for label in stream.labels:
                shares.setdefault((label, number % self.lanes), []).append(stream)
        builds = [replace(self._builds[label], lane=lane) for label, lane in shares]
        self._instruments.at_work.clear()
        with self._pool.guard():
            pairs = self._pool.pairs(builds, demands)
            tasks = {
                p: partial(task, p, own) for p, own in zip(pairs, shares.values(), strict=True)
            }
            return dict(zip(pairs, self._pool.together(tasks), strict=True))

    def _after_a_break(self, stream: Stream, error: Error) -> list[Stream]:
        """The streams that take its place."""
        if not error.build or error.fault == "machine" or isinstance(error, UsageError):
            raise error
        errors = {each.build: each for each in (error, *error.also)}
        at_work = self._instruments.at_work
        struck = {p.build.label: m for p, (own, m) in at_work.items() if own is stream}
        struck = {label: member for label, member in struck.items() if label in errors}
        if not at_work:  # its servers did not start
            struck = {label: None for label in stream.labels if label in errors}
        elif not struck:
            return [stream]
        elif len(stream.recipes) > 1:
            culprit = next((member.name for member in struck.values() if member), None)
            if len(struck) < len(stream.labels) or len(self._builds) == 1:
                name = culprit or stream.recipes[0].name
                self._shared_breaks += [(stream, name, errors[label]) for label in struck]
            return stream.split(culprit)
        for recipe in stream.recipes:
            self.readings[recipe.name].broken |= {label: errors[label] for label in struck}
        labels = tuple(label for label in stream.labels if label not in struck)
        return [replace(stream, labels=labels)] * bool(labels)

    def _natively(self, streams: Sequence[Stream]) -> None:
        take, demands = self._instruments.natively, _DEMANDS
        if _is_a_tour(streams[0]):
            take, demands = self._instruments.tour, Demands(settings=life_cycle.SETTINGS)
        self._on_pairs(streams, lambda pair, own: take(pair, own[0]), demands)

    def _count(self, streams: Sequence[Stream], instrument: Instrument, program: Path) -> None:
        def run(pair: Pair, _: list[Stream]) -> None:
            self._instruments.count(instrument, pair, prepared[pair])

        if not streams:
            return
        prepare = partial(self._instruments.prepare_counts, instrument)
        prepared = self._on_pairs(streams, prepare, _DEMANDS)
        wrapper = partial(counting.wrapper, program, instrument, self._by_address)
        try:
            self._on_pairs(streams, run, replace(_DEMANDS, wrapper=wrapper))
        except Error as error:  # the same streams have run natively
            self.uncounted = f"Valgrind cannot run {error.build or 'the builds'}: {error}"


def _is_a_tour(stream: Stream) -> bool:
    return isinstance(stream.recipes[0].workload, LifeCycle)
