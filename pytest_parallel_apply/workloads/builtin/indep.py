from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ...settings.model import Profile
from ...settings.parsing import bounded
from ..base import Needs, Portable
from .hot import ADD_EVENT, EVENTS
from .shape import BuiltIn

MAX_K = 1_000_000


@dataclass(frozen=True)
class Indep(BuiltIn):
    """`indep`, or with `k`, `indepK<K>`: transactions that share no row.

    The table has at least `rows` rows, and grows with the backlog so that none is used twice.
    """

    k: int | None = None
    rows: int = field(default=10_000, kw_only=True)
    _WARM_UP_ROWS = 100  # per transaction; every drain applies the warm-up again
    _stem, _size_name, _usual_size, _plain_name = "indepK", "K", 100, "indep"
    _feature = "independent transactions"
    _survey_size = 300

    def __post_init__(self) -> None:
        if self.k is not None:
            bounded(self.k, 1, MAX_K, "K")

    @property
    def name(self) -> str:
        return f"indepK{self.k}" if self.k else "indep"

    @property
    def description(self) -> str:
        what = "Half of the transactions update a row, and the rest insert one."
        if self.k:
            rows = "one row" if self.k == 1 else f"{self.k:,} adjacent rows"
            what = f"Each transaction updates {rows}."
        return (
            f"{what} No two transactions touch the same row. The table has {self.rows:,} rows or "
            "more, and only a primary key."
        )

    @property
    def rows_per_transaction(self) -> int:
        return self.k or 1

    def schema(self) -> str:
        rows = "CREATE TABLE rows (id bigint PRIMARY KEY, version bigint NOT NULL);"
        return rows if self.k else rows + EVENTS

    def load(self, transactions: int) -> str:
        count = max(self.rows, transactions * self.rows_per_transaction)
        return f"INSERT INTO rows SELECT generate_series(1, {count}), 0"

    def _pa_portable(self) -> Portable:
        count = f"greatest({self.rows}, :pa_transactions::bigint * {self.rows_per_transaction})"
        return Portable(load=f"INSERT INTO rows SELECT generate_series(1, {count}), 0")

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
        return {"update": update} if self.k else {"update": update, "insert": ADD_EVENT}

    def publisher_settings(self) -> Mapping[str, str]:
        return {"enable_seqscan": "off"}  # a small table must not change the plan

    def _pa_fitted(self, profile: Profile) -> "Indep":
        return replace(self, rows=max(self.rows, 4_000_000)) if profile.full else self

    def _pa_needs(self, profile: Profile) -> Needs:
        needs, k = super()._pa_needs(profile), self.rows_per_transaction
        return replace(
            needs,
            parameters={"streamed K" if isinstance(self, Stream) else "K": self.k}
            if self.k
            else {},
            transactions=min(300_000, 3_000_000 // k) if profile.full else None,
            table_bytes=max(self.rows, 16 * k) * 70,
            predictable=needs.exact_rows,
            pipelined=list(self.scripts().values()) if needs.exact_rows and k <= 10 else (),
        )


@dataclass(frozen=True)
class Stream(Indep):
    """`streamK<K>`: `indepK<K>` with so little decoding memory that it is streamed."""

    k: int = 5000
    _WARM_UP_ROWS = 1000  # still enough to be streamed
    _stem, _usual_size, _plain_name = "streamK", 5000, ""
    _feature = "streaming"
    _survey_size = 700

    @property
    def name(self) -> str:
        return f"streamK{self.k}"

    @property
    def description(self) -> str:
        return f"{super().description} Transactions are streamed."

    def publisher_settings(self) -> Mapping[str, str]:
        return {**super().publisher_settings(), "logical_decoding_work_mem": "64kB"}
