"""Keeping track of which of the changed code has run, and tracing workloads to learn more."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from ..measurements.base import Trial
from ..measurements.copy import CopyTrial
from ..measurements.workload_trial import WorkloadTrial
from ..postgres.build import Build
from ..reach.changes import Changes
from ..record import Change, Record
from ..record.merging import absorb
from ..replication.pool import Pool
from ..settings.parsing import printable
from ..survey.bench import Bench
from ..survey.facts import Instrument
from ..survey.life_cycle import LifeCycle
from ..survey.runs import Broken, Reading, Run
from ..survey.stream import Stream
from ..survey.table_sync import TableSync
from ..workloads.recipe import Recipe

_SECONDS, _TOUR_SECONDS = 6, 35
_USUALLY_ENOUGH = 2  # traces with workers


@dataclass(frozen=True)
class Trace:
    """A workload that is to be followed under Callgrind."""

    recipe: Recipe
    builds: Sequence[Build]
    workers: int = 0
    copied: str | None = None
    always: bool = True  # if not, only while some of the changed code has not been seen to run

    @classmethod
    def of(cls, trial: Trial, always: bool) -> "Trace":
        builds = [b for b in trial.builds.values() if not trial.unsupported(b.label)]
        builds = [build for build in builds if build.label not in trial.broken]
        if isinstance(trial, WorkloadTrial):
            return cls(trial.recipe, builds, trial.workers, None, always)
        if isinstance(trial, CopyTrial):
            return cls(trial.recipe, builds, 0, trial.load, always)
        recipe = Recipe(TableSync(), trial.settings.profile)
        return cls(recipe, builds, 0, recipe.workload.load(0), always)


class Follower:
    def __init__(self, pool: Pool, changes: Mapping[str, Changes]) -> None:
        self._pool, self._every = pool, changes
        self.changes = {label: each for label, each in changes.items() if each.targets}
        self._ran: dict[str, set[int]] = {label: set() for label in self.changes}
        self._in_a_walsender = False
        self._done: set[object] = set()
        self._waiting: list[Trace] = []
        self._news = Record()

    @property
    def patch_is_parallel(self) -> bool:
        return any(each.touch_parallel_apply for each in self.changes.values())

    @property
    def may_concern_readers(self) -> bool:
        """Whether the walsender runs changed code, or some change has not been seen to run."""
        return self._in_a_walsender or not all(map(self._is_all_seen, self._every))

    def _is_all_seen(self, label: str) -> bool:
        changes = self._every[label]
        if not changes.targets:
            return bool(changes.facts.same) and not changes.facts.beyond_functions
        ran = [changes.targets[number] for number in self._ran[label]]
        names = {name for target in ran for name in target.symbols}
        only = changes.only_functions
        return only is not None and only <= names and len(ran) == len(changes.targets)

    def news(self) -> Record:
        """What has been learnt since this was last asked."""
        news, self._news = self._news, Record()
        return news

    def note(self, run: Run, readings: Mapping[str, Reading]) -> Record:
        """Take in what ran. Returns that as a record too."""
        record = Record()
        for name, reading in readings.items():
            if reading.places is not None and (changes := self.changes.get(run.build)):
                self._ran[run.build] |= reading.places
                self._in_a_walsender |= bool(reading.places) and run.instrument == Instrument.DECODE
                absorb(
                    record, changes.after(name, reading.places, reading.share, bool(run.workers))
                )
                self._done.add((run.build, name, bool(run.workers), _is_a_copy(run)))
        absorb(self._news, record)
        return record

    def note_untouched(self, label: str, names: list[str], only_the_walsender: bool) -> Record:
        facts = Change(traced=dict.fromkeys(names, 0), untouched=names)
        record = Record(
            changes={label: Change(untouched_walsender=names) if only_the_walsender else facts}
        )
        absorb(self._news, record)
        return record

    def note_unknown(self, why: str) -> None:
        for label in self.changes:
            absorb(self._news, Record(changes={label: Change(unknown=why.partition("\n")[0])}))

    def add(self, trace: Trace) -> None:
        if self.changes:
            self._waiting.append(trace)

    def _is_wanted(self, trace: Trace, label: str) -> bool:
        if label not in self.changes:
            return False
        key = label, trace.recipe.name, bool(trace.workers), trace.copied is not None
        unreached = len(self._ran[label]) < len(self.changes[label].targets)
        return key not in self._done and (trace.always or unreached)

    @property
    def seconds_left(self) -> float:
        """Roughly, on 2 CPUs."""
        wanted = [t for t in self._waiting if any(self._is_wanted(t, b.label) for b in t.builds)]
        if any(trace.workers for trace in wanted):  # those often make the life cycle needless
            return _SECONDS * min(len(wanted), _USUALLY_ENOUGH)
        return sum(_TOUR_SECONDS if t.recipe.name == LifeCycle.name else _SECONDS for t in wanted)

    def follow(self, has_time: Callable[[], bool]) -> None:
        """One at a time, since each may make the rest needless. The dearest comes last."""
        self._waiting.sort(key=_is_the_tour)
        while self._waiting and has_time():
            trace = self._waiting.pop(0)
            if labels := [b.label for b in trace.builds if self._is_wanted(trace, b.label)]:
                self._trace(trace, labels, has_time)

    def _trace(self, trace: Trace, labels: Sequence[str], has_time: Callable[[], bool]) -> None:
        bench, name = Bench(self._pool, trace.builds, self.changes), trace.recipe.name
        stream = Stream((trace.recipe,), tuple(labels), self._pool.settings.profile)
        runs = []
        for label in labels:
            run = Run(stream, label, Instrument.TRACE, trace.workers, trace.copied)
            self._done.add((label, name, bool(trace.workers), trace.copied is not None))
            known = bench.recall(twin) if (twin := self._on_the_reference(run, trace)) else None
            if known and self.changes[label].misses(known[name].functions):
                self.note(run, {name: Reading(places=set())})
            else:
                runs.append(run)
        for run, taken in bench.take(runs, has_time).items():
            if isinstance(taken, Broken):
                why = printable(str(taken.error)).partition("\n")[0]
                note = f"which of {run.build}'s changed code {name} runs is unknown: {why}"
                absorb(self._news, Record(changes={run.build: Change(unknown=why)}, notes=[note]))
                continue
            self.note(run, taken)
            twin = self._on_the_reference(run, trace)
            if twin and self.changes[run.build].misses(taken[name].functions):
                bench.remember(twin, taken)

    def _on_the_reference(self, run: Run, trace: Trace) -> Run | None:
        """The same run there. As long as no changed function runs, the two do the very same."""
        against = self.changes[run.build].against
        known = any(build.label == against for build in trace.builds)
        return replace(run, build=against) if known else None


def _is_the_tour(trace: Trace) -> bool:
    return isinstance(trace.recipe.workload, LifeCycle)


def _is_a_copy(run: Run) -> bool:
    return run.copied is not None or run.instrument == Instrument.SYNC
