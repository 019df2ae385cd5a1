"""One arm against another, and whether the difference stands out from the noise."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from ..record import Arm, Cell, Gate, Metric, Round
from ..record.cells import titled
from .signtest import GROSS_FACTOR

_NOTABLE = 1.03  # the least timed difference that is named
_LARGE = 1.06  # if gated, it is named as soon as its interval excludes 1
_NOTABLE_UNASKED = 1.08
_NOTABLE_UNSURE = 1.1
_SURE_ROUNDS = 5
_CHANCE = 0.025


class Row(NamedTuple):
    """A workload in one measurement, under one variant of the settings."""

    family: str
    workload: str
    variant: str

    @classmethod
    def of(cls, cell: Cell) -> "Row":
        return cls(cell.family, cell.workload, cell.variant)

    def cell(self, arm: Arm) -> Cell:
        return Cell(build=arm.build, workers=arm.workers, **self._asdict())

    def title(self, workers: int | None = None) -> str:
        has_workers = workers is not None and self.family != "decode"
        name = f"{self.workload}-w{workers}" if has_workers else self.workload
        return titled(name, self.variant)


@dataclass(frozen=True)
class Ratio:
    """One arm against another in one metric. A ratio above 1 is better."""

    row: Row
    metric: Metric
    arm: Arm
    against: Arm
    ratio: float
    low: float | None = None
    high: float | None = None
    rounds: tuple[Round, ...] = ()
    gate: Gate | None = None
    among: int = 1  # the run's timed comparisons, of which some stand out by chance

    @property
    def title(self) -> str:
        return self.row.title(self.arm.workers)

    @property
    def topic(self) -> tuple[object, ...]:
        """What the ratios that are told together share."""
        serial = self.against.workers != self.arm.workers
        builds = self.arm.build, self.against.build
        return self.row.family, self.metric, *builds, serial, self.ratio > 1

    @property
    def size(self) -> float:
        return abs(math.log(self.ratio))

    @property
    def factor(self) -> float:
        """The arm's figure over the other's."""
        return self.ratio if self.metric.better == "higher" else 1 / self.ratio

    @property
    def is_real(self) -> bool:
        """Whether it stands out from the noise."""
        if self.gate and self.gate.verdict == "fail" and self.gate.kind != "gain":
            return self.size > math.log(_NOTABLE) or self.gate.engaged
        lone = len(self.rounds) < 2 and not self.metric.agreement
        if self.is_tied or (lone and self.size < math.log(GROSS_FACTOR)):
            return False
        low, high = self.low or self.ratio, self.high or self.ratio
        few = len(self.rounds) < _SURE_ROUNDS
        bar = 1 + self.metric.agreement if self.metric.agreement else 1.5 if few else _NOTABLE
        if not self.gate and not self.metric.agreement:  # there are many, and nobody asked
            bar = max(bar, _NOTABLE_UNASKED)
        beyond = self.size > math.log(bar) and (low > 1 or high < 1)
        large = bool(self.gate) and self.size > math.log(_LARGE)
        sure = large or self._chance * self.among < _CHANCE
        return low > bar or high < 1 / bar or (beyond and sure)

    @property
    def _chance(self) -> float:
        """That equal builds would put so many rounds on this side."""
        count = len(self.rounds)
        agreeing = sum((r.ratio > 1) == (self.ratio > 1) for r in self.rounds)
        return sum(math.comb(count, n) for n in range(agreeing, count + 1)) / 2.0**count

    @property
    def fails_otherwise(self) -> bool:
        """Whether its gate failed though it is not plainly worse, as below a floor of 2."""
        gate = self.gate
        return bool(gate and gate.verdict == "fail" and self.ratio >= min(1, gate.threshold))

    @property
    def passed_by(self) -> str:
        if not self.gate or self.gate.verdict != "pass" or not self.gate.threshold:
            return ""
        return "floor" if self.gate.by_floor else "tolerance"

    @property
    def is_idle(self) -> bool:
        """Whether it is meant to show parallel apply, but the workers were mostly idle."""
        flawed = self.gate is not None and not self.gate.engaged and not self.gate.shortfall
        return flawed and self.arm.workers > 0

    @property
    def is_quiet(self) -> bool:
        """Whether it passed with nothing to say. A large but unsure ratio has something."""
        passed = self.gate is not None and self.gate.verdict == "pass"
        leans = (self.high or 1) < 1 and self.size > math.log(_NOTABLE)
        small = self.size < math.log(_NOTABLE_UNSURE) and not leans
        return passed and not self.is_real and (self.is_tied or small)

    @property
    def is_tied(self) -> bool:
        return 2 * sum(r.within_noise for r in self.rounds) > len(self.rounds)
