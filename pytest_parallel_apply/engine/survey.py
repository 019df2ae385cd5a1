"""A survey as jobs: screen every workload, confirm what differs, time it, and shrink it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from ..errors import BuildChanged, Error
from ..judging import differences, findings, timing_needs
from ..judging.timing_needs import SurveyResult
from ..postgres.build import Build
from ..record import Finding, FindingKind, Record, Side
from ..record.merging import absorb
from ..replication.pool import Pool
from ..settings.parsing import printable
from ..survey import stream
from ..survey.bench import Bench
from ..survey.facts import COUNTING, Instrument, part_of
from ..survey.life_cycle import LifeCycle
from ..survey.runs import Reading, Run, instruments_for
from ..survey.stream import Stream
from . import abilities, parts, shrinking, to_time
from .first_count import FirstCount
from .following import Follower, Trace
from .jobs import AddJob, Stage
from .observations import Observations, Pass, Subject
from .suspects import Suspects
from .taking import Order, Taker
from .to_shrink import ToShrink
from .to_time import Timer

_MOST_SHRUNK, _MOST_ENLARGED = 4, 2  # findings that fail the run; counts that do not, so far
# Rough seconds on 2 CPUs, for each workload and build, and for whole jobs.
_NATIVE_SECONDS, _COUNT_SECONDS, _LARGER_SECONDS = 0.3, 0.5, 0.1
_STREAMED_SECONDS, _PARALLEL_SECONDS = 0.03, 0.4  # with workers for streamed work, or for all
_ALONE_SECONDS, _SHRINK_SECONDS = 10, 25


class Survey:
    """It adds its jobs to the engine's queue. What they observe is in `observations`."""

    def __init__(
        self,
        pool: Pool,
        builds: Sequence[Build],
        subjects: Sequence[Subject],
        follower: Follower,
        add_job: AddJob,
        has_time: Callable[[], bool],
        timer: Timer | None = None,
        variant: str = "",
    ) -> None:
        self._builds, self._profile = builds, pool.settings.profile
        self._follower, self._add_job, self._has_time = follower, add_job, has_time
        self._timer, self._limits = timer, bool(pool.settings.max_cost)
        self._bench = Bench(pool, builds, follower.changes)
        self._pool = pool
        changed = {name for c in follower.changes.values() for t in c.targets for name in t.symbols}
        self.observations = Observations(pool.settings, builds, pool.machine.name, variant, changed)
        self.observations.cannot_count = self._bench.cannot_count
        self.planned = {each.name: each for each in subjects}
        self.subjects = list(subjects)  # with those of the later parts, and of shrinking
        self._in_part = {(each.name, each.part): each for each in subjects}
        self.error: Error | None = None  # that ended it, and was of no build
        self._suspects = Suspects({each.name: each.recipe for each in subjects}, bool(timer))
        self._streams: list[Stream] = []  # that have been replayed natively
        self._in_company: list[Order] = []  # the same of every part, until they are repeated
        self._requests: dict[Stream, set[str]] = defaultdict(set)  # of their walsenders
        self._reach = Record()
        self._timings = to_time.Timings(timer, self.observations, self._add)
        self._to_shrink = ToShrink(self._in_part, pool.settings.known)
        self._shrunk = 0  # failing findings
        self._queue_the_screening()
        if any(build.has_parallel_apply for build in builds):
            each = _PARALLEL_SECONDS if follower.patch_is_parallel else _STREAMED_SECONDS
            self._add(Stage.WORKERS, self._with_workers, each * len(subjects) * len(builds))
        self._add(Stage.LARGER, self._larger, _LARGER_SECONDS * len(subjects) * len(builds))
        if self._bench.cannot_count:
            follower.note_unknown(printable(self._bench.cannot_count))
        else:
            self._add(Stage.COUNT, self._count, _COUNT_SECONDS * len(subjects) * len(builds))
        self._add(Stage.RECHECK, partial(self._confirm, only_grave=False), 0)
        self._add(Stage.ENLARGE, self._enlarge, 0)
        self._add(Stage.ENLARGE, self._follow_a_function, 0)
        self._add(Stage.CHOOSE, self._choose_what_to_time, 0)
        self._add(Stage.CHOOSE, self._queue_the_shrinking, 0)

    def record(self, subjects: Iterable[Subject] | None = None) -> Record:
        return self.observations.record(self.subjects if subjects is None else subjects)

    def result(self) -> SurveyResult:
        record = self.record()
        absorb(record, self._reach)
        lost = {name for name, each in self.planned.items() if self.observations.of(each).lost}
        return timing_needs.of_survey(record, lost)

    def only_in(self, name: str, label: str) -> bool:
        """Whether some changed code of that build ran in this workload, and in no other."""
        return any(place.workloads == [name] for place in self._reach.reach.get(label, []))

    def _add(self, stage: Stage, work: Callable[[], None], seconds: float) -> None:
        def job() -> None:
            try:
                if not self.error:
                    work()
            except BuildChanged:
                raise
            except Error as error:  # what was observed until then stands
                self.error = error

        self._add_job(stage, job, seconds)

    def _taker(self, stage: Pass) -> Taker:
        seen = self.observations
        return Taker(self._bench, seen, self._in_part.values(), stage, self._has_time, self._note)

    def _note(self, run: Run, readings: Mapping[str, Reading]) -> None:
        absorb(self._reach, self._follower.note(run, readings))
        if run.instrument == Instrument.NATIVE:
            self._requests[run.stream].update(each.request for each in readings.values())
        live = not any(sample.reused for each in readings.values() for sample in each.samples)
        if run.instrument in COUNTING and live:
            self._bench.remember(run, readings)

    def _queue_the_screening(self) -> None:
        """Most faults show in many workloads, so they are confirmed before the slow streams run."""
        able = self.observations.able
        recipes = [each.recipe for each in self.planned.values() if able(each.recipe)]
        streams = stream.streams(recipes, able, self._profile, self._bench.lanes)
        for slow in (False, True):
            if chosen := [each for each in streams if each.is_slow == slow]:
                seconds = _NATIVE_SECONDS * sum(len(s.recipes) * len(s.labels) for s in chosen)
                self._add(Stage.SCREEN, partial(self._screen, chosen), seconds)

    def _screen(self, streams: Sequence[Stream]) -> None:
        replayed = [
            each for each in streams if Instrument.NATIVE in instruments_for(each.recipes[0])
        ]
        taker = self._taker(Pass.FIRST)
        taker.take([Order(each, Instrument.NATIVE) for each in replayed])
        self._in_company += taker.sound
        self._streams += [order.stream for order in taker.sound]
        self._streams += [each for each in streams if each not in replayed]
        self._confirm_soon()

    def _take_part(self, subjects: Sequence[Subject], orders: Sequence[Order]) -> None:
        self.subjects += subjects
        self._in_part |= {(each.name, each.part): each for each in subjects}
        taker = self._taker(Pass.FIRST)
        taker.take(orders)
        self._in_company += taker.sound
        self._confirm_soon()

    def _with_workers(self) -> None:
        """A release hands only streamed transactions to its workers."""
        forced, samples = self._pool.settings.force_streaming, self.record().samples
        streamed: set[str] | None = {s.workload for s in samples if s.values.get("stream_bytes")}
        if not self._has_time():
            return
        if abilities.applies_all_in_parallel(self._pool) or forced:
            streamed = None
        sound = [each for each in self._streams if self._is_sound(each)]
        if self._profile.name == "quick":
            sound = [
                each for each in sound if not parts.is_only_a_crowd(self.planned[each.names[0]])
            ]
        streams = parts.with_workers(sound, streamed)
        own = (self.planned[name] for each in streams for name in each.names)
        subjects = [replace(each, part=Instrument.WORKERS) for each in own]
        self._take_part(subjects, [Order(each, Instrument.WORKERS) for each in streams])

    def _larger(self) -> None:
        self._bench.forget(order.stream for order in self._in_company)
        able, lanes = self.observations.able, self._bench.lanes
        sound = [self.planned[n] for s in self._streams if self._is_sound(s) for n in s.names]
        subjects, orders = [*parts.large(sound, self._profile), *parts.long(sound)], []
        for how in (Instrument.LARGE, Instrument.LONG):
            recipes = [each.recipe for each in subjects if each.part == how]
            most = lanes if how == Instrument.LARGE else max(1, len(recipes))
            streams = stream.streams(recipes, able, self._profile, most, sized_for=how)
            orders += [Order(each, how) for each in streams]
        self._take_part(subjects, orders)
        self._bench.forget(order.stream for order in orders)

    def _count(self) -> None:
        counter = FirstCount(
            self._bench, self.observations, self._taker(Pass.FIRST), self._has_time
        )
        streams = [each for each in self._streams if self._is_sound(each)]
        # A limit on a count asks for that very count.
        may_skip = len(self._builds) == 2 and not self._limits
        changes = self._follower.changes.get(self._builds[-1].label) if may_skip else None
        for each, spared in counter.count(streams, changes, self._may_spare).items():
            for name in each.names:
                self.observations.of(self.planned[name]).untouched = spared
            in_part = Instrument.DECODE in spared and Instrument.APPLY not in spared
            absorb(self._reach, self._follower.note_untouched(each.labels[-1], each.names, in_part))
        self._confirm_soon()

    def _is_sound(self, of: Stream) -> bool:
        """Whether enough builds got through it for more to be learnt."""
        broken = self.observations.of(self.planned[of.names[0]]).attempts.broken
        sound = [label for label in of.labels if label not in broken]
        return len(sound) >= min(2, len(self._builds))

    def _may_spare(self, of: Stream) -> bool:
        asked_for = any(self.observations.is_asked_for(self.planned[name]) for name in of.names)
        return not asked_for and self._is_alike(of)

    def _is_alike(self, of: Stream) -> bool:
        """Whether both walsenders got the same WAL and the same request, as far as we can see.

        The publisher's own sessions are not traced, and a patch to them could change the WAL.
        """
        record = self.record(self.planned[name] for name in of.names)
        same = all(each.side == Side.SHARED for each in differences.of_record(record))
        return same and len(self._requests[of]) <= 1

    def _confirm_soon(self) -> None:
        self._add(Stage.CONFIRM, partial(self._confirm, only_grave=True), 0)

    def _confirm(self, only_grave: bool) -> None:
        """Workloads share caches, so a difference is measured again with its workload alone."""
        if not self._has_time():
            return
        record = self.record(self._in_part.values())
        orders = []
        for name, how in sorted(self._suspects.choose(record, only_grave)):
            recipe, part = self._in_part[name, part_of(how)].recipe, part_of(how)
            labels = tuple(self.observations.able(recipe))
            alone = Stream((recipe,), labels, self._profile, confirming=True, sized_for=part)
            orders.append(Order(alone, how))
        if orders:
            self._taker(Pass.ALONE).take(orders)
            self._bench.forget(order.stream for order in orders)
            stage = Stage.CONFIRM if only_grave else Stage.RECHECK
            self._add(stage, partial(self._confirm, only_grave), _ALONE_SECONDS)
        else:
            self._repeat_in_company(record)

    def _repeat_in_company(self, record: Record) -> None:
        """A message that did not come alone may need the other workloads of its stream."""
        found = (each for each in findings.find(record) if each.kind == FindingKind.MESSAGE)
        places = {(p.workload, p.instrument) for f in found if not f.confirmed for p in f.places}
        again = [o for o in self._in_company if any((n, o.how) in places for n in o.stream.names)]
        self._in_company = [order for order in self._in_company if order not in again]
        self._taker(Pass.REPEATED).take([Order(each.stream, each.how) for each in again])

    def _shrinker(self) -> shrinking.Shrinker:
        return shrinking.Shrinker(self._bench, self.observations, self._profile, self._has_time)

    def _shrink(self, finding: Finding) -> None:
        origin, alike = self._to_shrink.take(finding)
        self.subjects += self._shrinker().shrink(finding, origin, alike)

    def _follow_a_function(self) -> None:
        if dearest := self._to_shrink.dearest_function(findings.find(self.record())):
            self.subjects += self._shrinker().resize(*dearest)

    def _enlarge(self, done: int = 0) -> None:
        wanted = self._to_shrink.passing_count(findings.find(self.record()))
        if wanted and done < _MOST_ENLARGED:
            self._shrink(wanted)
            self._add(Stage.ENLARGE, partial(self._enlarge, done + 1), 0)

    def _queue_the_shrinking(self) -> None:
        """A shard shrinks nothing: one cause shows in several, and each would shrink it."""
        if not self._pool.settings.shard:
            is_likely = self._to_shrink.gravest(findings.find(self.record()))
            for step in range(_MOST_SHRUNK):
                work = partial(self._shrink_the_gravest, step)
                self._add(Stage.SHRINK, work, _SHRINK_SECONDS if is_likely else 0)
        self._add(Stage.SHRINK, self._time_what_grows, 0)

    def _shrink_the_gravest(self, step: int) -> None:
        if self._shrunk < step or not self._has_time():  # an earlier step found nothing to shrink
            return
        if wanted := self._to_shrink.gravest(findings.find(self.record())):
            self._shrink(wanted)
            self._shrunk += 1

    def _time_what_grows(self) -> None:
        self._bench.release()
        if self._shrunk and self._has_time():
            self._timings.queue(to_time.of_growth(self.record(), self.subjects))

    def _choose_what_to_time(self) -> None:
        self._bench.release()
        tours = (s for s in self.planned.values() if isinstance(s.recipe.workload, LifeCycle))
        for tour in tours:
            can_run = all(map(tour.recipe.runs_on, self._builds)) and not self._bench.cannot_count
            if can_run and not self.observations.of(tour).attempts.broken:
                self._follower.add(Trace(tour.recipe, self._builds, always=False))
        if not self._timer:
            return
        result, follower = self.result(), self._follower
        # A patch to parallel apply has its own cells, which say more of it than more readers would.
        is_explained = follower.patch_is_parallel or not follower.may_concern_readers
        self._timings.queue(to_time.of_differences(self.record(), result, self.subjects))
        planned = list(self.planned.values())
        self._timings.queue(to_time.of_the_rest(planned, self.observations, result, is_explained))
