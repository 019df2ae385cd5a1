"""The protocol of a measurement. Nothing else asks which kind it has before it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

from ..judging.comparisons import Inability
from ..postgres.build import Build
from ..postgres.pair import Pair
from ..record import (
    Arm,
    Attribution,
    Cell,
    MeasurementFacts,
    Method,
    Metric,
    Record,
    Sample,
    unique,
)
from ..record.cells import titled
from ..replication.demands import Demands
from ..replication.pool import Pool
from ..settings.model import Settings
from ..workloads.base import Workload

_RESTART_EVERY = 5  # rounds; fewer than a pass takes, so that one cluster's luck cannot decide


@dataclass(frozen=True)
class Setup:
    """What a test measures with: the servers, and the run's builds with the test's own settings."""

    pool: Pool
    test: str
    builds: Sequence[Build]
    variant: str = ""
    standby: bool = False  # whether subscribers and readers take their changes from one

    def with_a_standby(self) -> "Setup":
        return replace(self, variant=f"{self.variant} standby".strip(), standby=True)


@dataclass(frozen=True)
class GridCell:
    """One built-in test: its id, its arguments, and roughly the bytes that a pair needs for it."""

    id: str
    arguments: Mapping[str, object]
    file_bytes: int = 0
    large_buffers: bool = False


REGISTERED: list[type["Trial"]] = []


class Trial(ABC):
    """One cell of a measurement. A subclass gives its `facts`, and says how to `run` an arm.

    One that also gives a `module` and a `grid` is part of the built-in suite. Unless `suite/` has
    that module, each cell is made as `cls(setup, **arguments)`, and all its gates are asserted.
    """

    facts: ClassVar[MeasurementFacts]
    module: ClassVar[str]  # the name in `pa/test_NAME.py`
    position: ClassVar[int] = 9  # among the modules
    by_default: ClassVar[bool] = True  # whether it runs when nothing narrows the suite
    can_slice = False
    usual_floor: float | None = None  # if the cell has one of its own
    other_rates: Sequence[Metric] = ()  # that are gated as the main metric is
    noise_of_a_round = 0.0  # a short look allows so much beyond the tolerance
    own_sql = False  # whether the user wrote its workload
    reference_workers = 0  # the arm that a speedup is measured against

    def __init_subclass__(cls) -> None:
        if "module" in vars(cls):
            REGISTERED.append(cls)

    def __init__(self, setup: Setup, name: str, workers: int) -> None:
        self.setup = setup
        self.pool = setup.pool
        self.settings = setup.pool.settings
        self.name = name
        self.workers = workers
        self.builds = {build.label: build for build in setup.builds}
        self.demands = Demands(workers)
        self.description = ""
        self.parameters: dict[str, int] = {}
        self.notes: list[str] = []
        self.broken: set[str] = set()  # the builds that are not to be run any more

    @classmethod
    def is_named(cls, settings: Settings) -> bool:
        """Whether the options ask for it, which leaves out the modules that they do not ask for."""
        return False

    @classmethod
    def metric_names(cls) -> list[str]:
        """Those that a cell of it can be gated on."""
        return [metric.name for metric in cls.facts.metrics]

    @classmethod
    def grid(
        cls, settings: Settings, workloads: Mapping[Workload, Sequence[int]]
    ) -> list[GridCell]:
        """The built-in suite's cells, given the run's workloads and the workers of each."""
        return []

    @abstractmethod
    def run(self, arm: Arm) -> Sample:
        """One whole, valid sample."""

    def run_round(self, arms: Sequence[Arm], method: Method, number: int) -> list[Sample]:
        """A sample of each arm, in this order. `method` is `sliced` only with `can_slice`."""
        return [self.run(arm) for arm in arms]

    def trial_for(self, metric: str) -> "Trial | None":
        """The trial that measures `metric` for this cell."""
        return self if self.facts.metric(metric) else None

    def unsupported(self, label: str) -> str | None:
        """Why this build cannot run the cell at all."""
        return None

    def inability(self, label: str) -> Inability | None:
        """Why this build cannot do the cell's work in parallel."""
        return None

    def check(self, arm: Arm, rate: float) -> bool:
        """Check the content that an arm leaves, when all its samples were cut. Could it be done?"""
        return False

    def ceiling(self, samples: Sequence[Sample]) -> float | None:
        """The highest speedup that can be true, given the samples of the reference."""
        return None

    def explain(self, arm: Arm) -> Attribution | None:
        return None

    def keep_whole(self) -> None:  # noqa: B027
        """Cut no more samples short, because a gate needs all of each."""

    def close(self) -> None:  # noqa: B027
        """Stop any servers of its own, at the end of its test."""

    def about(self) -> Record:
        """What the reports should say of this measurement and its workload."""
        extra = "".join(f" It runs with {k}={v}." for k, v in self.demands.settings.items())
        return Record(
            measurements={self.facts.family: self.facts},
            workloads={self.name: self.description + extra} if self.description else {},
            notes=self.notes,
            attachments=self._attachments,
        )

    def attachments(self) -> dict[str, dict[str, str]]:
        """The files that repeat it with PostgreSQL's own programs, by their key in a record."""
        return {}

    @cached_property
    def _attachments(self) -> dict[str, dict[str, str]]:
        return self.attachments()

    def pairs(self, labels: Sequence[str], restart: bool = False) -> list[Pair]:
        return self.pool.pairs([self.builds[label] for label in labels], self.demands, restart)

    def restart_if_due(self, arms: Sequence[Arm], number: int) -> None:
        if number > 1 and number % (_RESTART_EVERY * (1 if self.settings.comparing else 2)) == 1:
            self.pairs(unique(arm.build for arm in arms), restart=True)

    @property
    def title_with_variant(self) -> str:
        return titled(self.name, self.setup.variant)

    def cell(self, arm: Arm) -> Cell:
        return Cell(
            build=arm.build,
            workload=self.name,
            workers=arm.workers,
            test=self.setup.test,
            family=self.facts.family,
            variant=self.setup.variant,
            parameters=self.parameters,
        )
