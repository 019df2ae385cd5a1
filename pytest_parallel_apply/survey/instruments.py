"""What each instrument does with a stream on one pair, and the readings that this gives."""

import math
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from ..errors import Error
from ..postgres.pair import Pair
from ..reach.changes import Changes
from ..record import Sample
from ..replication import messages
from ..replication.committer import Committer
from ..replication.pool import Pool, file_name
from ..replication.template import Template
from ..workloads.recipe import Recipe
from . import counting, life_cycle, native, sizes
from .facts import FACTS, Instrument
from .life_cycle import LifeCycle
from .recording import Recording, record
from .stream import Member, Stream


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


class Instruments:
    """The methods that take a pair are run on several at once."""

    def __init__(self, pool: Pool, changes: Mapping[str, Changes]) -> None:
        self._pool, self._settings, self._changes = pool, pool.settings, changes
        self.readings: dict[str, Readings] = {}
        self.at_work: dict[Pair, tuple[Stream, Member | None]] = {}  # to tell what broke a build
        self._templates: dict[tuple[Pair, Stream], Template] = {}
        self._recordings: dict[tuple[Pair, Stream], Recording] = {}  # for counting
        self._plans: dict[tuple[Stream, str], Sequence[int]] = {}

    def forget_servers(self) -> None:
        self._templates.clear()
        self._recordings.clear()

    def _note(self, pair: Pair, stream: Stream, member: Member | None) -> None:
        self.at_work[pair] = stream, member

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
            self._templates[pair, stream] = Template(pair, *stream.schema_and_load(most))
        template, note = self._templates[pair, stream], partial(self._note, pair, stream)
        return template, record(template, stream.members, plan, self._settings.seed, note, purging)

    def _steps(self, stream: Stream, recipe: Recipe, commit_rate: float = math.inf) -> list[int]:
        if stream.confirming:
            return sizes.confirming(recipe.work, self.readings[recipe.name].commit_rate)
        return sizes.native(recipe.work, commit_rate, apart=len(stream.recipes) == 1)

    def _options(self, pair: Pair, stream: Stream) -> Mapping[str, str]:
        return pair.build.with_defaults(stream.subscription).subscription

    def natively(self, pair: Pair, stream: Stream) -> None:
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
        del self.at_work[pair]

    def tour(self, pair: Pair, stream: Stream) -> None:
        began = time.monotonic()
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
        del self.at_work[pair]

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

    def prepare_counts(
        self, instrument: Instrument, pair: Pair, streams: list[Stream]
    ) -> dict[Stream, counting.Count]:
        """Before the node is restarted under Callgrind."""

        def plan(stream: Stream, member: Member, _: Committer) -> Sequence[int]:
            recipe = member.original
            cpu = 0 if recipe.needs.exact_rows else self.readings[recipe.name].cpu_seconds
            return sizes.counted(recipe.work, cpu, stream.confirming)

        # How often the subscriber would report back depends on the time that it has to spare.
        pair.subscriber.reload_with("wal_receiver_status_interval", 0)
        # All are recorded first: no slot can be made while a count holds its walsender.
        for stream in (each for each in streams if (pair, each) not in self._recordings):
            _, recording = self._recorded(pair, stream, partial(plan, stream))
            self._recordings[pair, stream] = recording
        counts = {}
        for stream in streams:
            self._note(pair, stream, None)
            recording, options = self._recordings[pair, stream], self._options(pair, stream)
            with pair.doing("getting ready to count"):
                counts[stream] = counting.Count(recording, instrument, options)
        counting.get_ready(pair, instrument)
        return counts

    def count(
        self, instrument: Instrument, pair: Pair, counts: Mapping[Stream, counting.Count]
    ) -> None:
        role = native.ROLES[instrument]
        for stream, count in counts.items():
            with pair.doing(f"counting the {role}'s instructions", math.inf):
                began = time.monotonic()
                profiles = count.run(self._settings.hang_time)
                seconds = (time.monotonic() - began) / len(profiles)
                self._read(pair, stream, count.recording, instrument, profiles, seconds)
        counting.tidy(pair, instrument)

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
