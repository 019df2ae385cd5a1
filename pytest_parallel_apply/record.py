"""The record of a run, which is `results.json`. docs/results.md describes each key.

A new key needs a default, so that older files still open. Any other change needs a new FORMAT and
a migration in `loads`.
"""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from .errors import RecordError

FORMAT = 1
MAX_BYTES = 256 << 20
MAX_ROUNDS = 200
RUNNING = "running"
ASLEEP = "asleep outside any wait event"

Verdict = Literal["pass", "fail", "inconclusive", "skipped"]
Method = Literal["whole", "sliced"]
Family = Literal["drain", "tablesync"]
Positive = Annotated[float, Meta(gt=0)]
T = TypeVar("T")


class Cell(Struct, kw_only=True):
    """Where a finding belongs: a build in a cell, and the test that asked."""

    build: str
    workload: str
    workers: int
    test: str = ""
    family: Family = "drain"
    variant: str = ""

    @property
    def id(self) -> str:
        return f"{self.workload}-w{self.workers}"

    @property
    def title(self) -> str:
        return f"{self.id} [{self.variant}]" if self.variant else self.id


class Sample(Cell, kw_only=True):
    """One timed drain or table sync. For a sync, `transactions` counts the tables made ready."""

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

    @property
    def rate(self) -> float:
        return self.transactions / self.seconds

    @property
    def full_seconds(self) -> float:
        """The time for the whole backlog, extrapolated if the sample was cut."""
        return (self.backlog or self.transactions) / self.rate


class Round(Struct, frozen=True):
    """One ratio. `weak` cannot count towards a pass, `lost` is a miss, `void` a gross miss."""

    ratio: Positive
    standing: Literal["full", "weak", "lost", "void"] = "full"
    idle_share: float = 0.0


class Gate(Cell, kw_only=True):
    kind: Literal["speedup", "regression"]
    threshold: float
    ratios: list[Positive]
    ratio: Positive | None
    low: Positive | None
    high: Positive | None
    verdict: Verdict
    reason: str = ""
    bar: Literal["floor", "tolerance"] | None = None
    against_build: str = ""
    against_workers: int = 0
    method: Method = "whole"
    whole: list[Round] = []
    sliced: list[Round] = []
    checked: bool = True
    unable: bool = False
    fail_budget: Annotated[float, Meta(gt=0, lt=0.5)] = 0.05
    max_rounds: Annotated[int, Meta(ge=1, le=MAX_ROUNDS)] = 30

    @property
    def by_floor(self) -> bool:
        return self.bar == "floor" if self.bar else self.kind == "speedup"

    @property
    def rounds(self) -> list[Round]:
        """Those of the method that decided."""
        return self.sliced if self.method == "sliced" else self.whole

    @property
    def engaged(self) -> bool:
        """Whether most rounds could count towards a pass."""
        return not self.rounds or 2 * sum(r.standing == "full" for r in self.rounds) > len(
            self.rounds
        )


class Role(Struct):
    """Where the walsender, the leader or the parallel workers spent an untimed drain."""

    name: str
    states: dict[str, float]
    cpu_seconds: float
    peak_bytes: int
    functions: dict[str, float] = {}


class Attribution(Cell, kw_only=True):
    roles: list[Role]
    seconds: float
    worker_share: float
    notes: list[str] = []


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


class Calibration(Cell, kw_only=True):
    seconds: float
    rounds: int
    method: Method
    deviation: float
    resolution: float | None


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


class Outcome(Struct):
    """How a test ended. `error` is any failure that no gate or oracle verdict accounts for."""

    test: str
    outcome: Literal["passed", "failed", "error", "inconclusive", "skipped", "not run"]
    message: str = ""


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

    def absorb(self, other: "Record") -> None:
        """Add the findings of one more test or run."""
        self.machines = list({m.name: m for m in self.machines + other.machines}.values())
        builds = {build.label: build for build in self.builds}
        for build in other.builds:
            if build.parallel or build.label not in builds or not builds[build.label].parallel:
                builds[build.label] = build
        self.builds = list(builds.values())
        self.workloads |= other.workloads
        self.commands = unique(self.commands + other.commands)
        self.notes = unique(self.notes + other.notes)
        self.tests += other.tests
        self.gates += other.gates
        self.samples += other.samples
        self.attributions += other.attributions
        self.oracles += other.oracles
        self.calibrations += other.calibrations

    @property
    def labels(self) -> list[str]:
        """The builds' labels, the baseline first."""
        found = [item.build for item in (*self.samples, *self.gates)]
        return unique([build.label for build in self.builds] + found)


def unique(items: Iterable[T]) -> list[T]:
    return list(dict.fromkeys(items))


def dumps(record: Record) -> bytes:
    return msgspec.json.format(msgspec.json.encode(record), indent=1) + b"\n"


def loads(data: bytes | str, name: str = "the record") -> Record:
    try:
        raw = msgspec.json.decode(data)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        cut = not data.strip() or "truncated" in str(error)
        raise RecordError(f"{name} is {'cut off' if cut else 'not JSON'}: {error}") from None
    version = raw.get("format") if isinstance(raw, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise RecordError(
            f"{name} has format {version}, newer than this release reads ({FORMAT}): "
            "upgrade pytest-parallel-apply"
        )
    if version != FORMAT or not {"gates", "samples"} <= raw.keys():
        raise RecordError(f"{name} is not a results file of pytest-parallel-apply")
    try:
        return msgspec.convert(raw, Record)
    except msgspec.ValidationError as error:
        raise RecordError(f"{name} is damaged: {error}") from None


def load(path: Path) -> Record:
    """Read a results file, or the `results.json` in a folder."""
    if path.is_dir():
        path /= "results.json"
    try:
        if path.stat().st_size > MAX_BYTES:
            raise RecordError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MB")
        return loads(path.read_bytes().removeprefix(b"\xef\xbb\xbf"), str(path))
    except OSError as error:
        raise RecordError(f"cannot read {path}: {error.strerror}") from None


def write_atomically(path: Path, data: bytes) -> None:
    """Replace `path`, or leave it as it was."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.write_bytes(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
