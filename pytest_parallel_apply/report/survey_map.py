"""Features against features: what the composed workloads showed wherever two of them met."""

from collections import defaultdict
from enum import IntEnum, auto
from itertools import combinations_with_replacement
from typing import NamedTuple

from ..judging import differences
from ..judging.differences import Difference, Side, Symptom
from ..record import Cause, Record
from ..workloads.composed import naming
from ..workloads.composed.feature import FEATURES


class State(IntEnum):
    """The mildest first."""

    SAME = auto()
    BETTER = auto()
    SLIGHT = auto()
    WORSE = auto()
    FAULT = auto()
    BROKE = auto()


LEGEND = {
    State.SAME: ("", "no difference"),
    State.BETTER: ("\N{MINUS SIGN}", "better"),
    State.SLIGHT: ("+", "1 to 5% more instructions, or more calls or bytes"),
    State.WORSE: ("#", "over 5% more instructions"),
    State.FAULT: ("!", "a leak, a warning or a peak of memory"),
    State.BROKE: ("\N{MULTIPLICATION SIGN}", "an error or a crash"),
}
_SLIGHT = 1.05


class Square(NamedTuple):
    state: State
    workloads: int


class Map(NamedTuple):
    build: str
    features: dict[str, str]  # each with its words
    squares: dict[tuple[str, str], Square]  # the earlier feature first


def maps(record: Record) -> list[Map]:
    """A pair gets the mildest state of its workloads, since one that is clear clears it."""
    found, groups = [], differences.by_cause(differences.of_record(record))
    every = [each for group in groups for each in group]  # none that only a first pass showed
    for build in record.labels[bool(record.baseline) :]:
        states = {
            s.workload: State.SAME
            for s in record.samples
            if s.build == build and record.facts(s.family).screening and "+" in s.workload
        }
        for d in every:
            if d.cell.build == build and d.cell.workload in states and d.side != Side.SHARED:
                states[d.cell.workload] = max(states[d.cell.workload], _state(d))
        for gate in record.gates:
            if (gate.obstacle, gate.detail) == (Cause.BUILD_BROKE, build) and "+" in gate.workload:
                states[gate.workload] = State.BROKE
        met: dict[tuple[str, str], list[State]] = defaultdict(list)
        for name, state in states.items():
            own = {naming.split(part)[0] for part in name.split("+")}
            for pair in combinations_with_replacement([f for f in FEATURES if f in own], 2):
                met[pair].append(state)
        features = {f: each.words.format("N") for f, each in FEATURES.items() if (f, f) in met}
        squares = {pair: Square(min(each), len(each)) for pair, each in met.items()}
        found += [Map(build, features, squares)] * bool(squares)
    return found


def _state(difference: Difference) -> State:
    if difference.side == Side.BETTER:
        return State.BETTER
    if difference.is_fault:
        return State.FAULT
    large = difference.symptom == Symptom.INSTRUCTIONS and difference.size > _SLIGHT
    return State.WORSE if large else State.SLIGHT
