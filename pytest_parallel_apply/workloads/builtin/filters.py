from collections.abc import Mapping

from .bulk import TABLE, BulkInsert
from .shape import Shape


class _Filtered(BulkInsert):
    _usual_size = 1000
    _published = ""
    _survey_size, _work_per_size = 300, 1

    def schema(self) -> str:
        return f"{TABLE}; CREATE PUBLICATION chosen FOR TABLE readings {self._published}"

    def workload_options(self) -> Mapping[str, object]:
        return {**super().workload_options(), "publications": ["chosen"]}


class RowFilter(_Filtered):
    """Each transaction inserts N rows, of which a row filter passes one in ten."""

    _stem, _feature = "row_filter", "row filters"
    _published = "WHERE (id % 10 = 1)"

    @property
    def rows_per_transaction(self) -> int:
        return max(1, self.size // 10)


class ColumnList(_Filtered):
    """Each transaction inserts N rows, of which two of the four columns are published."""

    _stem, _feature = "column_list", "column lists"
    _published = "(id, sensor)"


class Unpublished(Shape):
    """Before each transaction of one row, N others write to a table that is not published."""

    _stem, _usual_size, _feature = "unpublished", 100, "skipping empty transactions"
    _work_per_size = 1

    @property
    def rows_per_transaction(self) -> int:
        return 1

    def schema(self) -> str:
        return """
            CREATE TABLE sent (n int);
            CREATE TABLE kept (n int);
            CREATE PUBLICATION chosen FOR TABLE sent;
            CREATE PROCEDURE fill(count int) LANGUAGE plpgsql AS $$ BEGIN
                FOR i IN 1..count LOOP INSERT INTO kept VALUES (i); COMMIT; END LOOP;
                INSERT INTO sent VALUES (1);
            END $$;
        """

    def scripts(self) -> Mapping[str, str]:
        return {"fill": f"CALL fill({self.size});"}

    def workload_options(self) -> Mapping[str, object]:
        return {**super().workload_options(), "publications": ["chosen"]}
