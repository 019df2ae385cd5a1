from collections.abc import Mapping
from dataclasses import dataclass, replace

from ...settings.model import Profile
from ...settings.parsing import bounded
from ..base import Needs
from .shape import BuiltIn

MAX_H = 10_000_000
EVENTS = "CREATE TABLE events (id bigserial PRIMARY KEY, c int);"
ADD_EVENT = "\\set c random(1, 10)\nINSERT INTO events (c) VALUES (:c);"


@dataclass(frozen=True)
class Hot(BuiltIn):
    """`hot<H>`: small transactions that depend on each other."""

    h: int
    _stem, _size_name, _usual_size = "hot", "H", 10
    _feature = "small transactions that depend on each other"

    def __post_init__(self) -> None:
        bounded(self.h, 1, MAX_H, "H")

    @property
    def name(self) -> str:
        return f"hot{self.h}"

    @property
    def description(self) -> str:
        return (
            f"Half of the transactions update one of {self.h:,} hot rows, and the rest insert a "
            "row. Primary keys are the only indexes."
        )

    @property
    def rows_per_transaction(self) -> int:
        return 1

    def schema(self) -> str:
        return "CREATE TABLE counters (id int PRIMARY KEY, version bigint NOT NULL);" + EVENTS

    def load(self, transactions: int) -> str:
        return f"INSERT INTO counters SELECT generate_series(1, {max(self.h, 10_000)}), 0"

    def scripts(self) -> Mapping[str, str]:
        bump = "UPDATE counters SET version = version + 1 WHERE id = :id;"
        return {"update": f"\\set id random(1, {self.h})\n{bump}", "insert": ADD_EVENT}

    def _pa_needs(self, profile: Profile) -> Needs:
        needs = super()._pa_needs(profile)
        return replace(
            needs,
            parameters={"H": self.h},
            transactions=300_000 if profile.full else None,
            table_bytes=self.h * 70,
            predictable=needs.exact_rows,
            pipelined=list(self.scripts().values()) if needs.exact_rows else (),
        )
