"""What the user asked for, read once into one typed object. docs/reference.md has the meanings."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ..record import Known
from .parsing import Assignment, Plugin, Rate, Threshold

MAX_WORKERS = 256
MAX_BUILDS = 16
MAX_CLIENTS = 64
MAX_SUBSCRIPTIONS = 32
MAX_READERS = 64
MAX_CELLS = 2000
MAX_TRANSACTIONS = 100_000_000
MAX_TABLES = 10_000
MAX_TABLE_ROWS = 1_000_000
MAX_BUSY = 1_000_000
USUAL_ROUNDS = 30

SYNC_LEVELS = ("remote_apply", "on", "remote_write")


@dataclass(frozen=True)
class Profile:
    name: str
    workloads: tuple[str, ...]
    workers: tuple[int, ...]
    drain_seconds: float
    tpcb_scale: int
    sync_workers: tuple[int, ...]
    sync_busy: tuple[int, ...]
    sync_seconds: float  # a table sync of 100 tables is cut after this
    oracle_transactions: int
    crashes: int
    live_seconds: int
    sweeps_catalog: bool  # whether a comparison gives the catalog parallel cells too

    @property
    def full(self) -> bool:
        return self.name == "full"


_WAITING = ("waiting1", "waiting_hot1", "waiting_rows1", "waiting_streamed1")
_MAILS_GRID = (
    *(f"hot{h}" for h in (1, 10, 100, 1000, 10000)),
    "indep",
    *(f"indepK{k}" for k in (1, 10, 100, 300, 1000)),
    "streamK5000",
    "tpcb",
    *_WAITING,
)
PROFILES = {
    "quick": Profile(
        name="quick",
        workloads=(
            "hot10",
            "indep",
            "indepK1",
            "indepK100",
            "indepK1000",
            "streamK5000",
            "tpcb",
            *_WAITING,
        ),
        workers=(2, 4),
        drain_seconds=0.2,
        tpcb_scale=1,
        sync_workers=(4,),
        sync_busy=(1000,),
        sync_seconds=30,
        oracle_transactions=1200,
        crashes=3,
        live_seconds=1,
        sweeps_catalog=False,
    ),
    "ci": Profile(
        name="ci",
        workloads=_MAILS_GRID,
        workers=(2, 4),
        drain_seconds=1.0,
        tpcb_scale=10,
        sync_workers=(2, 4),
        sync_busy=(0, 1000),
        sync_seconds=60,
        oracle_transactions=4000,
        crashes=8,
        live_seconds=3,
        sweeps_catalog=True,
    ),
    "full": Profile(
        name="full",
        workloads=_MAILS_GRID,
        workers=(2, 4, 8, 16, 32, 40),
        drain_seconds=5.0,
        tpcb_scale=200,
        sync_workers=(2, 4, 8, 16),
        sync_busy=(0, 10, 100, 1000, 2000, 5000, 10000),
        sync_seconds=180,
        oracle_transactions=12000,
        crashes=25,
        live_seconds=10,
        sweeps_catalog=True,
    ),
}


@dataclass(frozen=True)
class Settings:
    """One field per option. An empty or None field means that the profile decides."""

    seed: int
    bin: tuple[tuple[str, str], ...] = ()  # (label or "", where)
    publisher: str | None = None
    commit: tuple[str, ...] = ()
    set: tuple[Assignment, ...] = ()
    subscription: tuple[Assignment, ...] = ()
    profile: Profile = field(default=PROFILES["quick"])
    workloads: tuple[str, ...] = ()
    workers: tuple[int, ...] = ()
    min_speedup: tuple[Threshold, ...] = ()
    tolerance: tuple[Threshold, ...] = ()
    min_gain: tuple[Threshold, ...] = ()
    max_cost: tuple[Threshold, ...] = ()
    against: Literal["first", "previous"] = "first"
    survey: Literal["on", "only", "off"] | None = None
    cache: Literal["on", "off"] = "on"
    allow_log: tuple[str, ...] = ()
    patch: tuple[tuple[str, Path], ...] = ()  # (label or "", file)
    known: tuple[Known, ...] = ()
    shard: tuple[int, int] | None = None  # which one, of how many
    min_reach: float | None = None
    instructions: bool = False
    copy: bool = False
    subscriptions: tuple[tuple[str, int], ...] = ()  # (label or "", how many)
    decode: Plugin | None = None
    readers: tuple[int, ...] = ()
    standby: bool = False
    delay: float | None = None
    measure_only: bool = False
    live: bool = False
    live_rate: Rate = field(default=Rate(0.05, is_share=True))
    live_clients: int | None = None
    live_time: int | None = None
    live_sync: str = "remote_apply"
    force_streaming: bool = False
    require_parallel: bool = False
    strict: bool = False
    durable: bool = False
    suite: bool = False
    explain: bool = False
    perf: bool = False
    keep: bool = False
    whole_drains: bool = False
    sync_workers: tuple[int, ...] = ()
    sync_busy: tuple[int, ...] = ()
    sync_tables: tuple[int, ...] = ()
    sync_rows: tuple[int, ...] = ()
    crashes: int | None = None
    rounds: int | None = None
    max_rounds: int | None = None
    transactions: int | None = None
    drain_time: float | None = None
    sync_time: float | None = None
    cut: float = 3.0
    hang_time: float = 30.0
    time_budget: float | None = None
    calibrate: float | None = None
    out: Path | None = None
    work_dir: Path | None = None
    user: str | None = None
    cpus: tuple[int, ...] = ()

    @property
    def comparing(self) -> bool:
        return len(self.bin) > 1

    @property
    def has_more_readers(self) -> bool:
        """Whether it asks for other readers than one subscription on the publisher."""
        return bool(self.subscriptions or self.decode or self.standby)

    @property
    def counted_metrics(self) -> tuple[str, ...]:
        """Those that are shown whether or not they are gated."""
        return ("apply_instructions", "decode_instructions") if self.instructions else ()

    @property
    def drain_seconds(self) -> float:
        return self.drain_time or self.profile.drain_seconds

    @property
    def drain_workers(self) -> tuple[int, ...]:
        """The sweep's worker counts. A comparison always has the serial cell."""
        if self.calibrate:
            return self.workers or (0,)
        counts = self.workers or self.profile.workers
        serial_too = self.comparing or (self.measure_only and not self.workers)
        return (0, *counts) if serial_too and 0 not in counts else counts

    @property
    def copy_workers(self) -> tuple[int, ...]:
        return self.sync_workers or tuple(sorted({2, *self.profile.sync_workers}))

    @property
    def sync_worker_counts(self) -> tuple[int, ...]:
        return self.sync_workers or self.profile.sync_workers

    @property
    def most_workers(self) -> int:
        """What the servers' limits start from."""
        return max(4, *self.drain_workers, *self.sync_worker_counts)
