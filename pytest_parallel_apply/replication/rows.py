"""The rows of the published tables: copying them, and comparing two nodes by content."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from psycopg import sql

from ..postgres.database import Database, compose
from .markers import OWN_NAME

_SHOWN_ROWS = 5
_ROW_AS_TEXT = 'ROW({columns})::text COLLATE "C"'
_ALL_TABLES = """
    SELECT nspname, relname, array_agg(attname::text ORDER BY attnum)
    FROM pg_catalog.pg_class c
    JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
    JOIN pg_catalog.pg_attribute ON attrelid = c.oid
    WHERE relkind = 'r' AND relpersistence = 'p' AND c.oid >= 16384
      AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
    GROUP BY 1, 2 ORDER BY 1, 2
"""
# Before 18 the view may list generated columns, which are never sent. A table that still has
# its first file was never truncated.
_PUBLISHED = """
    SELECT schemaname, tablename,
        ARRAY(SELECT attname::text FROM pg_catalog.pg_attribute
              WHERE attrelid = rel
                AND attname = ANY(attnames) AND attnum > 0 AND NOT attisdropped
                AND (attgenerated = '' OR current_setting('server_version_num')::int >= 180000)
              ORDER BY attnum),
        coalesce(rowfilter, 'true'), pubinsert AND pubupdate AND pubdelete
            AND (pubtruncate OR coalesce(pg_relation_filenode(rel), rel) = rel)
    FROM pg_catalog.pg_publication_tables JOIN pg_catalog.pg_publication USING (pubname),
        CAST(format('%%I.%%I', schemaname, tablename)::regclass AS oid) rel
    WHERE pubname = ANY(%s) AND schemaname <> %s ORDER BY 1, 2
"""
_PARTITIONED = """
    SELECT nspname, relname FROM pg_catalog.pg_class c
    JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace WHERE relkind = 'p'
"""


@dataclass(frozen=True)
class Relation:
    schema: str
    name: str
    columns: tuple[str, ...]  # those that are published; the subscriber may have more
    row_filter: str = "true"
    complete: bool = True  # whether every kind of change is published
    hashable: bool = False  # whether both nodes have the same types, each with a hash function

    def query(self, template: str, **more: object) -> sql.Composed:
        columns = sql.SQL(", ").join(map(sql.Identifier, self.columns))
        return compose(template, table=(self.schema, self.name), columns=columns, **more)

    def __str__(self) -> str:
        return self.name if self.schema == "public" else f"{self.schema}.{self.name}"


Digests = Mapping[Relation, tuple[int, int]]


def published(source: Database, publications: Sequence[str]) -> list[Relation]:
    found: dict[tuple[str, str], Relation] = {}
    for schema, name, columns, *rest in source.execute(_PUBLISHED, [list(publications), OWN_NAME]):
        table = Relation(schema, name, tuple(columns), *rest)
        if other := found.get((schema, name)):
            either = f"{other.row_filter} OR {table.row_filter}"
            table = replace(table, row_filter=either, complete=other.complete and table.complete)
        found[schema, name] = table
    return list(found.values())


@contextmanager
def as_if_replicated(target: Database) -> Iterator[None]:
    """What is written inside has the origin that the next subscription will get: the lowest free.

    With commit timestamps, a change to a row of any other origin is a conflict.
    """
    target.execute("SELECT pg_replication_origin_create(%s)", [OWN_NAME])
    target.execute("SELECT pg_replication_origin_session_setup(%s)", [OWN_NAME])
    try:
        yield
    finally:
        if not target.connection.closed:
            target.connection.rollback()
            target.execute("SELECT pg_replication_origin_session_reset()")
            target.execute("SELECT pg_replication_origin_drop(%s)", [OWN_NAME])


def copy_rows(source: Database, target: Database, spool: Path, sent: list[Relation]) -> None:
    """Give `target` the rows of `source`, frozen, so that no drain pays for hint bits."""
    every = [Relation(s, n, tuple(columns)) for s, n, columns in source.execute(_ALL_TABLES)]
    file = sql.Literal(str(spool))
    filled = [t for t in every if source.value(t.query("SELECT EXISTS (TABLE ONLY {table})"))]
    if not filled:
        return
    names = sql.SQL(", ").join(table.query("ONLY {table}") for table in every)
    with as_if_replicated(target):
        target.execute("BEGIN; SET LOCAL session_replication_role = replica")
        target.execute(compose("TRUNCATE {names} CASCADE", names=names))
        for table in filled:
            source.execute(table.query("COPY {table} ({columns}) TO {file}", file=file))
            target.execute(table.query("COPY {table} ({columns}) FROM {file} (FREEZE)", file=file))
        for table in sent:
            if table.row_filter != "true":
                leave_out = "DELETE FROM {table} WHERE ({filter}) IS NOT TRUE"
                target.execute(table.query(leave_out, filter=sql.SQL(table.row_filter)))
        target.execute("COMMIT")
    spool.unlink()


def _selections(
    session: Database, of: Sequence[Relation], what: Callable[[Relation], str], filtered: bool
) -> list[sql.Composed]:
    """A table may be partitioned on one node only. Children by inheritance stand for themselves."""
    partitioned = set(session.execute(_PARTITIONED))
    return [
        table.query(
            f"SELECT {what(table)} FROM {{only}} {{table}} WHERE {{filter}}",
            only=sql.SQL("" if (table.schema, table.name) in partitioned else "ONLY"),
            filter=sql.SQL(table.row_filter if filtered else "true"),
        )
        for table in of
    ]


def digests(session: Database, of: Sequence[Relation], filtered: bool = False) -> Digests:
    """A count and a sum of 64-bit row hashes. Unlike sums of values, errors do not cancel."""

    def what(table: Relation) -> str:
        if table.hashable:  # three times as quick
            return "count(*), sum(hash_record_extended(ROW({columns}), 0))"
        return "count(*), sum(hashtextextended(ROW({columns})::text, 0))"

    queries = _selections(session, of, what, filtered)
    return {t: tuple(session.execute(query)[0]) for t, query in zip(of, queries, strict=True)}


def expected(source: Database, publications: Sequence[str], hashable: bool = False) -> Digests:
    """What the subscriber must end with."""
    tables = [replace(t, hashable=hashable) for t in published(source, publications) if t.complete]
    return digests(source, tables, filtered=True)


def wrong_rows(source: Database, target: Database, wanted: Digests) -> str | None:
    found = digests(target, list(wanted))
    wrong = [table for table in wanted if found[table] != wanted[table]]
    return (divergence(source, target, wrong) or f"table {wrong[0]} differs") if wrong else None


def divergence(source: Database, target: Database, of: list[Relation]) -> str | None:
    """The first rows that differ in the first table that does, found row by row."""
    with source.connection.transaction(), target.connection.transaction():
        for table in of:
            walk = _differences(source, target, table)
            found = list(islice(walk, _SHOWN_ROWS))
            del walk  # closes its cursors
            if found:
                head = f"table {table} ({', '.join(table.columns)}) differs from the publisher's:"
                return "\n    ".join([head, *found])
    return None


def _differences(source: Database, target: Database, table: Relation) -> Iterator[str]:
    def rows(node: Database) -> Iterator[str]:
        (query,) = _selections(node, [table], lambda _: _ROW_AS_TEXT, node is source)
        return (row for (row,) in node.stream(query + sql.SQL(" ORDER BY 1")))

    sent, applied = rows(source), rows(target)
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
