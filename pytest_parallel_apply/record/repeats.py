"""Keeping apart the runs of a test that several records hold, so that no figure blends them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import TypeVar

from msgspec.structs import replace

from .model import Cell, Record, Sample

_NUMBER = re.compile(r"(^|, )\d+(st|nd|rd|th)$")
C = TypeVar("C", bound=Cell)
_Part = tuple[str, str, str]


def _part(cell: Cell) -> _Part:
    return cell.test, cell.family, cell.variant


def numbered(records: Sequence[Record]) -> list[Record]:
    """A later run of the same cells on the same builds gets a variant such as `2nd`."""
    runs: dict[object, list[object]] = defaultdict(list)
    found = []
    for record in records:
        parts: dict[_Part, list[Sample]] = defaultdict(list)
        for sample in record.samples:
            parts[_part(sample)].append(sample)
        variants = {}
        for (test, family, variant), samples in parts.items():
            plain = _NUMBER.sub("", variant)
            known = runs[test, family, plain, frozenset((s.id, s.build) for s in samples)]
            if (first := (samples[0].started, samples[0].seconds)) not in known:
                known.append(first)
            number = known.index(first) + 1
            tag = _ordinal(number) * (number > 1)
            variants[test, family, variant] = ", ".join(filter(None, [plain, tag]))
        found.append(
            replace(
                record,
                gates=_renamed(record.gates, variants),
                samples=_renamed(record.samples, variants),
                attributions=_renamed(record.attributions, variants),
                breaks=_renamed(record.breaks, variants),
            )
        )
    return found


def _ordinal(number: int) -> str:
    endings = {} if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}
    return f"{number}{endings.get(number % 10, 'th')}"


def _renamed(cells: list[C], variants: dict[_Part, str]) -> list[C]:
    return [replace(cell, variant=variants.get(_part(cell), cell.variant)) for cell in cells]
