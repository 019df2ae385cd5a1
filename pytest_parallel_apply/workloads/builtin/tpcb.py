from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ...settings.model import Profile
from ...settings.parsing import bounded
from ..base import Needs, Portable
from .shape import BuiltIn

MAX_SCALE = 10_000


@dataclass(frozen=True)
class Tpcb(BuiltIn):
    """`tpcb<scale>`: pgbench's own transaction. Plain `tpcb` takes its scale from the profile."""

    scale: int | None = None
    _default_scale: int = field(default=1, kw_only=True, repr=False)
    _stem, _size_name, _usual_size, _plain_name = "tpcb", "scale", 1, "tpcb"
    _feature = "a mix of small updates and inserts"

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

    def pgbench_options(self) -> Sequence[str]:
        return ("--builtin=tpcb-like", *super().pgbench_options())

    def _pa_portable(self) -> Portable:
        return Portable(script=f"BEGIN;\n{_writes(self.branches)}\nCOMMIT;")

    def _pa_fitted(self, profile: Profile) -> "Tpcb":
        return replace(self, _default_scale=profile.tpcb_scale)

    def _pa_needs(self, profile: Profile) -> Needs:
        needs = super()._pa_needs(profile)
        return replace(
            needs,
            parameters={"scale": self.branches},
            transactions=800_000 if profile.full else None,
            table_bytes=self.branches * 16_000_000,
            large_buffers=profile.full,
            predictable=needs.exact_rows,
            pipelined=[_writes(self.branches)] if needs.exact_rows else (),
        )


def _writes(branches: int) -> str:
    """The statements of tpcb-like that write."""
    drawn = {"a": 100_000 * branches, "t": 10 * branches, "b": branches}
    lines = [f"\\set {x} random(1, {most})" for x, most in drawn.items()]
    lines.append("\\set amount random(-5000, 5000)")
    lines += [
        f"UPDATE pgbench_{table} SET {x}balance = {x}balance + :amount WHERE {x}id = :{x};"
        for x, table in zip(drawn, ("accounts", "tellers", "branches"), strict=True)
    ]
    lines.append("INSERT INTO pgbench_history VALUES (:t, :b, :a, :amount, now());")
    return "\n".join(lines)
