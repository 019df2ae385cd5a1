from collections.abc import Mapping

from ..base import Portable
from .shape import A_MOMENT, NEXT, Shape

TABLE = "CREATE TABLE readings (id bigint PRIMARY KEY, sensor int, value float8, taken timestamptz)"


def readings(first: str, last: str) -> str:
    return f"""INSERT INTO readings
        SELECT n, n % 100, n / 7.0, {A_MOMENT} FROM generate_series({first}, {last}) n;"""


class BulkDelete(Shape):
    """Each transaction deletes N adjacent rows by primary key."""

    _stem, _usual_size, _feature = "bulk_delete", 1000, "bulk deletes"
    _survey_size = 300

    def schema(self) -> str:
        return TABLE

    def load(self, transactions: int) -> str:
        return readings("1", str(transactions * self.size))

    def _pa_portable(self) -> Portable:
        return Portable(load=readings("1", f":pa_transactions::bigint * {self.size}"))

    def scripts(self) -> Mapping[str, str]:
        keys = f"\\set low :first * {self.size}\n\\set high :low + :n\n"
        delete = "DELETE FROM readings WHERE id > :low AND id <= :high;"
        return {"delete": NEXT + self._lighter + keys + delete}
