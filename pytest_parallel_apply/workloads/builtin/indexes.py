from collections.abc import Mapping

from .shape import Shape


class Indexes(Shape):
    """Each transaction inserts 25 rows and updates 25, under N more indexes on the subscriber."""

    _stem, _usual_size, _feature = "indexes", 8, "secondary indexes, plain and unique"
    _largest_size, _work_per_size = 100, 20

    @property
    def rows_per_transaction(self) -> int:
        return 50

    def schema(self) -> str:
        columns = ", ".join(f"c{n} int DEFAULT random() * 1e6" for n in range(self.size))
        return f"CREATE TABLE items (id bigserial PRIMARY KEY, {columns})"

    def load(self, transactions: int) -> str:
        return "SELECT setseed(0); INSERT INTO items (c0) SELECT generate_series(1, 1000)"

    def subscriber(self) -> str:
        kinds = ("INDEX ON items (c{})", "UNIQUE INDEX ON items (c{}, id)")
        return "".join(f"CREATE {kinds[n % 2].format(n)};" for n in range(self.size))

    def scripts(self) -> Mapping[str, str]:
        return {
            "write": """\\set low random(0, 975)
                BEGIN;
                SELECT setseed(:low / 1000.0);
                INSERT INTO items (c0) SELECT generate_series(1, 25);
                UPDATE items SET c0 = c0 + 1 WHERE id > :low AND id <= :low + 25;
                COMMIT;"""
        }

    def publisher_settings(self) -> Mapping[str, str]:
        return {"enable_seqscan": "off"}
