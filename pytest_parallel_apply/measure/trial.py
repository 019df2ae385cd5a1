"""A cell that can be timed: what rounds need of drains and of table syncs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from ..postgres.build import Build
from ..postgres.pair import Pair
from ..record import Attribution, Cell, Family, Round, Sample
from .context import Context


class Arm(NamedTuple):
    build: str
    workers: int


class Trial(ABC):
    family: Family
    can_slice = False

    def __init__(
        self, context: Context, name: str, workers: int, builds: list[Build], variant: str
    ) -> None:
        self.context = context
        self.lab = context.lab
        self.settings = context.lab.settings
        self.name = name
        self.workers = workers
        self.reference_workers = 0  # what a speedup is measured against
        self.builds = {build.label: build for build in builds}
        self.baseline = builds[0].label
        self.variant = variant
        self._extra: dict[str, str] = {}

    def describe(self, workload: str, extra: dict[str, str]) -> None:
        """Say what the workload is, and which server settings it needs beyond the run's."""
        self._extra = extra
        settings = "".join(f" It runs with {name}={value}." for name, value in extra.items())
        self.context.record.workloads[self.name] = workload + settings

    def pair(self, label: str) -> Pair:
        return self.lab.pair(self.builds[label], self.workers, self._extra)

    def cell(self, arm: Arm) -> Cell:
        return Cell(
            build=arm.build,
            workload=self.name,
            workers=arm.workers,
            test=self.context.test,
            family=self.family,
            variant=self.variant,
        )

    @abstractmethod
    def prepare(self, round_number: int) -> None:
        """Called before each round."""

    @abstractmethod
    def run(self, arm: Arm) -> Sample:
        """One whole, valid sample."""

    @abstractmethod
    def compare(self, sample: Sample, reference: Sample) -> Round:
        """The ratio of two samples of one round, and whether it may count towards a pass."""

    def run_sliced(self, arms: Sequence[Arm]) -> list[Sample]:
        raise NotImplementedError

    def obstacle(self, label: str) -> str | None:
        """Why this build cannot do this cell's work in parallel."""
        return None

    def check(self, arm: Arm, rate: float) -> bool:
        """Check the content that an arm leaves, when all its samples were cut. Could it be done?"""
        return False

    def explain(self, arm: Arm) -> Attribution | None:
        return None
