"""The rows of the published tables: copying them, and comparing two nodes by content."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from psycopg import sql

from ..postgres.database import Database, compose

HARNESS_SCHEMA = "pa_harness"
_SHOWN_ROWS = 5


@dataclass(frozen=True)
class Relation:
    schema: str
    name: str
    columns: tuple[str, ...]  # the publisher's; the subscriber may have more

    def query(self, template: str, **more: object) -> sql.Composed:
        columns = sql.SQL(", ").join(map(sql.Identifier, self.columns))
        return compose(template, table=(self.schema, self.name), columns=columns, **more)

    def __str__(self) -> str:
        return self.name if self.schema == "public" else f"{self.schema}.{self.name}"


Digests = Mapping[Relation, tuple[int, int]]


def tables(source: Database) -> list[Relation]:
    """The tables that a publication of all tables covers."""
    rows = source.execute(
        """SELECT nspname, relname, array_agg(attname::text ORDER BY attnum)
           FROM pg_catalog.pg_class c
           JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
           JOIN pg_catalog.pg_attribute ON attrelid = c.oid
           WHERE relkind = 'r' AND relpersistence = 'p' AND c.oid >= 16384 AND nspname <> %s
             AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
           GROUP BY 1, 2 ORDER BY 1, 2""",
        [HARNESS_SCHEMA],
    )
    return [Relation(schema, name, tuple(columns)) for schema, name, columns in rows]


def copy_rows(source: Database, target: Database, spool: Path) -> None:
    """Give `target` the rows of `source`, frozen, so that no drain pays for hint bits."""
    every = tables(source)
    if not every:
        return
    file = sql.Literal(str(spool))
    names = sql.SQL(", ").join(table.query("ONLY {table}") for table in every)
    target.execute("BEGIN; SET LOCAL session_replication_role = replica")
    target.execute(compose("TRUNCATE {names} CASCADE", names=names))
    for table in every:
        source.execute(table.query("COPY {table} ({columns}) TO {file}", file=file))
        target.execute(table.query("COPY {table} ({columns}) FROM {file} (FREEZE)", file=file))
    target.execute("COMMIT")
    spool.unlink()


def digests(session: Database, of: list[Relation]) -> Digests:
    """A count and a sum of 64-bit row hashes. Unlike sums of values, errors do not cancel."""
    digest = "SELECT count(*), sum(hashtextextended(ROW({columns})::text, 0)) FROM ONLY {table}"
    return {table: tuple(session.execute(table.query(digest))[0]) for table in of}


def divergence(source: Database, target: Database, of: list[Relation]) -> str | None:
    """The first rows that differ in the first table that does, found row by row.

    `target` must be in the transaction whose snapshot is to be checked.
    """
    with source.connection.transaction():
        for table in of:
            walk = _differences(source, target, table)
            found = list(islice(walk, _SHOWN_ROWS))
            del walk  # closes its cursors
            if found:
                head = f"table {table} ({', '.join(table.columns)}) differs from the publisher's:"
                return "\n    ".join([head, *found])
    return None


def _differences(source: Database, target: Database, table: Relation) -> Iterator[str]:
    ordered = table.query('SELECT ROW({columns})::text COLLATE "C" FROM ONLY {table} ORDER BY 1')
    sent, applied = ((row for (row,) in node.stream(ordered)) for node in (source, target))
    left, right = next(sent, None), next(applied, None)
    while left is not None or right is not None:
        if left == right:
            left, right = next(sent, None), next(applied, None)
        elif right is None or (left is not None and left < right):
            yield f"only on the publisher:  {left!s:.200}"
            left = next(sent, None)
        else:
            yield f"only on the subscriber: {right:.200}"
            right = next(applied, None)
