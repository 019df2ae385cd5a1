"""The figures of a record, looked up by cell."""

import re
from collections import defaultdict
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

from ..record import Cell, Family, Gate, Record, Sample, unique

_WORST_FIRST = ("fail", "inconclusive", "pass", "skipped")


class Row(NamedTuple):
    """A workload under one variant of the settings."""

    family: Family
    workload: str
    variant: str

    @classmethod
    def of(cls, cell: Cell) -> "Row":
        return cls(cell.family, cell.workload, cell.variant)

    def title(self, workers: int | None = None) -> str:
        name = self.workload if workers is None else f"{self.workload}-w{workers}"
        return f"{name} [{self.variant}]" if self.variant else name

    @property
    def k(self) -> int | None:
        found = re.fullmatch(r"indepK([1-9][0-9]{0,8})", self.workload)
        return int(found[1]) if found and not self.variant else None


@dataclass(frozen=True)
class Speedup:
    ratio: float
    gate: Gate | None
    engaged: bool


def severity(gate: Gate) -> int:
    return _WORST_FIRST.index(gate.verdict)


class Figures:
    def __init__(self, record: Record) -> None:
        self.record = record
        self.labels = record.labels
        self._samples: dict[tuple[str, Row, int], list[Sample]] = defaultdict(list)
        self._gates: dict[tuple[str, str, Row, int], Gate] = {}
        self._workers: dict[Row, set[int]] = defaultdict(set)
        cells: list[Cell] = [*record.samples, *record.gates]
        for cell in cells:
            self._workers[Row.of(cell)].add(cell.workers)
        for sample in record.samples:
            if sample.method == "whole":  # slices bias absolute rates
                self._samples[sample.build, Row.of(sample), sample.workers].append(sample)
        for gate in sorted(record.gates, key=severity):
            self._gates.setdefault((gate.kind, gate.build, Row.of(gate), gate.workers), gate)

    def rows(self, family: Family) -> list[Row]:
        """In natural order, so that a run under xdist reads like a plain one."""

        def order(row: Row) -> list[tuple[str, int]]:
            return [(text, int(n or 0)) for text, n in re.findall(r"(\D*)(\d{0,9})", row.title())]

        return sorted((row for row in self._workers if row.family == family), key=order)

    def workers(self, *rows: Row) -> list[int]:
        return sorted(unique(count for row in rows for count in self._workers[row]))

    def samples(self, build: str, row: Row, workers: int) -> list[Sample]:
        return self._samples.get((build, row, workers), [])

    def rate(self, build: str, row: Row, workers: int) -> float | None:
        samples = self.samples(build, row, workers)
        return median(sample.rate for sample in samples) if samples else None

    def seconds(self, build: str, row: Row, workers: int) -> float | None:
        """The median time for the row's largest backlog."""
        samples, size = self.samples(build, row, workers), self.backlog(row)
        return median(size / sample.rate for sample in samples) if samples else None

    def backlog(self, row: Row) -> int:
        every = (
            s for b in self.labels for w in self._workers[row] for s in self.samples(b, row, w)
        )
        return max((sample.backlog or sample.transactions for sample in every), default=0)

    def was_cut(self, build: str, row: Row, workers: int) -> bool:
        return any(sample.cut for sample in self.samples(build, row, workers))

    def gate(self, kind: str, build: str, row: Row, workers: int) -> Gate | None:
        """Of several gates on one cell, the one with the worst verdict."""
        return self._gates.get((kind, build, row, workers))

    def speedup(self, build: str, row: Row, workers: int) -> Speedup | None:
        """A gate's ratio or, where there is none, the ratio of the median rates."""
        gate = self.gate("speedup", build, row, workers)
        if gate and gate.ratio:
            return Speedup(gate.ratio, gate, gate.engaged)
        fewest = 0 if row.family == "drain" else min(self._workers[row])
        rate, serial = self.rate(build, row, workers), self.rate(build, row, fewest)
        return Speedup(rate / serial, None, True) if rate and serial and workers > fewest else None

    def crossover(self, build: str, workers: int) -> tuple[int | None, int | None] | None:
        """The last K at which parallel apply does not win, and the K from which it always does."""
        swept = [(row.k, self.speedup(build, row, workers)) for row in self.rows("drain") if row.k]
        wins = sorted((k, found.ratio > 1 and found.engaged) for k, found in swept if found)
        if len(wins) < 2:
            return None
        last_loss = max((k for k, won in wins if not won), default=None)
        return last_loss, min((k for k, _ in wins if k > (last_loss or 0)), default=None)
