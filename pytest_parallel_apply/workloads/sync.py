"""The workload of a table sync."""

from dataclasses import dataclass

from ..settings.model import MAX_BUSY, MAX_TABLE_ROWS, MAX_TABLES
from ..settings.parsing import bounded

BUSY_ROWS_PER_SECOND = 50_000


@dataclass(frozen=True)
class SyncLoad:
    """The workload of a table sync: the tables to copy, and how busy the apply worker is kept."""

    busy: int = 1000
    tables: int = 100
    rows: int = 0

    def __post_init__(self) -> None:
        bounded(self.busy, 0, MAX_BUSY, "busy")
        bounded(self.tables, 1, MAX_TABLES, "tables")
        bounded(self.rows, 0, MAX_TABLE_ROWS, "rows")

    @property
    def name(self) -> str:
        tables = f"-t{self.tables}" if self.tables != SyncLoad.tables else ""
        return f"busy{self.busy}{tables}{f'-r{self.rows}' if self.rows else ''}"

    @property
    def description(self) -> str:
        tables = f"tables of {self.rows:,} rows" if self.rows else "empty tables"
        busy = (
            f"inserts {BUSY_ROWS_PER_SECOND:,} rows a second into a different table, in batches of "
            f"{self.busy:,}"
        )
        meanwhile = busy if self.busy else "is idle"
        return f"{self.tables:,} {tables} are synced. Meanwhile the publisher {meanwhile}."
