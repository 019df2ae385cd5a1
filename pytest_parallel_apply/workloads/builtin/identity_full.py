from collections.abc import Mapping

from .shape import Shape


class _IdentityFull(Shape):
    _index = ""

    @property
    def rows_per_transaction(self) -> int:
        return 10

    def schema(self) -> str:
        return """CREATE TABLE stock (id int, shelf int4range, amount int);
            CREATE INDEX by_id ON stock (id);
            ALTER TABLE stock REPLICA IDENTITY FULL;"""

    def load(self, transactions: int) -> str:
        return f"""INSERT INTO stock
            SELECT n, int4range(n, n + 1), 0 FROM generate_series(1, {self.size + 9}) n"""

    def subscriber(self) -> str:
        return f"DROP INDEX by_id; {self._index}"

    def scripts(self) -> Mapping[str, str]:
        update = "UPDATE stock SET amount = amount + 1 WHERE id BETWEEN :id AND :id + 9;"
        return {"update": f"\\set id random(1, {self.size})\n{update}"}

    def publisher_settings(self) -> Mapping[str, str]:
        return {"enable_seqscan": "off"}


class IdentityFullBtree(_IdentityFull):
    """Updates in a table of N rows with REPLICA IDENTITY FULL, and a B-tree index."""

    _stem, _usual_size, _feature = "identity_full_btree", 5000, "finding rows by a B-tree index"
    _index = "CREATE INDEX ON stock (id)"


class IdentityFullHash(_IdentityFull):
    """Updates in a table of N rows with REPLICA IDENTITY FULL, and a hash index."""

    _stem, _usual_size, _feature = "identity_full_hash", 5000, "finding rows by a hash index"
    _index = "CREATE INDEX ON stock USING hash (id)"


class IdentityFullGist(_IdentityFull):
    """Updates in a table of N rows with REPLICA IDENTITY FULL, and a GiST index."""

    _stem, _usual_size, _feature = "identity_full_gist", 5000, "finding rows by a GiST index"
    _work_per_size = 0.03
    _index = "CREATE INDEX ON stock USING gist (shelf)"

    def schema(self) -> str:
        """GiST tosses a coin when it inserts, so the pages keep room for HOT updates."""
        return f"{super().schema()} ALTER TABLE stock SET (fillfactor = 80);"


class IdentityFullScan(_IdentityFull):
    """Updates in a table of N rows with REPLICA IDENTITY FULL, and no index."""

    _stem, _usual_size, _feature = "identity_full_scan", 1000, "finding rows by scanning"
    _work_per_size = 0.2
