"""Taking streams through the instruments on every build. A break costs only its workload."""

import math
import shutil
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from ..errors import Error, UsageError
from ..postgres.build import Build
from ..postgres.pair import Pair
from ..postgres.runner import usable_cpus
from ..reach.changes import Changes
from ..record import Sample
from ..replication import messages
from ..replication.committer import Committer
from ..replication.pool import Demands, Pool, file_name
from ..replication.template import Template
from ..workloads.recipe import Recipe
from . import counting, life_cycle, native, sizes
from .facts import FACTS, Instrument
from .life_cycle import LifeCycle
from .recording import Recording, record
from .stream import Member, Stream

_MOST_LANES = 8
_MOST_AT_ONCE = 16  # streams on one pair; each counted one keeps its processes until the end
_SETTINGS = {
    "max_locks_per_transaction": "512",  # a stream's tables are made in one transaction
    "max_replication_slots": str(4 * _MOST_AT_ONCE),
}
_DEMANDS = Demands(2 * _MOST_AT_ONCE, _SETTINGS)
T = TypeVar("T")
Job = tuple[Stream, Collection[Instrument]]


@dataclass
class Readings:
    """Of one workload. Samples are by instrument and build."""

    samples: dict[tuple[Instrument, str], list[Sample]] = field(default_factory=dict)
    broken: dict[str, Error] = field(default_factory=dict)
    commit_rate: float = math.inf  # or that of apply, if it is lower
    cpu_seconds: float = 0.0
    # By candidate: the changed places that ran, and the share of the instructions that they took.
    reached: dict[str, set[int]] = field(default_factory=dict)
    spent: dict[str, float] = field(default_factory=dict)


class Surveyor:
    def __init__(
        self,
        pool: Pool,
        builds: Sequence[Build],
        program: Path | None,
        changes: Mapping[str, Changes],
    ) -> None:
        """`program` is Valgrind, if anything is to be counted."""
        self._changes = {label: each for label, each in changes.items() if each.targets}
        self._pool, self._settings = pool, pool.settings
        self._builds = {build.label: build for build in builds}
        self._program = program
        cpus = len(self._settings.cpus or usable_cpus())
        self.lanes = max(1, min(_MOST_LANES, cpus // len(builds)))
        self.readings: dict[str, Readings] = {}
        self.uncounted = ""  # Valgrind's failure
        self._templates: dict[tuple[Pair, Stream], Template] = {}
        self._recordings: dict[tuple[Pair, Stream], Recording] = {}  # for counting
        self._shared_breaks: list[tuple[Stream, str, Error]] = []  # with the likeliest culprit
        self._at_work: dict[Pair, tuple[Stream, Member | None]] = {}
        self._plans: dict[tuple[Stream, str], Sequence[int]] = {}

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
                self._templates.clear()
                self._recordings.clear()

    def _take(self, jobs: Sequence[Job]) -> None:
        for stream, _ in jobs:
            self.readings |= {r.name: self.readings.get(r.name, Readings()) for r in stream.recipes}
        wanted = dict(jobs)
        self._shared_breaks.clear()
        waiting = [stream for stream in wanted if Instrument.NATIVE in wanted[stream]]
        while waiting:
            turn, waiting = waiting[: self.lanes], waiting[self.lanes :]
            try:
                if _is_a_tour(turn[0]):
                    self._on_pairs(turn, self._tour, Demands(settings=life_cycle.SETTINGS))
                else:
                    self._on_pairs(turn, lambda pair, own: self._natively(pair, own[0]), _DEMANDS)
            except Error as error:
                waiting += self._replace(turn, error, wanted)
        for instrument in (Instrument.DECODE, Instrument.APPLY):
            while self._program and not self.uncounted:
                streams = [s for s in wanted if instrument in wanted[s] and not self._is_lost(s)]
                try:
                    self._count(streams, instrument, self._program)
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
        self._at_work.clear()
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
        struck = {p.build.label: m for p, (own, m) in self._at_work.items() if own is stream}
        struck = {label: member for label, member in struck.items() if label in errors}
        if not self._at_work:  # its servers did not start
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

    def _note(self, pair: Pair, stream: Stream, member: Member | None) -> None:
        self._at_work[pair] = stream, member

    def _recorded(
        self,
        pair: Pair,
        stream: Stream,
        plan: Callable[[Member, Committer], Sequence[int]],
        purging: bool = False,
    ) -> tuple[Template, Recording]:
        self._note(pair, stream, None)
        if (pair, stream) not in self._templates:
            most = {
                r.name: max(sum(self._steps(stream, r)), sum(sizes.counted(r.work, 0, True)))
                for r in stream.recipes
            }
            made = self._templates[pair, stream] = Template(pair, *stream.schema_and_load(most))
            made.start = replace(made.start, only_check=False)  # no local client writes here
        template, note = self._templates[pair, stream], partial(self._note, pair, stream)
        return template, record(template, stream.members, plan, self._settings.seed, note, purging)

    def _steps(self, stream: Stream, recipe: Recipe, commit_rate: float = math.inf) -> list[int]:
        if stream.confirming:
            return sizes.confirming(recipe.work, self.readings[recipe.name].commit_rate)
        return sizes.native(recipe.work, commit_rate, apart=len(stream.recipes) == 1)

    def _options(self, pair: Pair, stream: Stream) -> Mapping[str, str]:
        return pair.build.with_defaults(stream.subscription).subscription

    def _natively(self, pair: Pair, stream: Stream) -> None:
        def plan(member: Member, committer: Committer) -> Sequence[int]:
            """Whichever build first ends the warm-up sets the sizes for all."""
            recipe = member.original
            planned = self._steps(
                stream, recipe, math.inf if recipe.needs.exact_rows else committer.rate
            )
            return (
                self._plans.setdefault((stream, member.name), planned)
                if committer.tried
                else planned
            )

        template, recording = self._recorded(pair, stream, plan, purging=True)
        recording.backlog.expect(template.start)
        options, note = self._options(pair, stream), partial(self._note, pair, stream)
        found = native.replay(recording, stream.members, options, self._settings.hang_time, note)
        recording.backlog.drop()
        for name, reading in found.items():
            sample = self._sample(pair, stream, name, reading.transactions, reading.seconds)
            sample.values, sample.leaks = reading.values, reading.leaks
            sample.messages = reading.messages
            readings = self.readings[name]
            readings.samples[Instrument.NATIVE, pair.build.label] = [sample]
            readings.cpu_seconds = max(readings.cpu_seconds, reading.cpu_seconds)
            if not stream.confirming:
                rates = recording.commit_rates[name], reading.transactions / reading.seconds
                readings.commit_rate = min(readings.commit_rate, *rates)
        del self._at_work[pair]

    def _tour(self, pair: Pair, streams: list[Stream]) -> None:
        stream, began = streams[0], time.monotonic()
        self._note(pair, stream, None)
        tour = life_cycle.Tour(pair, self._settings.hang_time)
        with pair.doing("taking a subscription through its life"):
            tour.prepare()
            tour.take()
        sample = self._sample(pair, stream, LifeCycle.name, 1, time.monotonic() - began)
        logged = messages.read(pair, 1, tour.offsets, clients=True)
        sample.messages = [message for message in logged if message.is_warning]
        sample.values = {"decode_leak": sum(tour.leaks.values())}
        sample.leaks = {"decode_leak": tour.leaks} if tour.leaks else {}
        self.readings[LifeCycle.name].samples[Instrument.NATIVE, pair.build.label] = [sample]
        del self._at_work[pair]

    def _sample(self, pair: Pair, stream: Stream, name: str, count: int, seconds: float) -> Sample:
        return Sample(
            build=pair.build.label,
            workload=name,
            workers=0,
            family=FACTS.family,
            round=0,
            seconds=seconds,
            transactions=count,
            machine=self._pool.machine.name,
            unconfirmed=not stream.confirming or len(stream.recipes) > 1,
        )

    def _count(self, streams: Sequence[Stream], instrument: Instrument, program: Path) -> None:
        def plan(stream: Stream, member: Member, _: Committer) -> Sequence[int]:
            recipe = member.original
            cpu = 0 if recipe.needs.exact_rows else self.readings[recipe.name].cpu_seconds
            return sizes.counted(recipe.work, cpu, stream.confirming)

        def prepare(pair: Pair, own: list[Stream]) -> list[counting.Count]:
            # How often the subscriber would report back depends on the time that it has to spare.
            pair.subscriber.reload_with("wal_receiver_status_interval", 0)
            # All are recorded first: no slot can be made while a count holds its walsender.
            for stream in (each for each in own if (pair, each) not in self._recordings):
                _, recording = self._recorded(pair, stream, partial(plan, stream))
                self._recordings[pair, stream] = recording
            counts = []
            for stream in own:
                self._note(pair, stream, None)
                recording, options = self._recordings[pair, stream], self._options(pair, stream)
                with pair.doing("getting ready to count"):
                    counts.append(counting.Count(recording, instrument, options))
            counting.get_ready(pair, instrument)
            return counts

        def run(pair: Pair, own: list[Stream]) -> None:
            for stream, count in zip(own, prepared[pair], strict=True):
                role = native.ROLES[instrument]
                with pair.doing(f"counting the {role}'s instructions", math.inf):
                    began = time.monotonic()
                    profiles = count.run(self._settings.hang_time)
                    seconds = (time.monotonic() - began) / len(profiles)
                    self._read(pair, stream, count.recording, instrument, profiles, seconds)
            counting.tidy(pair, instrument)

        if not streams:
            return
        prepared = self._on_pairs(streams, prepare, _DEMANDS)
        by_address = [label for label, each in self._changes.items() if each.by_address]
        wrapper = partial(counting.wrapper, program, instrument, by_address)
        try:
            self._on_pairs(streams, run, replace(_DEMANDS, wrapper=wrapper))
        except Error as error:  # the same streams have run natively
            self.uncounted = f"Valgrind cannot run {error.build or 'the builds'}: {error}"

    def _read(
        self,
        pair: Pair,
        stream: Stream,
        recording: Recording,
        instrument: Instrument,
        profiles: Sequence[Path],
        seconds: float,
    ) -> None:
        named = counting.node_of(pair, instrument).install.has_symbols
        for member in stream.members:
            samples = []
            for number in recording.of(member)[1 + stream.confirming :]:
                count = recording.steps[number].transactions
                samples.append(self._sample(pair, stream, member.name, count, seconds))
                counting.fill(samples[-1], profiles[number], instrument, named)
            self.readings[member.name].samples[instrument, pair.build.label] = samples
            changes = self._changes.get(pair.build.label)
            if changes and counting.node_of(pair, instrument).install is pair.build.subscriber:
                own = [profiles[number] for number in recording.of(member)]
                # The process began before the first marker, and in the first workload's service.
                start = [own[0].with_suffix(f".{n}") for n in (1, 2) if member is stream.members[0]]
                self._note_reach(changes, [*start, *own], samples[-1], instrument)
            if not samples[-1].unconfirmed and (out := self._settings.out):
                (out / "profiles").mkdir(exist_ok=True)
                name = file_name(f"{member.name}-{pair.build.label}-{instrument}_instructions")
                shutil.copyfile(profiles[-1], out / "profiles" / f"callgrind.out.{name}")

    def _note_reach(
        self, changes: Changes, profiles: Sequence[Path], last: Sample, instrument: Instrument
    ) -> None:
        readings, label = self.readings[last.workload], changes.label
        ran = [changes.ran(path.read_text(errors="replace")) for path in profiles]
        readings.reached[label] = readings.reached.get(label, set()).union(*ran)
        share = ran[-1].total() / last.transactions / last.values[f"{instrument}_instructions"]
        readings.spent[label] = max(readings.spent.get(label, 0), share)


def _is_a_tour(stream: Stream) -> bool:
    return isinstance(stream.recipes[0].workload, LifeCycle)
