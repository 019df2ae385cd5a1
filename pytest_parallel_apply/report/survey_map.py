"""Features against features: what the composed workloads showed wherever two of them met."""

from collections import defaultdict
from enum import IntEnum, auto
from itertools import combinations_with_replacement
from typing import NamedTuple

from ..judging import differences, findings
from ..record import Finding, FindingKind, Record, Side
from ..workloads.composed import naming
from ..workloads.composed.feature import FEATURES


class Shade(IntEnum):
    """The mildest first."""

    SAME = auto()
    BETTER = auto()
    SLIGHT = auto()
    WORSE = auto()
    FAULT = auto()
    BROKE = auto()


LEGEND = {
    Shade.SAME: ("", "no difference"),
    Shade.BETTER: ("\N{MINUS SIGN}", "better"),
    Shade.SLIGHT: ("+", "1 to 5% more instructions, or more calls or bytes"),
    Shade.WORSE: ("#", "over 5% more instructions"),
    Shade.FAULT: ("!", "a leak, a warning or a peak of memory"),
    Shade.BROKE: ("\N{MULTIPLICATION SIGN}", "an error or a crash"),
}
_SLIGHT = 1.05


class Square(NamedTuple):
    state: Shade
    workloads: int


class Map(NamedTuple):
    build: str
    features: dict[str, str]  # each with its words
    squares: dict[tuple[str, str], Square]  # the earlier feature first


def maps(record: Record) -> list[Map]:
    """A pair gets the mildest state of its workloads, since one that is clear clears it."""
    found = []
    told = (each for each in findings.of(record) if each.family == "survey" and each.confirmed)
    every = [
        place for each in told for place in each.places if each.side in (Side.WORSE, Side.BETTER)
    ]
    for build in record.labels[1:] if record.baseline else record.labels:
        states = {
            s.workload: Shade.SAME
            for s in record.samples
            if s.build == build and record.facts(s.family).screening and "+" in s.workload
        }
        for d in every:
            if d.build == build and "+" in d.workload:
                states[d.workload] = max(states.get(d.workload, Shade.SAME), _state(d))
        met: dict[tuple[str, str], list[Shade]] = defaultdict(list)
        for name, state in states.items():
            own = {naming.split(part)[0] for part in name.split("+")}
            for pair in combinations_with_replacement([f for f in FEATURES if f in own], 2):
                met[pair].append(state)
        features = {f: each.sentence() for f, each in FEATURES.items() if (f, f) in met}
        squares = {pair: Square(min(each), len(each)) for pair, each in met.items()}
        if any(square.state != Shade.SAME for square in squares.values()):  # no picture of nothing
            found.append(Map(build, features, squares))
    return found


def _state(difference: Finding) -> Shade:
    if difference.side == Side.BETTER:
        return Shade.BETTER
    if difference.failure:
        return Shade.BROKE
    if differences.is_fault(difference):
        return Shade.FAULT
    large = difference.kind == FindingKind.INSTRUCTIONS and difference.size > _SLIGHT
    return Shade.WORSE if large else Shade.SLIGHT
