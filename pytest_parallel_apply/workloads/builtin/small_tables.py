from collections.abc import Mapping

from ...settings.model import MAX_TABLES
from .shape import Shape


class SmallTables(Shape):
    """Each transaction inserts a row into one of N tables, which start with 10 rows each."""

    _stem, _usual_size, _feature = "small_tables", 1500, "the initial copy of very many tables"
    _largest_size = MAX_TABLES

    @property
    def rows_per_transaction(self) -> int:
        return 1

    def _for_each(self, statement: str) -> str:
        return f"SELECT format('{statement}', generate_series(1, {self.size})) \\gexec"

    def schema(self) -> str:
        return self._for_each("CREATE TABLE tenant%s (n int)")

    def load(self, transactions: int) -> str:
        return self._for_each("INSERT INTO tenant%s SELECT generate_series(1, 10)")

    def scripts(self) -> Mapping[str, str]:
        return {"insert": f"\\set n random(1, {self.size})\nINSERT INTO tenant:n VALUES (0);"}

    def pgbench_options(self) -> tuple[str, ...]:
        return ()  # a variable is part of a name here, so nothing can be prepared
