"""Which workloads a survey times itself. Those of the catalog have tests of their own for that."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from ..judging import differences, findings, growth
from ..judging.timing_needs import Depth, Need, SurveyResult
from ..record import Finding, Record
from ..survey.more_readers import MoreReaders
from ..workloads.base import Workload
from ..workloads.composed.workload import Composed
from . import shrinking
from .jobs import AddJob, Stage
from .observations import Observations, Subject

_SUSPECTED = Need(may_stop_early=True, suspected=True)
_A_LOOK = Need(Depth.LOOK, may_stop_early=True)
_SECONDS = 12  # for each, roughly, on 2 CPUs

Timer = Callable[[Workload, str, Need], Record]  # times a workload for a test


class Timing(NamedTuple):
    workload: Workload
    owner: Subject  # whose test answers for it
    need: Need


class Timings:
    """Times each workload once, for the first test that needs it. With no timer it times none."""

    def __init__(self, timer: Timer | None, seen: Observations, add_job: AddJob) -> None:
        self._timer, self._seen, self._add_job = timer, seen, add_job
        self._queued: set[Workload] = set()

    def queue(self, timings: Iterable[Timing]) -> None:
        for each in timings:
            if self._timer and each.workload not in self._queued:
                self._queued.add(each.workload)
                self._add_job(Stage.TIME, partial(self._time, self._timer, each), _SECONDS)

    def _time(self, timer: Timer, timing: Timing) -> None:
        workload, owner, need = timing
        self._seen.of(owner).timings.append(timer(workload, owner.test, need))


def of_differences(
    record: Record, result: SurveyResult, subjects: Sequence[Subject]
) -> Iterator[Timing]:
    """A cost that grows with some size is timed where that size is far larger."""
    for finding, owner in _open(record, subjects):
        workload, timed = owner.recipe.workload, _enlarged(finding, owner, record)
        if not timed and isinstance(workload, Composed | MoreReaders):
            timed = [workload] if workload.name in result.pointed else []
        yield from (Timing(each, owner, _SUSPECTED) for each in timed)


def of_growth(record: Record, subjects: Sequence[Subject]) -> Iterator[Timing]:
    """Only the costs that grow. That of a failing count shows when it has been shrunk."""
    for finding, owner in _open(record, subjects):
        yield from (Timing(each, owner, _SUSPECTED) for each in _enlarged(finding, owner, record))


def _open(record: Record, subjects: Sequence[Subject]) -> Iterator[tuple[Finding, Subject]]:
    owners = {(each.name, each.test): each for each in reversed(subjects)}
    for each in findings.find(record):
        owner = owners.get((each.workload, each.test))
        is_open = each.confirmed and not (each.comes_with or each.accepted)
        if owner and is_open and each.kind in differences.KINDS:
            yield each, owner


def _enlarged(finding: Finding, owner: Subject, record: Record) -> list[Workload]:
    workload = owner.recipe.workload
    if not isinstance(workload, Composed):
        return []
    return [shrinking.enlarged(workload, each.parameter) for each in growth.of(finding, record)]


def of_the_rest(
    planned: Sequence[Subject], seen: Observations, result: SurveyResult, is_explained: bool
) -> Iterator[Timing]:
    """Unless the counts have explained the whole change, part of it may need more readers."""
    for subject in planned:
        workload, own = subject.recipe.workload, seen.of(subject)
        if isinstance(workload, Composed) and own.lost:
            yield Timing(workload, subject, Need(suspected=True))
        got_through = {each.build for each in own.samples} >= {*seen.labels}
        may_matter = isinstance(workload, MoreReaders) and got_through and not is_explained
        if may_matter or (isinstance(workload, Composed) and subject.name in result.spenders):
            yield Timing(workload, subject, _A_LOOK)
