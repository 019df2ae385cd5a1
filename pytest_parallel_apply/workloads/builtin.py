"""The workloads from the pgsql-hackers thread "Parallel Apply"."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ..parsing import bounded
from ..settings import Profile
from .base import Workload

MAX_H = 10_000_000
MAX_K = 1_000_000
MAX_SCALE = 10_000

_EVENTS = "CREATE TABLE events (id bigserial PRIMARY KEY, c int);"
_ADD_EVENT = "\\set c random(1, 10)\nINSERT INTO events (c) VALUES (:c);"
_PREPARED = ("--protocol=prepared",)


@dataclass(frozen=True)
class Hot(Workload):
    """`hot<H>`: small transactions that depend on each other."""

    h: int

    def __post_init__(self) -> None:
        bounded(self.h, 1, MAX_H, "H")

    @property
    def name(self) -> str:
        return f"hot{self.h}"

    @property
    def description(self) -> str:
        return (
            f"One row per transaction: half update one of {self.h:,} hot rows, half insert a row. "
            "Primary keys are the only indexes."
        )

    @property
    def rows_per_transaction(self) -> int:
        return 1

    def schema(self) -> str:
        return "CREATE TABLE counters (id int PRIMARY KEY, version bigint NOT NULL);" + _EVENTS

    def load(self, transactions: int) -> str:
        return f"INSERT INTO counters SELECT generate_series(1, {max(self.h, 10_000)}), 0"

    def scripts(self) -> Mapping[str, str]:
        bump = "UPDATE counters SET version = version + 1 WHERE id = :id;"
        return {"update": f"\\set id random(1, {self.h})\n{bump}", "insert": _ADD_EVENT}

    def pgbench_options(self) -> Sequence[str]:
        return _PREPARED


@dataclass(frozen=True)
class Indep(Workload):
    """`indep`, or with `k`, `indepK<K>`: transactions that share no row.

    The table has at least `rows` rows, and grows with the backlog so that none is used twice.
    """

    k: int | None = None
    rows: int = field(default=10_000, kw_only=True)
    _WARM_UP_ROWS = 100  # per transaction; every drain applies the warm-up again

    def __post_init__(self) -> None:
        if self.k is not None:
            bounded(self.k, 1, MAX_K, "K")

    @property
    def name(self) -> str:
        return f"indepK{self.k}" if self.k else "indep"

    @property
    def description(self) -> str:
        what = (
            f"Each transaction updates K={self.k:,} adjacent rows that no other touches."
            if self.k
            else "One row per transaction: half update a row that no other touches, half insert."
        )
        return f"{what} The table has {self.rows:,} rows or more, and only a primary key."

    @property
    def rows_per_transaction(self) -> int:
        return self.k or 1

    def schema(self) -> str:
        rows = "CREATE TABLE rows (id bigint PRIMARY KEY, version bigint NOT NULL);"
        return rows if self.k else rows + _EVENTS

    def load(self, transactions: int) -> str:
        count = max(self.rows, transactions * self.rows_per_transaction)
        return f"INSERT INTO rows SELECT generate_series(1, {count}), 0"

    def scripts(self) -> Mapping[str, str]:
        k = self.rows_per_transaction
        which = "id = :first" if k == 1 else "id BETWEEN :first AND :last"
        count = f"CASE WHEN :pa_warm_up THEN {min(k, self._WARM_UP_ROWS)} ELSE {k} END"
        update = (
            f"\\set first (:pa_first + :client_id) * {k} + 1\n"
            f"\\set last :first + {count} - 1\n"
            "\\set pa_first :pa_first + :pa_clients\n"
            f"UPDATE rows SET version = version + 1 WHERE {which};"
        )
        return {"update": update} if self.k else {"update": update, "insert": _ADD_EVENT}

    def publisher_settings(self) -> Mapping[str, str]:
        return {"enable_seqscan": "off"}  # a small table must not change the plan

    def pgbench_options(self) -> Sequence[str]:
        return _PREPARED


@dataclass(frozen=True)
class Stream(Indep):
    """`streamK<K>`: `indepK<K>` with so little decoding memory that it is streamed."""

    k: int = 5000
    _WARM_UP_ROWS = 1000  # still enough to be streamed

    @property
    def name(self) -> str:
        return f"streamK{self.k}"

    @property
    def description(self) -> str:
        return f"{super().description} The publisher has logical_decoding_work_mem = 64kB."

    def publisher_settings(self) -> Mapping[str, str]:
        return {**super().publisher_settings(), "logical_decoding_work_mem": "64kB"}


@dataclass(frozen=True)
class Tpcb(Workload):
    """`tpcb<scale>`: pgbench's own transaction. Plain `tpcb` takes its scale from the profile."""

    scale: int | None = None
    _default_scale: int = field(default=1, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        if self.scale is not None:
            bounded(self.scale, 1, MAX_SCALE, "the scale")

    @property
    def branches(self) -> int:
        return self.scale or self._default_scale

    @property
    def name(self) -> str:
        return f"tpcb{self.scale or ''}"

    @property
    def description(self) -> str:
        return f"pgbench's default read-write transaction (tpcb-like) at scale {self.branches}."

    @property
    def rows_per_transaction(self) -> int:
        return 4

    def schema(self) -> str:
        return """
            CREATE TABLE pgbench_branches (bid int PRIMARY KEY, bbalance int, filler char(88));
            CREATE TABLE pgbench_tellers
                (tid int PRIMARY KEY, bid int, tbalance int, filler char(84));
            CREATE TABLE pgbench_accounts
                (aid int PRIMARY KEY, bid int, abalance int, filler char(84));
            CREATE TABLE pgbench_history
                (tid int, bid int, aid int, delta int, mtime timestamp, filler char(22));
        """

    def load(self, transactions: int) -> str:
        return f"""
            INSERT INTO pgbench_branches SELECT generate_series(1, {self.branches}), 0;
            INSERT INTO pgbench_tellers
                SELECT n + 1, n / 10 + 1, 0 FROM generate_series(0, {self.branches * 10 - 1}) n;
            INSERT INTO pgbench_accounts SELECT n + 1, n / 100000 + 1, 0, ''
                FROM (SELECT generate_series(0, {self.branches * 100_000 - 1})) numbers (n);
        """

    def scripts(self) -> Mapping[str, str]:
        return {}

    def pgbench_options(self) -> Sequence[str]:
        return ("--builtin=tpcb-like", *_PREPARED)


def fitted(workload: Workload, profile: Profile) -> tuple[Workload, int | None]:
    """`workload` with the profile's table sizes, and its backlog's size if the profile fixes it."""
    if isinstance(workload, Tpcb):
        scaled = replace(workload, _default_scale=profile.tpcb_scale)
        return scaled, 800_000 if profile.full else None
    if profile.full and isinstance(workload, Indep):
        transactions = min(300_000, 3_000_000 // workload.rows_per_transaction)
        return replace(workload, rows=max(workload.rows, 4_000_000)), transactions
    return workload, 300_000 if profile.full and isinstance(workload, Hot) else None


def table_bytes(workload: Workload) -> int:
    """Roughly what the starting rows and their indexes take on one node."""
    if isinstance(workload, Tpcb):
        return workload.branches * 16_000_000
    if isinstance(workload, Indep):
        return max(workload.rows, 16 * workload.rows_per_transaction) * 70
    return workload.h * 70 if isinstance(workload, Hot) else 0
