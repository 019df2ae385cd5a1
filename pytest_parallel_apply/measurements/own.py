"""A measurement that a test makes itself: its function runs in each round, on new servers."""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from ..errors import Error, FailureKind, InvalidDrain, UsageError
from ..postgres import processes, wal
from ..postgres.database import Database, Query
from ..postgres.diagnosis import diagnose
from ..postgres.pair import Pair
from ..record import Arm, MeasurementFacts, Metric, Sample
from ..replication import messages
from ..replication.demands import Demands
from ..settings.model import MAX_WORKERS
from ..settings.parsing import bounded, printable
from .base import Setup, Trial

_WORKERS = "max_parallel_apply_workers_per_subscription"
_LANES = itertools.count(1_000_000)  # apart from those of a survey


class MeasuredPair:
    """What the function of `pa_measure` is given. Nothing that it does outlasts the round."""

    def __init__(self, pair: Pair) -> None:
        self._pair = pair
        self.label = pair.build.label
        self._sessions: dict[str, Database] = {}
        self._totals: dict[str, float] = {}
        self._is_timing = False

    @property
    def publisher(self) -> Database:
        return self._session("publisher")

    @property
    def subscriber(self) -> Database:
        return self._session("subscriber")

    def _session(self, node: str) -> Database:
        if node not in self._sessions or self._sessions[node].connection.closed:
            self._sessions[node] = getattr(self._pair, node).connect_as_user("postgres")
        return self._sessions[node]

    def execute(self, query: Query, params: Sequence[object] | None = None) -> None:
        """Run SQL on both nodes."""
        self.publisher.execute(query, params)
        self.subscriber.execute(query, params)

    @contextmanager
    def timed(self) -> Iterator[None]:
        """What happens inside counts. Several such blocks are added up."""
        if self._is_timing:
            raise UsageError("pair.timed() cannot be used inside another pair.timed()")
        self._is_timing, before, began = True, self._counters(), time.perf_counter()
        try:
            yield
        finally:
            self._is_timing = False
        used = {"event_time": time.perf_counter() - began}
        used |= {name: max(0, now - before[name]) for name, now in self._counters().items()}
        self._totals = {name: self._totals.get(name, 0) + each for name, each in used.items()}

    def _counters(self) -> dict[str, float]:
        publisher, subscriber = self._pair.nodes
        return {
            "apply_cpu": 1000 * processes.server_cpu(subscriber.pid),
            "decode_cpu": 1000 * processes.server_cpu(publisher.pid),
            "wal_bytes": wal.position(subscriber),
            "publisher_wal_bytes": wal.position(publisher),
        }


def _cost(name: str, title: str, unit: str, noise: float) -> Metric:
    return Metric(name=name, title=title, unit=unit, noise=noise, may_be_zero=True)


class OwnTrial(Trial):
    facts = MeasurementFacts(
        family="own",
        title="own measurement",
        metrics=(
            Metric(name="event_time", title="time", unit="s", noise=0.002),
            _cost("apply_cpu", "CPU of the subscriber", "ms", 20),
            _cost("decode_cpu", "CPU of the publisher", "ms", 20),
            _cost("wal_bytes", "subscriber WAL", "bytes", 256),
            _cost("publisher_wal_bytes", "publisher WAL", "bytes", 256),
        ),
        main="event_time",
        method=(
            "A test's own function runs in each round on new servers, with PostgreSQL's default "
            "timers. What it marks as timed counts."
        ),
        essential=True,
    )
    own_sql = True

    def __init__(
        self, setup: Setup, function: Callable[[MeasuredPair], object], workers: int, name: str
    ) -> None:
        if not callable(function):
            raise UsageError(f"pa_measure takes a function of a pair, not {function!r}")
        # A lambda has no name, and a parametrized test has one function for several measurements.
        own, test = getattr(function, "__name__", "<"), setup.test.rpartition("::")[2]
        usual = test if own.startswith("<") else own + "".join(test.partition("[")[1:])
        super().__init__(
            setup, printable(name or usual), bounded(workers, 0, MAX_WORKERS, "workers")
        )
        self._function = function
        self.description = " ".join(
            (getattr(function, "__doc__", "") or "").split("\n\n")[0].split()
        )
        self.demands = Demands(workers, default_timers=True)

    def run(self, arm: Arm) -> Sample:
        build = replace(self.builds[arm.build], lane=next(_LANES))
        (pair,) = self.pool.pairs([build], self.demands)
        try:
            if self.workers and build.has_parallel_apply:
                with pair.answering():
                    pair.subscriber.reload_with(_WORKERS, arm.workers)
            values = self._call(pair)
            return Sample(
                **self.cell(arm).where,
                round=0,
                seconds=values["event_time"],
                transactions=1,
                started=time.time(),
                values=values,
                messages=[each for each in messages.read(pair, 1) if each.is_warning],
            )
        finally:
            self.pool.discard([pair])

    def _call(self, pair: Pair) -> dict[str, float]:
        """An exception is the test's own, unless a crash of the build is behind it."""
        measured = MeasuredPair(pair)
        try:
            self._function(measured)
        except Exception as error:
            if isinstance(error, Error):
                time.sleep(0.2)  # a client hears of a crash before the postmaster logs it
            _raise_for_a_crash(pair)
            raise
        _raise_for_a_crash(pair)
        if not measured._totals:
            raise UsageError(
                f"{self.name} timed nothing: put `with pair.timed():` around what counts"
            )
        return measured._totals


def _raise_for_a_crash(pair: Pair) -> None:
    found = diagnose(node.state() for node in pair.nodes)
    if found and found.kind in (FailureKind.CRASH, FailureKind.KILLED):
        with pair.answering():
            raise InvalidDrain(f"a server crashed; {pair.trouble()}")
