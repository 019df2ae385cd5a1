"""The rows of the published tables: copying them, and comparing two nodes by content."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from psycopg import sql

from ..postgres.database import Database, compose
from .markers import OWN_NAME

SHOWN = 5  # wrong rows in a message
_ROW_AS_TEXT = 'ROW({columns})::text COLLATE "C"'
# The text of a row is made byte by byte, so a long value is hashed before it goes into that.
_HASHED = 'CASE num_nulls({c}) WHEN 0 THEN hashtextextended(concat({c}) COLLATE "C", 0) END'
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
            AND (pubtruncate OR coalesce(pg_relation_filenode(rel), rel) = rel),
        ARRAY(SELECT attname::text FROM pg_catalog.pg_attribute
              WHERE attrelid = rel AND attstorage = 'e')
    FROM pg_catalog.pg_publication_tables JOIN pg_catalog.pg_publication USING (pubname),
        CAST(format('%%I.%%I', schemaname, tablename)::regclass AS oid) rel
    WHERE pubname = ANY(%s) AND schemaname <> %s ORDER BY 1, 2
"""
_ANCESTORS = """
    SELECT nspname, relname
    FROM pg_catalog.pg_partition_ancestors(format('%%I.%%I', %s::text, %s::text)::regclass)
    JOIN pg_catalog.pg_class c ON c.oid = relid
    JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
"""
_COLUMNS = """
    SELECT nspname, relname, array_agg(attname::text)
    FROM pg_catalog.pg_class c
    JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
    JOIN pg_catalog.pg_attribute ON attrelid = c.oid
    WHERE relkind IN ('r', 'p') AND c.oid >= 16384 GROUP BY 1, 2
"""
_PARTITIONED = """
    SELECT nspname, relname FROM pg_catalog.pg_class c
    JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace WHERE relkind = 'p'
"""
_WITHOUT_PAGES = """
    SELECT nspname, relname FROM pg_catalog.pg_class c
    JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
    JOIN unnest(%s::name[], %s::name[]) AS wanted (nspname, relname) USING (nspname, relname)
    WHERE CASE WHEN relkind = 'r' AND relam = 2 THEN pg_catalog.pg_relation_size(c.oid) = 0 END
"""  # 2 is the heap
_MANY = 20  # tables


@dataclass(frozen=True)
class Relation:
    schema: str
    name: str
    columns: tuple[str, ...]  # those that are published; the subscriber may have more
    row_filter: str = "true"
    complete: bool = True  # whether every kind of change is published
    external: frozenset[str] = frozenset()  # the columns that are meant for long values

    @property
    def key(self) -> tuple[str, str]:
        return self.schema, self.name

    def query(self, template: str, **more: object) -> sql.Composed:
        columns = sql.SQL(", ").join(map(sql.Identifier, self.columns))
        if "{values}" in template:
            more["values"] = sql.SQL(", ").join(
                compose(_HASHED if name in self.external else "{c}", c=name)
                for name in self.columns
            )
        return compose(template, table=(self.schema, self.name), columns=columns, **more)

    def __str__(self) -> str:
        return self.name if self.schema == "public" else f"{self.schema}.{self.name}"


class Digest(NamedTuple):
    """A count, and a sum of 64-bit hashes of the rows' text, in which errors do not cancel.

    The server's own hash of a record would be quicker, but its sum is blind to values that change
    places between rows.
    """

    rows: int
    hashes: int

    def less(self, other: "Digest") -> "Digest":
        return Digest(self.rows - other.rows, self.hashes - other.hashes)


EMPTY = Digest(0, 0)
Digests = Mapping[Relation, Digest]
_DIGEST = 'count(*), coalesce(sum(hashtextextended(ROW({values})::text COLLATE "C", 0)), 0)'


def published(source: Database, publications: Sequence[str]) -> list[Relation]:
    found: dict[tuple[str, str], Relation] = {}
    every = source.execute(_PUBLISHED, [list(publications), OWN_NAME])
    for schema, name, columns, row_filter, complete, external in every:
        table = Relation(schema, name, tuple(columns), row_filter, complete, frozenset(external))
        if other := found.get((schema, name)):
            either = f"{other.row_filter} OR {table.row_filter}"
            table = replace(table, row_filter=either, complete=other.complete and table.complete)
        found[schema, name] = table
    return list(found.values())


def shared(target: Database, tables: Sequence[Relation]) -> list[Relation]:
    """Those that the subscriber has, with all their columns. Apply will complain of the others."""
    columns = {(schema, name): set(found) for schema, name, found in target.execute(_COLUMNS)}
    return [t for t in tables if t.key in columns and columns[t.key].issuperset(t.columns)]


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


def every_table(source: Database) -> list[Relation]:
    return [Relation(s, n, tuple(columns)) for s, n, columns in source.execute(_ALL_TABLES)]


def _perhaps_with_rows(session: Database, tables: Sequence[Relation]) -> list[Relation]:
    """One query finds the tables that never had a row, where there are too many to ask each."""
    if len(tables) < _MANY:
        return list(tables)
    names = [[table.schema for table in tables], [table.name for table in tables]]
    unused = set(session.execute(_WITHOUT_PAGES, names))
    return [table for table in tables if table.key not in unused]


def copy_rows(source: Database, target: Database, spool: Path, sent: list[Relation]) -> None:
    """Give `target` the rows of `source`, frozen, so that no drain pays for hint bits."""
    every = every_table(source)
    file = sql.Literal(str(spool))
    has_rows = "SELECT EXISTS (TABLE ONLY {table})"
    filled = [t for t in _perhaps_with_rows(source, every) if source.value(t.query(has_rows))]
    if not filled:
        return
    emptied = dict.fromkeys([*filled, *_perhaps_with_rows(target, every)])
    names = sql.SQL(", ").join(table.query("ONLY {table}") for table in emptied)
    with as_if_replicated(target):
        target.execute("BEGIN; SET LOCAL session_replication_role = replica")
        target.execute(compose("TRUNCATE {names} CASCADE", names=names))
        for table in filled:
            out = "COPY (SELECT {columns} FROM ONLY {table} WHERE {filter}) TO {file}"
            row_filter = sql.SQL(_row_filter(source, table, sent))
            source.execute(table.query(out, filter=row_filter, file=file))
            target.execute(table.query("COPY {table} ({columns}) FROM {file} (FREEZE)", file=file))
        target.execute("COMMIT")
    spool.unlink()


def empty(target: Database, tables: Sequence[Relation]) -> None:
    """A schema that comes with its rows has put them on both nodes."""
    for table in tables:
        if target.value(table.query("SELECT EXISTS (TABLE {table})")):
            truncate = table.query("TRUNCATE {table} CASCADE")
            target.execute(sql.SQL("SET LOCAL session_replication_role = replica; ") + truncate)


def _row_filter(source: Database, table: Relation, sent: list[Relation]) -> str:
    """Its own, or that of the partitioned table through which it is published."""
    filters = {each.key: each.row_filter for each in sent if each.row_filter != "true"}
    keys = [table.key, *(source.execute(_ANCESTORS, table.key) if filters else [])]
    return next((filters[key] for key in keys if key in filters), "true")


def _selections(
    session: Database, of: Sequence[Relation], what: str, filtered: bool
) -> list[sql.Composed]:
    """A table may be partitioned on one node only. Children by inheritance stand for themselves."""
    partitioned = set(session.execute(_PARTITIONED)) if of else set()
    return [
        table.query(
            f"SELECT {what} FROM {{only}} {{table}} WHERE {{filter}}",
            only=sql.SQL("" if table.key in partitioned else "ONLY"),
            filter=sql.SQL(table.row_filter if filtered else "true"),
        )
        for table in of
    ]


def digests(session: Database, of: Sequence[Relation], filtered: bool = False) -> Digests:
    tables = _perhaps_with_rows(session, of)
    found = (session.execute(query)[0] for query in _selections(session, tables, _DIGEST, filtered))
    own = {table: Digest(*map(int, row)) for table, row in zip(tables, found, strict=True)}
    return dict.fromkeys(of, EMPTY) | own


def first_that_differs(
    source: Database, target: Database, publications: Sequence[str]
) -> Relation | None:
    """A table whose published rows are not just those that the subscriber has."""
    tables = published(source, publications)
    sent, held = digests(source, tables, filtered=True), digests(target, tables)
    return next((table for table in tables if sent[table] != held[table]), None)


def divergence(source: Database, target: Database, table: Relation, own: Counter[str]) -> str:
    """The first rows that differ. `own` are those that the subscriber should have besides."""
    missing = Counter(own)

    def wrong() -> Iterator[str]:
        for node, row in differences(source, target, table):
            if node == "subscriber" and missing[row]:
                missing[row] -= 1
            else:
                yield f"{f'only on the {node}:':24}{row:.200}"
        yield from (f"gone from the subscriber: {row:.200}" for row in missing.elements())

    head = f"table {table} ({', '.join(table.columns)}) differs from the publisher's:"
    return "\n    ".join([head, *islice(wrong(), SHOWN)])


def differences(source: Database, target: Database, table: Relation) -> Iterator[tuple[str, str]]:
    """Each row that only one node has, with that node."""

    def rows(node: Database) -> Iterator[str]:
        (query,) = _selections(node, [table], _ROW_AS_TEXT, node is source)
        return (row for (row,) in node.stream(query + sql.SQL(" ORDER BY 1")))

    sent, applied = rows(source), rows(target)
    left, right = next(sent, None), next(applied, None)
    while left is not None or right is not None:
        if left == right:
            left, right = next(sent, None), next(applied, None)
        elif left is not None and (right is None or left < right):
            yield "publisher", left
            left = next(sent, None)
        elif right is not None:
            yield "subscriber", right
            right = next(applied, None)
