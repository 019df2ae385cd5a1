"""Having the bench take streams, and trying again until it is clear what broke, and on whom."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from ..errors import FailureKind
from ..judging.failures import NOT_OF_A_BUILD
from ..settings.parsing import printable
from ..survey.bench import Bench
from ..survey.facts import NATIVELY, Instrument, part_of
from ..survey.runs import Broken, Reading, Run, Taken
from ..survey.stream import Stream
from .attempts import Attempts, diagnosed, sound_tries
from .observations import Observations, Pass, Subject

_TRIES_ON_WARM_SERVERS = 2  # new ones must make every stream's tables again
# If two builds fail equally often, one fails all of these and the other none at most once in 256.
_TRIES_SIDE_BY_SIDE = 4
Listener = Callable[[Run, Mapping[str, Reading]], None]


@dataclass(eq=False)
class Order:
    """A stream that is to be taken by one instrument, on those builds or on all that can."""

    stream: Stream
    how: Instrument
    builds: Collection[str] | None = None
    number: int = 0  # of its run; the samples of the builds compare within one
    tries: int = 0
    troubles: int = 0  # that were not of any workload
    passed: frozenset[str] = frozenset()  # the builds that got through one of its tries


@dataclass
class _Unexplained:
    """A shared stream that broke, while its parts are tried."""

    order: Order
    broken: dict[str, Broken]
    culprit: str | None
    known: dict[str, int] = field(default_factory=dict)  # each build's failures in it, until then


class Taker:
    def __init__(
        self,
        bench: Bench,
        observations: Observations,
        subjects: Iterable[Subject],
        stage: Pass,
        has_time: Callable[[], bool],
        listener: Listener = lambda run, readings: None,
    ) -> None:
        self._bench, self._observations, self._stage = bench, observations, stage
        self._subjects = {(each.recipe, each.part): each for each in subjects}
        self._has_time, self._listener = has_time, listener
        # The builds and signatures of failures that the baseline and a candidate did not share.
        self._settled: set[tuple[str, str]] = set()
        self.sound: list[Order] = []  # those that some build got through

    def take(self, orders: Sequence[Order]) -> None:
        pending, unexplained = list(orders), list[_Unexplained]()
        while pending and self._has_time():
            taken, again = self._run(pending), []
            for order in pending:
                again += self._after(order, taken.get(order, {}), unexplained)
            pending = again
        for each in unexplained:
            self._explain(each)

    def _members(self, order: Order) -> list[Subject]:
        return [self._subjects[recipe, part_of(order.how)] for recipe in order.stream.recipes]

    def _builds(self, order: Order) -> list[str]:
        seen = map(self._observations.of, self._members(order))
        broken = {label for each in seen for label in each.attempts.broken}
        wanted = order.stream.labels if order.builds is None else order.builds
        return [label for label in wanted if label not in broken]

    def _runs(self, order: Order, orders: int) -> list[Run]:
        """One for each build, or several if they must show that they lack another's failure.

        That failure was met on a full bench, and a race among workers may need a busy machine.
        """
        builds, at_once = self._builds(order), 1
        is_retried_alone = order.tries >= _TRIES_ON_WARM_SERVERS and len(order.stream.recipes) == 1
        some_broke = 0 < len(builds) < len(order.stream.labels)
        if order.how == Instrument.WORKERS and is_retried_alone and some_broke:
            at_once = max(1, self._bench.pairs // (orders * len(builds)))
        return [Run(order.stream, b, order.how, repeat=n) for b in builds for n in range(at_once)]

    def _run(self, orders: Sequence[Order]) -> dict[Order, dict[Run, Taken]]:
        """Of the orders that were taken on all their builds."""
        if any(order.tries >= _TRIES_ON_WARM_SERVERS for order in orders):
            self._bench.release()
        runs = {order: self._runs(order, len(orders)) for order in orders}
        taken = self._bench.take([run for each in runs.values() for run in each], self._has_time)
        return {
            order: {run: taken[run] for run in own}
            for order, own in runs.items()
            if all(run in taken for run in own)
        }

    def observe(self, order: Order, run: Run, readings: Mapping[str, Reading]) -> None:
        order.number = order.number or self._observations.new_run()
        for subject in self._members(order):
            samples = readings[subject.name].samples
            self._observations.add(subject, samples, order.how, self._stage, order.number)
        self._listener(run, readings)

    def _after(
        self, order: Order, taken: Mapping[Run, Taken], unexplained: list[_Unexplained]
    ) -> list[Order]:
        """Note what an order gave. Returns those that take its place."""
        broken = [each for each in taken.values() if isinstance(each, Broken)]
        members = self._members(order)
        if any(map(_is_of_no_workload, broken)):
            return self._after_trouble(order, broken)
        if broken and len(members) > 1:
            return self._after_a_shared_break(order, _broken_builds(taken), unexplained)
        for run, each in taken.items():
            if not isinstance(each, Broken) and not run.repeat:
                self.observe(order, run, each)
        for subject in members if taken else ():
            self._observations.of(subject).tried.add((self._stage, order.how))
        if len(broken) < len(taken) and not any(order.stream is o.stream for o in self.sound):
            self.sound.append(order)
        if len(members) > 1 or not taken or not (broken or order.tries):
            return []
        attempts = self._observations.of(members[0]).attempts
        for each in broken:
            attempts.add(each.error, order.how)
        causes = {(each.build, each.signature) for each in attempts.failures}
        if attempts.broken and causes <= self._settled:
            return []  # another workload has shown that only this build fails so
        passed = order.passed | ({run.build for run in taken} - _broken_builds(taken).keys())
        if self._needs_another_try(attempts, order.stream, order.tries + 1):
            return [Order(order.stream, order.how, tries=order.tries + 1, passed=passed)]
        labels = order.stream.labels
        for previous, label in pairwise(labels):
            against = previous if self._bench.pool.settings.against == "previous" else labels[0]
            if label in attempts.broken - passed and against in passed:
                self._compare_how_often(order, attempts, label, against)
        failed = {each.build for each in attempts.failures}
        if attempts.broken and (labels[0] not in failed or failed == {labels[0]}):
            self._settled |= causes
        return []

    def _compare_how_often(
        self, order: Order, attempts: Attempts, label: str, against: str
    ) -> None:
        """A rare failure of `against` must not excuse `label`, which has failed in every try."""
        signatures = {each.signature for each in attempts.of(label)}

        def failures_alike() -> int:
            return sum(each.signature in signatures for each in attempts.of(against))

        if not (so_far := failures_alike()):
            return
        for _ in range(_TRIES_SIDE_BY_SIDE):
            self._bench.release()
            runs = [Run(order.stream, each, order.how) for each in (against, label)]
            taken = self._bench.take(runs, self._has_time)
            if len(taken) < len(runs):
                break  # there is no time to clear it
            broken = _broken_builds(taken)
            for each in broken.values():
                attempts.add(each.error, order.how)
            if label not in broken or failures_alike() > so_far:
                return
        for failure in attempts.of(label):
            failure.steady = True

    def _needs_another_try(self, attempts: Attempts, stream: Stream, tries: int) -> bool:
        enough, elsewhere = sound_tries(self._bench.pool), self._observations.failures
        return attempts.needs_another_try(stream.labels, tries, enough, elsewhere)

    def _after_trouble(self, order: Order, broken: Sequence[Broken]) -> list[Order]:
        """A signal from outside, a failure of Valgrind, or servers that did not start."""
        members = self._members(order)
        attempts = self._observations.of(members[0]).attempts
        failures = [attempts.add(each.error, order.how) for each in broken]
        if not order.troubles and attempts.broken.isdisjoint(each.build for each in failures):
            return [replace(order, builds=None, number=0, troubles=1)]
        first = failures[0]
        why = first.summary
        if first.kind == FailureKind.INSTRUMENT and order.how not in NATIVELY:
            why = f"Valgrind cannot run {first.build}: {why}"
        for subject in members:
            self._observations.of(subject).lost[order.how] = printable(why)
        return []

    def _after_a_shared_break(
        self, order: Order, broken: dict[str, Broken], unexplained: list[_Unexplained]
    ) -> list[Order]:
        """The workload that was at work runs alone, and the others without it."""
        stream = order.stream
        culprit = next(filter(None, (each.error.workload for each in broken.values())), None)
        broken = {label: each for label, each in broken.items() if each.error.workload == culprit}
        parts = [Order(part, order.how) for part in stream.without(culprit)]
        if culprit:
            self._add_in_company(order, broken, culprit)
            parts.append(Order(stream.alone(culprit), order.how, tries=1))
        known = {label: self._failures_in(order, label) for label in broken}
        unexplained.append(_Unexplained(order, broken, culprit, known))
        return parts

    def _add_in_company(self, order: Order, broken: Mapping[str, Broken], name: str) -> None:
        subject = self._members(order)[order.stream.names.index(name)]
        for each in broken.values():
            self._observations.of(subject).attempts.add(each.error, order.how, in_company=True)

    def _failures_in(self, order: Order, label: str) -> int:
        return sum(
            len(self._observations.of(each).attempts.of(label)) for each in self._members(order)
        )

    def _explain(self, case: _Unexplained) -> None:
        """A break is not undone because the parts of its stream got through. All runs again."""
        order, stream = case.order, case.order.stream
        if any(self._failures_in(order, label) > known for label, known in case.known.items()):
            return
        name = case.culprit or stream.names[0]
        if not case.culprit:
            self._add_in_company(order, case.broken, name)
        attempts = self._observations.of(self._members(order)[stream.names.index(name)]).attempts
        tries = 1
        while self._needs_another_try(attempts, stream, tries):
            again = Order(stream, order.how, tries=tries)
            if not (taken := self._run([again]).get(again)):
                return  # there is no time
            self._add_in_company(order, _broken_builds(taken), name)
            tries += 1


def _broken_builds(taken: Mapping[Run, Taken]) -> dict[str, Broken]:
    return {run.build: each for run, each in taken.items() if isinstance(each, Broken)}


def _is_of_no_workload(broken: Broken) -> bool:
    return broken.at_the_start or diagnosed(broken.error, own_sql=False).kind in NOT_OF_A_BUILD
