"""Which comparisons a cell has: both arms of each, its metric and its threshold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from ..record import Arm, Kind, Metric
from ..settings.parsing import lookup
from .policy import Policy, threshold_for

DEFAULT_FLOOR = 0.6
DEFAULT_TOLERANCE = 0.10
DEFAULT_GAIN = 1.5
DEFAULT_EXTRA_COST = 0.01
_ROUGHLY = 0.8  # one drain of each build is too noisy for more


@dataclass(frozen=True)
class Comparison:
    """Is `arm` at least `threshold` times as good as `reference`?"""

    kind: Kind
    bar: Literal["floor", "tolerance"]
    metric: Metric
    arm: Arm
    reference: Arm
    threshold: float
    skip_reason: str = ""
    unable: bool = False  # the build cannot apply this cell in parallel
    needs_workers: bool = True

    @property
    def like_for_like(self) -> bool:
        return self.arm.workers == self.reference.workers


class Inability(NamedTuple):
    """Why a build cannot do a cell's work in parallel, and its figure when it tried."""

    reason: str
    value: float | None = None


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
    serial_is_covered: bool = False  # whether another test compares this workload's serial cell

    def _pairs(self) -> list[tuple[str, str]]:
        """Each later build, with the build that it is held against."""
        previous = self.policy.against == "previous"
        return [
            (label, self.labels[n if previous else 0]) for n, label in enumerate(self.labels[1:])
        ]

    def _floor(self) -> float:
        configured = lookup(self.policy.floors, self.cell)
        return DEFAULT_FLOOR if configured is None else configured

    def _unable(self, label: str) -> Inability | None:
        return self.inability(label) if self.workers else None

    def _alone(self, kind: Kind, metric: Metric, threshold: float) -> list[Comparison]:
        arm = Arm(self.labels[0], self.workers)
        reason = "there is no second build to compare"
        return [Comparison(kind, "tolerance", metric, arm, arm, threshold, reason)]

    def speedups(self, at_least: float | None = None) -> list[Comparison]:
        """One build is held to its floor. Of several, later ones are, where a floor was set."""
        comparing = len(self.labels) > 1
        chosen = at_least is not None or lookup(self.policy.floors, self.cell) is not None
        threshold = self._floor() if at_least is None else at_least
        found = []
        for label in self.labels[1 if comparing else 0 :]:
            reason, unable = "", None
            if self.workers <= self.reference_workers:
                reason = "measured, but not judged: add a second --pa-bin to compare with"
            if comparing and (reason or not chosen):
                reason = "in a comparison, floors apply only to parallel cells that you set one for"
            if not reason and (unable := self._unable(label)):
                reason = unable.reason
            arms = Arm(label, self.workers), Arm(label, self.reference_workers)
            found.append(
                Comparison("speedup", "floor", self.metric, *arms, threshold, reason, bool(unable))
            )
        return found

    def regressions(self, tolerance: float | None = None) -> list[Comparison]:
        given = tolerance is not None
        if tolerance is None:
            tolerance = lookup(self.policy.tolerances, self.cell)
        threshold = threshold_for(
            "regression", DEFAULT_TOLERANCE if tolerance is None else tolerance
        )
        found = self._between("regression", self.metric, threshold)
        # Parallel against serial apply is a speedup in all but name, unless the test gave a number.
        return [
            c if given or c.like_for_like else replace(c, bar="floor", threshold=self._floor())
            for c in found
        ]

    def gains(self, at_least: float | None = None) -> list[Comparison]:
        at_least = at_least or lookup(self.policy.gains, self.cell) or DEFAULT_GAIN
        return self._between("gain", self.metric, at_least)

    def costs(self, metric: Metric, at_most: float | None = None) -> list[Comparison]:
        if at_most is None:
            at_most = lookup(self.policy.costs, self.cell, metric.name)
        at_most = DEFAULT_EXTRA_COST if at_most is None else at_most
        return self._between("cost", metric, threshold_for("cost", at_most))

    def _between(self, kind: Kind, metric: Metric, threshold: float) -> list[Comparison]:
        if len(self.labels) == 1:
            return self._alone(kind, metric, threshold)
        found = []
        for label, against in self._pairs():
            arms = Arm(label, self.workers), Arm(against, self.workers)
            comparison = Comparison(kind, "tolerance", metric, *arms, threshold)
            if theirs := self._unable(against):
                own = self._unable(label)
                if not own:
                    comparison = replace(comparison, reference=Arm(against, 0))
                else:
                    repeats = kind != "gain" and self.serial_is_covered and self._alike(own, theirs)
                    reason = own.reason if repeats else ""
                    comparison = replace(
                        comparison, skip_reason=reason, unable=True, needs_workers=False
                    )
            found.append(comparison)
        return found

    def _alike(self, own: Inability, theirs: Inability) -> bool:
        if own.value is None or theirs.value is None:
            return True
        return self.metric.ratio(own.value, theirs.value) >= _ROUGHLY

    def configured(self) -> list[Comparison]:
        """Every comparison of the main metric that the policy asks for. A floor makes one gate."""
        gain = lookup(self.policy.gains, self.cell)
        if len(self.labels) == 1:
            return self.speedups()
        found = self.regressions()
        held = {c.arm for c in found if c.bar == "floor" or c.skip_reason}
        found += [
            c for c in self.speedups() if c.arm not in held and (c.unable or not c.skip_reason)
        ]
        return found + (self.gains(gain) if gain else [])
