from __future__ import annotations

from collections.abc import Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING

from ...settings.model import MAX_CLIENTS
from ..base import Portable
from .shape import SPILL, Shape

if TYPE_CHECKING:
    from ...postgres.database import Database


class Spilled(Shape):
    """Each transaction inserts N rows, and is spilled to disk on the publisher."""

    _stem, _usual_size, _feature = "spilled", 5000, "spilling large transactions"
    _survey_size, _work_per_size = 1000, 1
    _options = SPILL
    _INSERT = "INSERT INTO notes SELECT n, 'a short note' FROM generate_series(1, :n) n;"

    def schema(self) -> str:
        return "CREATE TABLE notes (n int, body text)"

    def scripts(self) -> Mapping[str, str]:
        return {"insert": self._lighter + self._INSERT}


class Aborted(Spilled):
    """Before each transaction of one row, another inserts N rows and is rolled back."""

    _stem, _usual_size, _feature = "aborted", 5000, "large aborted transactions"

    @property
    def rows_per_transaction(self) -> int:
        return 1

    def scripts(self) -> Mapping[str, str]:
        both = f"BEGIN;\n{self._INSERT}\nROLLBACK;\nINSERT INTO notes VALUES (0, 'kept');"
        return {"abort": self._lighter + both}


class Interleaved(Shape):
    """Up to N transactions are open at once, and insert 100 rows each in turns."""

    _stem, _usual_size, _feature = "interleaved", 32, "choosing what to spill; decoding memory"
    _largest_size = 80
    _INSERT = "INSERT INTO notes SELECT n, 'a short note' FROM generate_series(1, 25) n"
    _options = SPILL

    @property
    def rows_per_transaction(self) -> int:
        return 100

    def schema(self) -> str:
        return "CREATE TABLE notes (n int, body text)"

    def _pa_portable(self) -> Portable:
        script = "\n".join(["BEGIN;", *[f"{self._INSERT};"] * 4, "COMMIT;"])
        return Portable(script=script, clients=min(self.size, MAX_CLIENTS))

    def commit(self, publisher: Database, transactions: int) -> None:
        insert = self._INSERT
        with ExitStack() as stack:
            count = min(self.size, transactions)
            sessions = [stack.enter_context(publisher.connect()) for _ in range(count)]
            for done in range(0, transactions, count):
                for step in (f"BEGIN; {insert}", insert, insert, f"{insert}; COMMIT"):
                    for session in sessions[: transactions - done]:
                        session.execute(step)
