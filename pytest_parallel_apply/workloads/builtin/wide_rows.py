from collections.abc import Mapping

from .shape import A_MOMENT, Shape

_COLUMNS = (
    "int DEFAULT 123456",
    "text DEFAULT 'some words'",
    "numeric DEFAULT 1234.56",
    f"timestamptz DEFAULT {A_MOMENT}",
)


class WideRows(Shape):
    """Each transaction inserts 10 rows of N columns of mixed types, and updates them."""

    _stem, _usual_size, _feature = "wide_rows", 100, "the cost of each column"
    _largest_size = 500
    _work_per_size = 2

    @property
    def rows_per_transaction(self) -> int:
        return 20

    def schema(self) -> str:
        columns = ", ".join(f"c{n} {_COLUMNS[n % len(_COLUMNS)]}" for n in range(self.size))
        return f"CREATE TABLE wide (id bigserial PRIMARY KEY, {columns})"

    def scripts(self) -> Mapping[str, str]:
        return {
            "write": """BEGIN;
                INSERT INTO wide (c0) SELECT generate_series(1, 10);
                UPDATE wide SET c0 = 0 WHERE id > (SELECT max(id) - 10 FROM wide);
                COMMIT;"""
        }

    def publisher_settings(self) -> Mapping[str, str]:
        return {"enable_seqscan": "off"}
