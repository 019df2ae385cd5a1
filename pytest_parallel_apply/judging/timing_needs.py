"""How much timing a cell that nobody named still needs, after a survey."""

from collections.abc import Set
from dataclasses import dataclass
from enum import Enum, auto

from ..record import Cause, FindingKind, Record, Side, unique
from . import differences, grouping, reach

_MOST_OF_A_CAUSE = 3  # cells; more would only show the same again
_WORTH_TIMING = 1.05  # times the instructions


class Depth(Enum):
    NONE = auto()
    LOOK = auto()  # a round or two, and more only if they show a gross change
    FULL = auto()  # until its gates are decided


@dataclass(frozen=True)
class Need:
    depth: Depth = Depth.FULL
    cause: Cause | None = None  # why there is none
    may_stop_early: bool = False  # whether three rounds may decide, if all show a large change
    suspected: bool = False  # whether the survey points at it, so that it must not be left out


@dataclass(frozen=True)
class SurveyResult:
    """What a survey says of its workloads, by their names."""

    pointed: list[str]  # a difference calls for timing; the worst comes first
    equal: set[str]  # counted on every build, and not pointed at
    untouched: set[str]  # they run none of the changed code, which is all that differs
    spenders: list[str]  # they spend the most in the changed code
    streamed: set[str]

    def of_a_workload(self, name: str, is_main: bool) -> Need:
        """For its serial cell. `is_main`: it is of the profile, and not of the catalog."""
        if name in self.pointed:
            return Need(may_stop_early=True, suspected=True)
        if name in self.untouched:
            return Need(Depth.NONE, Cause.UNTOUCHED)
        if name not in self.equal:
            return Need(may_stop_early=True)
        if is_main or name in self.spenders:
            return Need(Depth.LOOK, may_stop_early=True)
        return Need(Depth.NONE, Cause.CLEARED)


def of_survey(record: Record, lost: Set[str] = frozenset()) -> SurveyResult:
    """`lost` are the workloads on which an instrument failed, which the others cannot clear."""
    counted = [gate for gate in record.gates if record.facts(gate.family).screening]
    doubted = {gate.workload for gate in counted if gate.verdict != "pass"}
    found = [each for each in differences.of_record(record) if not each.accepted]
    # Whether a sleep or a trade pays, only timing can say. One reading of CPU time says little.
    trades = [d for d in found if d.kind in differences.POINTERS]
    trades = [d for d in trades if d.confirmed or d.kind != FindingKind.CPU]
    pointed = [d for d in trades if d.side == Side.WORSE]
    for group in grouping.by_cause(found):
        if group[0].kind == FindingKind.INSTRUCTIONS:
            doubted -= {d.workload for d in group if not d.confirmed}
            pointed += [d for d in group if d.size >= _WORTH_TIMING][:_MOST_OF_A_CAUSE]
        elif group[0] in trades:
            pointed += [d for d in group if d in trades][:_MOST_OF_A_CAUSE]
    pointed.sort(key=lambda d: (d.side != Side.WORSE, -d.size))
    order = unique(d.workload for d in pointed)
    synced = {
        s.workload
        for s in record.samples
        if "sync_instructions" in s.values and s.build != record.baseline
    }
    skipped = [set(change.untouched) for change in record.changes.values()]
    equal = ({gate.workload for gate in counted} | synced).union(*skipped) - doubted
    return SurveyResult(
        pointed=order,
        equal=equal - {*order, *lost},
        untouched=(set.intersection(*skipped) if skipped else set()) - {*order, *lost},
        spenders=[name for each in reach.of_record(record) for name in each.spenders],
        streamed={s.workload for s in record.samples if s.values.get("stream_bytes")},
    )
