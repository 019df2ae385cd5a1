"""Which comparisons a cell has: both arms of each, its metric and its threshold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from msgspec.structs import asdict

from ..record import Arm, Cause, Cell, Gate, Kind, Metric
from ..settings.parsing import lookup
from .policy import Policy, threshold_for

DEFAULT_FLOOR = 0.6
DEFAULT_TOLERANCE = 0.10
DEFAULT_GAIN = 1.5
DEFAULT_EXTRA_COST = 0.01


@dataclass(frozen=True)
class Comparison:
    """Is `arm` at least `threshold` times as good as `reference`?"""

    kind: Kind
    bar: Literal["floor", "tolerance"]
    metric: Metric
    arm: Arm
    reference: Arm
    threshold: float
    own_threshold: bool = False  # whether the test gave the number
    obstacle: Cause | None = None  # why there is nothing to compare
    detail: str = ""
    unable: bool = False  # the build cannot apply this cell in parallel
    needs_workers: bool = True

    @property
    def like_for_like(self) -> bool:
        return self.arm.workers == self.reference.workers

    def gate(self, cell: Cell) -> Gate:
        """With no evidence yet. `cell` is the arm's."""
        return Gate(
            **asdict(cell),
            kind=self.kind,
            metric=self.metric.name,
            bar=self.bar,
            threshold=self.threshold,
            own_threshold=self.own_threshold,
            against_build=self.reference.build,
            against_workers=self.reference.workers,
            agreement=self.metric.agreement,
            obstacle=self.obstacle,
            detail=self.detail,
            unable=self.unable,
            verdict="inconclusive",
            ratios=[],
            ratio=None,
            low=None,
            high=None,
        )


class Inability(NamedTuple):
    """That a build cannot do a cell's work in parallel, in the measurement's words."""

    detail: str


@dataclass(frozen=True)
class Comparer:
    """The comparisons of one cell under one policy."""

    policy: Policy
    cell: str
    labels: Sequence[str]
    workers: int
    reference_workers: int
    metric: Metric
    inability: Callable[[str], Inability | None]
    differ_in_settings_only: Callable[[str, str], bool] = lambda one, other: False
    usual_floor: float | None = None

    def _pairs(self) -> list[tuple[str, str]]:
        """Each later build, with the build that it is held against."""
        previous = self.policy.against == "previous"
        return [
            (label, self.labels[n if previous else 0]) for n, label in enumerate(self.labels[1:])
        ]

    def _floor(self) -> float:
        configured = lookup(self.policy.floors, self.cell)
        return (self.usual_floor or DEFAULT_FLOOR) if configured is None else configured

    def _unable(self, label: str) -> Inability | None:
        return self.inability(label) if self.workers else None

    def speedups(self, at_least: float | None = None) -> list[Comparison]:
        """One build is held to its floor. Of several, later ones are, where a floor was set."""
        comparing, own = len(self.labels) > 1, at_least is not None
        chosen = own or lookup(self.policy.floors, self.cell) is not None
        threshold = self._floor() if at_least is None else at_least
        found = []
        for label in self.labels[comparing:]:
            arms = Arm(label, self.workers), Arm(label, self.reference_workers)
            c = Comparison("speedup", "floor", self.metric, *arms, threshold, own)
            if comparing and (self.workers <= self.reference_workers or not chosen):
                c = replace(c, obstacle=Cause.NO_FLOOR_SET)
            elif self.workers <= self.reference_workers:
                c = replace(c, obstacle=Cause.NO_FEWER_WORKERS)
            elif unable := self._unable(label):
                c = replace(c, obstacle=Cause.CANNOT_PARALLEL, detail=unable.detail, unable=True)
            found.append(c)
        return found

    def regressions(self, tolerance: float | None = None) -> list[Comparison]:
        configured = lookup(self.policy.tolerances, self.cell)
        found = self._between("regression", self.metric, tolerance, configured, DEFAULT_TOLERANCE)
        # Parallel against serial apply is a speedup in all but name, unless the test gave a number.
        return [
            c
            if c.own_threshold or c.like_for_like
            else replace(c, bar="floor", threshold=self._floor())
            for c in found
        ]

    def of_another_rate(self, metric: Metric, tolerance: float | None = None) -> list[Comparison]:
        """Builds are held to the tolerance in it, where they run with the same workers."""
        found = replace(self, metric=metric).regressions(tolerance)
        return [c for c in found if c.like_for_like and not c.obstacle]

    def gains(self, at_least: float | None = None) -> list[Comparison]:
        configured = lookup(self.policy.gains, self.cell)
        found = self._between("gain", self.metric, at_least, configured, DEFAULT_GAIN)
        return [c if c.threshold else replace(c, obstacle=Cause.TURNED_OFF) for c in found]

    def costs(self, metric: Metric, at_most: float | None = None) -> list[Comparison]:
        configured = lookup(self.policy.costs, self.cell, metric.name)
        return self._between("cost", metric, at_most, configured, DEFAULT_EXTRA_COST)

    def _between(
        self, kind: Kind, metric: Metric, own: float | None, configured: float | None, usual: float
    ) -> list[Comparison]:
        value = next(value for value in (own, configured, usual) if value is not None)
        first = Arm(self.labels[0], self.workers)
        asked = Comparison(
            kind, "tolerance", metric, first, first, threshold_for(kind, value), own is not None
        )
        compared = [self._of_builds(asked, label, against) for label, against in self._pairs()]
        return compared or [replace(asked, obstacle=Cause.NO_SECOND_BUILD)]

    def _of_builds(self, asked: Comparison, label: str, against: str) -> Comparison:
        c = replace(asked, arm=Arm(label, self.workers), reference=Arm(against, self.workers))
        if not self._unable(against):
            return c
        if self._unable(label):
            return replace(c, unable=True, needs_workers=False)
        if self.differ_in_settings_only(label, against):
            return c
        return replace(c, reference=Arm(against, 0))

    def configured(self) -> list[Comparison]:
        """Every comparison of the main metric that the policy asks for. A floor makes one gate."""
        if len(self.labels) == 1:
            return self.speedups()
        found = self.regressions()
        held = {c.arm for c in found if c.bar == "floor"}
        found += [
            c for c in self.speedups() if c.arm not in held and c.obstacle != Cause.NO_FLOOR_SET
        ]
        return found + (self.gains() if lookup(self.policy.gains, self.cell) else [])
