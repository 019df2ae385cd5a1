from __future__ import annotations

from typing import TYPE_CHECKING

from ..base import Portable
from .shape import SPILL, Shape

if TYPE_CHECKING:
    from ...postgres.database import Database


class DdlLongTxn(Shape):
    """Each transaction of two rows stays open while N others change the catalog."""

    _stem, _usual_size = "ddl_long_txn", 5000
    _feature = "snapshots kept for a long transaction"
    _options = SPILL
    _survey_size, _work_per_size = 300, 4

    @property
    def rows_per_transaction(self) -> int:
        return 2

    def schema(self) -> str:
        return """
            CREATE TABLE notes (n int);
            CREATE SCHEMA bystander;
            CREATE PROCEDURE churn(count int) LANGUAGE plpgsql AS $$ BEGIN
                FOR i IN 1..count LOOP
                    EXECUTE format('CREATE DOMAIN bystander.%I AS int', 'd' || txid_current());
                    COMMIT;
                END LOOP;
            END $$;
        """

    def _pa_portable(self) -> Portable:
        """One session can keep a transaction open only by preparing it."""
        long = "BEGIN;\nINSERT INTO notes VALUES (1), (2);\nPREPARE TRANSACTION 'long';"
        return Portable(script=f"{long}\nCALL churn({self.size});\nCOMMIT PREPARED 'long';")

    def commit(self, publisher: Database, transactions: int) -> None:
        self._stay_open(publisher, transactions, self.size)

    def _pa_warm_up(self, publisher: Database, transactions: int) -> None:
        self._stay_open(publisher, transactions, 1)

    def _stay_open(self, publisher: Database, transactions: int, changes: int) -> None:
        with publisher.connect() as long:
            for _ in range(transactions):
                long.execute("BEGIN; INSERT INTO notes VALUES (1)")
                publisher.execute("CALL churn(%s)", [changes])
                long.execute("INSERT INTO notes VALUES (2); COMMIT")
