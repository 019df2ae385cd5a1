"""What a record holds.

A new key needs a default, so that older files still open. Any other change needs a new FORMAT and
a migration in `files.loads`.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from ..errors import Fault
from .causes import Cause
from .cells import Cell, unique
from .findings import Derived, Failure, Finding, Known, Message
from .gates import Gate, Method, Positive, Verdict
from .metrics import MeasurementFacts, first_measurement
from .reach import Change, Place

FORMAT = 1
RUNNING = "running"
ASLEEP = "asleep outside any wait event"
SUSPENDED = "parallel apply suspended"  # how a leader's log line says that it has given up
# What can leak beside a memory context. The first two are in bytes, and the others are counted.
MALLOC, SHARED_MEMORY = "(malloc)", "(dynamic shared memory)"
DESCRIPTORS, LOCKS = "(file descriptors)", "(locks)"
TEMPORARY_FILES, SEGMENTS = "(temporary files)", "(segments of dynamic shared memory)"
HANDLES = (DESCRIPTORS, LOCKS, TEMPORARY_FILES, SEGMENTS)


class Sample(Cell, kw_only=True):
    """One run of one arm. For a sync, `transactions` counts the tables made ready.

    `shortfall`, `discounted` and `remark` are flags with the measurement's own words for the
    reader. Only their presence counts.
    """

    round: int
    seconds: Positive
    transactions: Annotated[int, Meta(gt=0)]
    backlog: int | None = None
    cut: bool = False
    method: Method = "whole"
    workers_started: int = 0
    worker_share: float = 0.0
    idle_share: float = 0.0
    startup_seconds: float = 0.0
    harness_cpu_seconds: float = 0.0
    started: float = 0.0
    machine: str = ""
    remark: str = ""
    values: dict[str, float] = {}
    rows_per_transaction: float = 0.0
    busy_share: float = 0.0
    course: list[float] = []
    functions: dict[str, float] = {}
    shortfall: str = ""
    discounted: str = ""
    messages: list[Message] = []
    leaks: dict[str, dict[str, float]] = {}  # by metric and memory context
    syscalls: dict[str, float] = {}  # by the function that makes them
    unconfirmed: bool = False  # whether it is only from the survey's first pass
    conflicts: dict[str, int] = {}  # by kind, beside the subscriber's own clients
    delay: float | None = None  # the round trip that the relay gave, in ms
    other_cpus: float | None = None  # how many CPUs other work kept busy during its round
    derived: Derived = ""
    instrument: str = ""  # which of the survey's took it
    run: int = 0  # numbers the survey's runs; the samples of two builds compare within one
    repeated: bool = False  # whether the survey ran its first pass again, beside the same workloads
    reused: bool = False  # whether it is a count that an earlier run left in the cache
    leaks_in_workers: list[str] = []  # those of `leaks` that are mostly the parallel workers'
    growth: dict[str, float] = {}  # with workers, the most that each such thing grew in a step
    # For each changed function: its instructions with those of its callees, and its calls.
    own_costs: dict[str, tuple[float, float]] = {}
    waits: dict[str, list[str]] = {}  # by metric of an event that took long, where each process was
    endless: str = (
        ""  # the metric of an event whose wait was given up, with that bound as its value
    )
    stalls: tuple[float, float] | None = None  # their length in ms, and the transactions between

    @property
    def rate(self) -> float:
        return self.transactions / self.seconds

    def value(self, metric: str) -> float | None:
        return self.values.get(metric, self.rate if metric == "rate" else None)

    @property
    def full_seconds(self) -> float:
        """The time for the whole backlog, extrapolated if the sample was cut."""
        return (self.backlog or self.transactions) / self.rate


class Role(Struct):
    """Where the walsender, the leader or the parallel workers spent an untimed drain."""

    name: str
    states: dict[str, float]
    cpu_seconds: float
    peak_bytes: int
    functions: dict[str, float] = {}
    user_seconds: float | None = None
    system_seconds: float | None = None
    context_switches: int | None = None


class Attribution(Cell, kw_only=True):
    roles: list[Role]
    seconds: float
    worker_share: float
    notes: list[str] = []
    transactions: int = 0


class OracleRun(Struct, kw_only=True):
    test: str
    build: str
    scenario: str
    workers: int
    verdict: Verdict
    reason: str = ""
    transactions: int = 0
    live_checks: int = 0
    workers_started: int = 0
    forced_streaming: bool = False
    recoveries: list[str] = []
    worker_share: float | None = None
    expected: bool = False
    messages: list[Message] = []


class Calibration(Cell, kw_only=True):
    seconds: float
    rounds: int
    method: Method
    deviation: float
    resolution: float | None


class Break(Cell, kw_only=True):
    """A baseline that broke where a later build did not. The judge lists these."""

    message: str
    mended_by: list[str] = []  # the builds that ran the cell soundly


class Machine(Struct, kw_only=True):
    name: str
    system: str
    processor: str
    cpus: int
    memory_bytes: int
    storage: str = ""


class BuildFacts(Struct, kw_only=True):
    label: str
    version: str
    where: str = ""
    commit: str = ""
    configure: str = ""
    assertions: bool = False
    optimised: bool | None = None
    publisher_version: str = ""
    parallel: Literal["all", "streamed", "none"] | None = None
    publisher_settings: dict[str, str] = {}
    subscriber_settings: dict[str, str] = {}
    subscription: dict[str, str] = {}
    subscriptions: int = 1
    binary: str = ""
    bindir: str = ""  # if both nodes are from one


class Outcome(Struct):
    """How a test ended. `error` is any failure that no gate or oracle verdict accounts for."""

    test: str
    outcome: Literal["passed", "failed", "error", "inconclusive", "skipped", "not run"]
    message: str = ""
    fault: Fault | None = None
    essential: bool = False
    cause: Cause | None = None  # of a test that was not run, or was spared
    expected: bool = False  # whether it is marked xfail
    brought: dict[str, int] = {}  # how many entries it added to each list of EVIDENCE


class Shard(Struct, frozen=True):
    number: int
    count: int
    whole: str  # a checksum of all that the shards of one run have in common
    run: str  # tells one job from another


EVIDENCE = ("gates", "samples", "oracles", "failures")


class Record(Struct, kw_only=True):
    format: int = FORMAT
    wall_seconds: float = 0.0
    state: Literal["running", "finished", "interrupted"] = "finished"
    date: str = ""
    commands: list[str] = []
    profile: str = ""
    seed: int | None = None
    strict: bool = False
    require_parallel: bool = False
    force_streaming: bool = False
    machines: list[Machine] = []
    builds: list[BuildFacts] = []
    workloads: dict[str, str] = {}
    notes: list[str] = []
    tests: list[Outcome] = []
    gates: list[Gate] = []
    samples: list[Sample] = []
    attributions: list[Attribution] = []
    oracles: list[OracleRun] = []
    calibrations: list[Calibration] = []
    against: Literal["first", "previous"] = "first"
    measurements: dict[str, MeasurementFacts] = {}
    sources: dict[str, dict[str, str]] = {}
    attachments: dict[str, dict[str, str]] = {}  # by workload, files that run it without us
    fingerprints: dict[str, dict[str, str]] = {}
    runs: dict[str, float] = {}
    unused_thresholds: list[str] = []
    separate_builds: bool = False  # merged from runs that each had one
    planned: list[str] = []  # the tests that were to run
    breaks: list[Break] = []
    idle_thresholds: list[str] = []  # of the ini file, for what this run did not include
    lost_thresholds: list[str] = []  # those in whose place a test gave its own number
    allowed_log: list[str] = []
    changes: dict[str, Change] = {}  # by candidate
    reach: dict[str, list[Place]] = {}
    measure_only: bool = False
    delay: float | None = None  # the round trip that was asked for, in ms
    min_reach: float | None = None
    uncounted: str = ""  # why the survey counted no instructions, in some workloads or in all
    failures: list[Failure] = []
    standby: bool = False  # whether the changes were read from a standby
    known: list[Known] = []  # the findings that are accepted
    shards: list[Shard] = []  # those that it holds, if the run was divided
    is_a_part: bool = False  # whether it is judged as one job, and not as the whole run
    findings: list[Finding] | None = None  # None until the record has been judged

    @property
    def labels(self) -> list[str]:
        """The builds' labels, the baseline first."""
        if self.builds:
            return [build.label for build in self.builds]
        found = [gate.against_build for gate in self.gates if gate.against_build]
        found += [item.build for item in (*self.samples, *self.gates)]
        return unique(found)

    @property
    def baseline(self) -> str | None:
        labels = self.labels
        return labels[0] if len(labels) > 1 and not self.separate_builds else None

    def reference(self, build: str) -> str | None:
        """The build that `build` is held against."""
        labels = self.labels
        number = labels.index(build) if build in labels and not self.separate_builds else 0
        return labels[number - 1 if self.against == "previous" else 0] if number else None

    def facts(self, family: str) -> MeasurementFacts:
        return self.measurements.get(family) or first_measurement(family)
