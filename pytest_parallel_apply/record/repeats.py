"""Keeping apart the runs of a test that several records hold, so that no figure blends them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from .cells import Arm, Cell
from .model import Record, Sample

_NUMBER = re.compile(r"(^|, )\d+(st|nd|rd|th)$")
C = TypeVar("C", bound=Cell)
_Part = tuple[str, str, str]


class _Run(NamedTuple):
    """What one run measured of one workload."""

    starts: frozenset[tuple[float, float]]  # and seconds, which tell it from any other run
    arms: frozenset[Arm]

    def goes_with(self, other: "_Run", compared: bool) -> bool:
        """Whether they can share a row, and each keep its figures."""
        own, theirs = ({arm.build for arm in run.arms} for run in (self, other))
        return not self.arms & other.arms and (own == theirs or not compared)


def _part(cell: Cell) -> _Part:
    return cell.family, cell.workload, cell.variant


def numbered(records: Sequence[Record]) -> list[Record]:
    """A workload that was run again, or beside other builds, gets a variant such as `2nd`."""
    known: dict[_Part, list[list[_Run]]] = defaultdict(list)
    compared = any(record.baseline for record in records)
    found = []
    for record in records:
        parts: dict[_Part, list[Sample]] = defaultdict(list)
        for sample in record.samples:
            parts[_part(sample)].append(sample)
        variants = {}
        for (family, workload, variant), samples in parts.items():
            plain = _NUMBER.sub("", variant)
            starts = frozenset((s.started, s.seconds) for s in samples)
            run = _Run(starts, frozenset(s.arm for s in samples))
            number = _place(run, known[family, workload, plain], compared) + 1
            tag = _ordinal(number) if number > 1 else ""
            variants[family, workload, variant] = ", ".join(filter(None, [plain, tag]))
        found.append(
            replace(
                record,
                gates=_renamed(record.gates, variants),
                samples=_renamed(record.samples, variants),
                attributions=_renamed(record.attributions, variants),
                failures=_renamed(record.failures, variants),
            )
        )
    return found


def _place(run: _Run, places: list[list[_Run]], compared: bool) -> int:
    """Where it is already, in whole or in part; or else the first that it goes with."""
    same = [n for n, runs in enumerate(places) if any(run.starts & r.starts for r in runs)]
    free = [n for n, runs in enumerate(places) if all(run.goes_with(r, compared) for r in runs)]
    number = [*same, *free, len(places)][0]
    places += [[]] if number == len(places) else []
    places[number].append(run)
    return number


def _ordinal(number: int) -> str:
    endings = {} if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}
    return f"{number}{endings.get(number % 10, 'th')}"


def _renamed(cells: list[C], variants: dict[_Part, str]) -> list[C]:
    return [replace(cell, variant=variants.get(_part(cell), cell.variant)) for cell in cells]
