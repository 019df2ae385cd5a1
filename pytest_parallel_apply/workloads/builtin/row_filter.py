from collections.abc import Mapping

from .bulk import TABLE, readings
from .shape import NEXT, Shape


class RowFilter(Shape):
    """Each transaction inserts N rows, of which a row filter passes one in ten."""

    _stem, _usual_size, _feature = "row_filter", 1000, "row filters"
    _survey_size, _work_per_size = 300, 1

    @property
    def rows_per_transaction(self) -> int:
        return max(1, self.size // 10)

    def schema(self) -> str:
        return f"{TABLE}; CREATE PUBLICATION chosen FOR TABLE readings WHERE (id % 10 = 1)"

    def scripts(self) -> Mapping[str, str]:
        keys = f"\\set low :first * {self.size} + 1\n\\set high :low + :n - 1\n"
        return {"insert": NEXT + self._lighter + keys + readings(":low::bigint", ":high::bigint")}

    def workload_options(self) -> Mapping[str, object]:
        return {**super().workload_options(), "publications": ["chosen"]}
