"""One pair of servers at work on its share of the runs. Each lane has a thread of its own."""

import math
import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from pathlib import Path

from msgspec.structs import replace as replace_fields

from ..errors import Error, FailureKind, InstrumentError
from ..postgres import valgrind
from ..postgres.cluster import Cluster
from ..postgres.diagnosis import diagnose
from ..postgres.pair import Pair
from ..reach.changes import Changes
from ..record import Sample
from ..replication import markers, messages
from ..replication.demands import Demands
from ..replication.pool import Pool, file_name
from ..replication.template import Template
from . import counting, holdings, life_cycle, more_readers, native, readings, tracing, writers
from .facts import COUNTING, FACTS, NATIVELY, Instrument
from .life_cycle import LifeCycle
from .more_readers import MoreReaders
from .pace import Pace
from .recording import Recording, record
from .runs import Reading, Run
from .stream import Stream

MOST_AT_ONCE = 16  # counted streams on one pair; each keeps its processes until the last is done
# Filling a new segment of WAL would add to the system calls of whichever step met its start.
_UNTIMED = {"wal_init_zero": "off"}
_SETTINGS = _UNTIMED | {
    "max_locks_per_transaction": "512",  # a stream's tables are made in one transaction
    "max_replication_slots": str(4 * MOST_AT_ONCE),
}
_WHILE_COUNTING = {
    # How often the subscriber would report back depends on the time that it has to spare.
    "wal_receiver_status_interval": "0",
    # A hint bit is set only once its commit is flushed, and that goes by the clock.
    "wal_writer_delay": "10s",
    "wal_writer_flush_after": "1GB",
}
_READABLE = {"dynamic_shared_memory_type": "mmap"}  # its segments are then files in our own folder
_FIXED_SEED = 1


def demands_of(stream: Stream, counting: bool = False) -> Demands:
    on_subscriber = _READABLE | {**stream.subscriber_settings}
    if counting:
        on_subscriber |= _WHILE_COUNTING
    return Demands(2 * MOST_AT_ONCE, _SETTINGS, on_subscriber=on_subscriber)


def needs_fresh_servers(run: Run) -> bool:
    """A count depends on the tables' OIDs, which only new servers hand out alike on every build.

    Among thousands of tables that makes up to 3%, so no rerun may use up the OIDs of their lane.
    """
    stream = run.stream
    by_oids = run.instrument in COUNTING or stream.recipes[0].needs.slow_to_warm
    return _makes_its_own_tables(run) or (stream.confirming and by_oids) or bool(run.repeat)


def _makes_its_own_tables(run: Run) -> bool:
    scripted = isinstance(run.stream.recipes[0].workload, LifeCycle | MoreReaders)
    return scripted or run.instrument in (Instrument.SYNC, Instrument.WRITE, Instrument.TRACE)


@dataclass
class Lane:
    pool: Pool
    pair: Pair
    pace: Pace
    program: Path | None  # Valgrind
    changes: Changes | None  # of this build
    at_work: list[Run] = field(default_factory=list)  # those that an error would be put down to
    has_started: bool = False  # whether its servers got as far as a workload
    _templates: dict[Stream, Template] = field(default_factory=dict)
    _counted: dict[Stream, Recording] = field(default_factory=dict)
    _recorded: dict[Stream, Recording] = field(default_factory=dict)  # for the native replays

    def work(
        self,
        runs: Sequence[Run],
        done: Callable[[Run, dict[str, Reading]], None],
        has_time: Callable[[], bool],
    ) -> None:
        """Raises at the first run that fails, and leaves the rest."""
        runs = sorted(runs, key=lambda run: run.stream.batch)
        if has_time():
            self._load_without_timestamps(runs)
        for run in runs:
            if run.instrument in (Instrument.APPLY, Instrument.DECODE) or not has_time():
                continue
            if run.instrument == Instrument.WRITE:
                done(run, self._written(run))
            elif run.instrument not in NATIVELY:
                done(run, self._traced(run))
            elif isinstance(workload := run.stream.recipes[0].workload, MoreReaders):
                done(run, self._with_more_readers(run, workload))
            else:
                done(run, self._toured(run) if run.is_a_tour else self._natively(run))
        for instrument in (Instrument.DECODE, Instrument.APPLY):
            own = [run for run in runs if run.instrument == instrument]
            for _, group in groupby(own, lambda run: run.stream.batch):
                alike = list(group)
                for start in range(0, len(alike), MOST_AT_ONCE):
                    if has_time():
                        self._count(alike[start : start + MOST_AT_ONCE], done, has_time)

    def _load_without_timestamps(self, runs: Sequence[Run]) -> None:
        """With a commit timestamp, a starting row would be a conflict when it is first changed."""
        for run in runs:
            is_new = run.stream not in self._templates and not _makes_its_own_tables(run)
            if is_new and run.stream.subscriber_settings:
                self._equip([run], replace(demands_of(run.stream), on_subscriber=_READABLE))
                self._template(run.stream)

    def forget(self, stream: Stream) -> None:
        """Its databases are dropped when the servers are next used."""
        for recordings in (self._counted, self._recorded):
            if recording := recordings.pop(stream, None):
                self.pair.chores.append(recording.backlog.drop)
        if template := self._templates.pop(stream, None):
            self.pair.chores.append(template.drop)

    def _equip(self, runs: Sequence[Run], demands: Demands) -> None:
        self.at_work, self.has_started = list(runs), False
        self.pool.equip(self.pair, demands)
        self.has_started = True

    def _wrap(self, runs: Sequence[Run], demands: Demands) -> None:
        """The servers have just run natively, so a start that fails now is Valgrind's failure."""
        try:
            self._equip(runs, demands)
        except Error as error:
            found = diagnose(node.state() for node in self.pair.nodes)
            if found and found.kind in (FailureKind.CRASH, FailureKind.KILLED):
                raise
            raise InstrumentError(str(error)) from None

    def _wrapper(self, node: Cluster, function: str = "", each: bool = False) -> Sequence[str]:
        if not self.program:
            raise InstrumentError("there is no Valgrind")
        addresses = bool(self.changes and self.changes.by_address)
        return valgrind.wrapper(self.program, node.folder, function, addresses, each)

    def _template(self, stream: Stream) -> Template:
        if stream not in self._templates:
            most = self.pace.most_transactions(stream)
            self._templates[stream] = Template(self.pair, *stream.schema_and_load(most))
        return self._templates[stream]

    def _options(self, stream: Stream) -> dict[str, str]:
        return dict(self.pair.build.with_defaults(stream.subscription).subscription)

    def _natively(self, run: Run) -> dict[str, Reading]:
        stream, settings = run.stream, self.pool.settings
        self._equip([run], demands_of(stream))
        if stream not in self._recorded:
            template, plan = self._template(stream), partial(self.pace.native_steps, stream)
            self._recorded[stream] = record(template, stream.members, plan, settings.seed, True)
            self._recorded[stream].backlog.expect(template.start)
        recording, options = self._recorded[stream], self._options(stream)
        found = native.replay(recording, stream.members, run.instrument, options, settings)
        if run.instrument in (Instrument.NATIVE, Instrument.LARGE):
            samples = {name: reading.samples[0] for name, reading in found.items()}
            self.pace.learn(stream, recording.commit_rates, samples)
        return found

    def _toured(self, run: Run) -> dict[str, Reading]:
        self._equip([run], Demands(settings=life_cycle.SETTINGS))
        began, (recipe,) = time.monotonic(), run.stream.recipes
        tour = life_cycle.Tour(self.pair, self.pool.settings.hang_time, recipe.workload)
        with self.pair.doing("taking a subscription through its life"):
            tour.prepare()
            tour.take()
        logged = messages.read(self.pair, 1, tour.offsets, clients=True)
        sample = Sample(
            build=run.build,
            workload=recipe.name,
            workers=0,
            family=FACTS.family,
            round=0,
            seconds=time.monotonic() - began,
            transactions=1,
            messages=[message for message in logged if message.is_warning],
        )
        for metric, leaks in tour.leaks.items():
            holdings.note_leaks(sample, metric, leaks)
        return {recipe.name: Reading([sample])}

    def _with_more_readers(self, run: Run, workload: MoreReaders) -> dict[str, Reading]:
        self._equip([run], Demands(workload.subscriptions, _UNTIMED))
        with self.pair.doing("surveying more readers"):
            patience = self.pool.settings.hang_time
            sample = more_readers.take(self.pair, workload, patience, run.stream.confirming)
        return {workload.name: Reading([sample])}

    def _count(
        self,
        runs: Sequence[Run],
        done: Callable[[Run, dict[str, Reading]], None],
        has_time: Callable[[], bool],
    ) -> None:
        """Counts share one start of the server under Callgrind, which takes seconds."""
        pair, instrument, settings = self.pair, runs[0].instrument, self.pool.settings
        node, counts = counting.node_of(pair, instrument), {}
        demands = demands_of(runs[0].stream, counting=True)
        self._equip(runs, demands)
        # All are recorded first: no slot can be made while a count holds its walsender.
        for run in runs:
            self.at_work, stream = [run], run.stream
            if stream not in self._counted:
                seed = _FIXED_SEED if stream.is_fixed else settings.seed
                plan = partial(self.pace.counted_steps, stream)
                self._counted[stream] = record(
                    self._template(stream), stream.members, plan, seed, False
                )
        for run in runs:
            self.at_work = [run]
            with pair.doing("getting ready to count"):
                recording = self._counted[run.stream]
                counts[run] = counting.Count(recording, instrument, self._options(run.stream))
        if instrument == Instrument.APPLY:
            for count in counts.values():
                count.hold()
        wrapper = self._wrapper(node, counting.dumping_function(instrument))
        self._wrap(runs, replace(demands, wrapper=lambda each: wrapper if each is node else ()))
        for run, count in counts.items():
            if has_time():
                self.at_work = [run]
                with pair.doing(
                    f"counting the {readings.ROLES[instrument]}'s instructions", math.inf
                ):
                    count.run(settings.hang_time)
                    done(run, self._read(run, count))
        # A clean stop under Callgrind would take seconds, and nothing here needs keeping.
        for each in reversed(pair.nodes):
            each.stop("immediate")
        for dump in node.folder.glob("[0-9]*"):
            dump.unlink()
        pair.chores[:0] = [partial(c.link.remove, settings.hang_time) for c in counts.values()]

    def _read(self, run: Run, count: counting.Count) -> dict[str, Reading]:
        stream, out = run.stream, self.pool.settings.out
        alone = len(stream.recipes) == 1 and (stream.confirming or stream.counted)
        if alone and out:
            (out / "profiles").mkdir(exist_ok=True)
            name = file_name(f"{stream.names[0]}-{run.build}-{run.instrument}_instructions")
            kept = out / "profiles" / f"callgrind.out.{name}"
            shutil.copyfile(count.last_dump(stream.members[0]), kept)
        warm_ups = 2 if stream.confirming else 1
        return {m.name: count.reading(m, warm_ups, self.changes) for m in stream.members}

    def _written(self, run: Run) -> dict[str, Reading]:
        node, (recipe,) = self.pair.publisher, run.stream.recipes
        self._equip([run], Demands())
        template, wrapper = Template(self.pair, recipe, ""), self._wrapper(node, markers.SENT_BY)
        self._wrap([run], Demands(wrapper=lambda each: wrapper if each is node else ()))
        began = time.monotonic()
        with self.pair.doing("counting a writer's instructions", math.inf):
            writers.write(session := node.connect(template.name))
        found = counting.of_a_session(
            node, session.connection.info.backend_pid, time.monotonic() - began, self.changes
        )
        found.samples = [replace_fields(found.samples[0], build=run.build, workload=recipe.name)]
        return {recipe.name: found}

    def _traced(self, run: Run) -> dict[str, Reading]:
        pair, settings, (recipe,) = self.pair, self.pool.settings, run.stream.recipes
        tour, syncing = run.is_a_tour, run.instrument == Instrument.SYNC
        chosen = life_cycle.SETTINGS if tour else {"max_locks_per_transaction": "256"}
        demands = Demands(run.workers, chosen, on_subscriber=recipe.subscriber_settings)
        self._equip([run], demands)
        if tour:
            drive = tracing.the_life_cycle(pair, settings, recipe)
        elif syncing or run.copied is not None:
            drive = tracing.a_copy(pair, settings, recipe, run.copied or recipe.workload.load(0))
        else:
            drive = tracing.a_drain(pair, settings, recipe, run.workers)
        self._wrap([run], replace(demands, wrapper=partial(self._wrapper, each=syncing)))
        texts = tracing.profiles(pair, drive)
        found = tracing.reading(texts, self.changes, with_sessions=tour)
        if syncing:
            sample = tracing.of_one_table(texts, pair.subscriber.install.has_symbols)
            found.samples = [replace_fields(sample, build=run.build, workload=recipe.name)]
        return {recipe.name: found}
