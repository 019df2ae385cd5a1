"""Which workloads a survey times itself. Those of the catalog have tests of their own for that."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..judging import differences, findings, growth
from ..judging.timing_needs import Depth, Need, SurveyResult
from ..record import Record
from ..survey.more_readers import MoreReaders
from ..workloads.base import Workload
from ..workloads.composed.workload import Composed
from . import shrinking
from .observations import Observations, Subject

_SUSPECTED = Need(may_stop_early=True, suspected=True)
_A_LOOK = Need(Depth.LOOK, may_stop_early=True)


class Timing(NamedTuple):
    workload: Workload
    owner: Subject  # whose test answers for it
    need: Need


def of_differences(
    record: Record, result: SurveyResult, subjects: Sequence[Subject]
) -> Iterator[Timing]:
    """A cost that grows with some size is timed where that size is far larger."""
    owners = {(each.name, each.test): each for each in reversed(subjects)}
    for each in findings.find(record):
        owner = owners.get((each.workload, each.test))
        is_open = each.confirmed and not (each.comes_with or each.accepted)
        if not (owner and is_open and each.kind in differences.KINDS):
            continue
        workload = owner.recipe.workload
        larger: list[Workload] = []
        if isinstance(workload, Composed):
            larger += (shrinking.enlarged(workload, g.parameter) for g in growth.of(each, record))
        if not larger and isinstance(workload, Composed | MoreReaders):
            larger = [workload] if workload.name in result.pointed else []
        yield from (Timing(timed, owner, _SUSPECTED) for timed in larger)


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
