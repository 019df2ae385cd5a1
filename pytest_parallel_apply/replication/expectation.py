"""The rows that a subscriber must end with: the publisher's, and those that it had of its own."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from ..postgres.database import Database
from . import rows
from .rows import Digest, Digests, Relation

_MOST_OWN_ROWS = 100_000  # that are remembered, to keep them out of a list of wrong ones
# A TRUNCATE gives a table, or each partition of it, a new file.
_FILES = """
    SELECT nspname, root.relname, leaf.relname, leaf.relfilenode
    FROM pg_catalog.pg_class leaf
    JOIN pg_catalog.pg_class root ON root.oid = ANY(
        leaf.oid || ARRAY(SELECT relid::oid FROM pg_catalog.pg_partition_ancestors(leaf.oid)))
    JOIN pg_catalog.pg_namespace n ON n.oid = root.relnamespace
    WHERE leaf.relkind = 'r' AND leaf.oid >= 16384
"""
_CHANGING_TRIGGERS = """
    SELECT tgname, tgrelid::regclass::text FROM pg_catalog.pg_trigger
    WHERE tgenabled IN ('R', 'A') AND NOT tgisinternal
"""
_Table = tuple[str, str]
_Files = Mapping[_Table, Mapping[str, int]]


def _files(source: Database) -> _Files:
    found: dict[_Table, dict[str, int]] = {}
    for schema, root, leaf, number in source.execute(_FILES):
        found.setdefault((schema, root), {})[leaf] = number
    return found


@dataclass(frozen=True)
class Start:
    """How the two nodes stood before the first transaction."""

    extra: Mapping[_Table, Digest] = field(default_factory=dict)  # the subscriber's, by table
    own_rows: Mapping[_Table, Counter[str]] = field(default_factory=dict)
    files: _Files = field(default_factory=dict)
    suspicion: str = ""
    statements: str = ""  # the workload's, as far as they are known
    check: str = ""  # a query on the subscriber, which must return no row at the end
    only_check: bool = False  # whether that takes the place of comparing the rows
    may_miss: Sequence[str] = ()  # patterns for the start of tables' names where rows may be lost

    @property
    def tables(self) -> int:
        """With each partition, and without our marker's."""
        return len({(key[0], leaf) for key, leaves in self.files.items() for leaf in leaves}) - 1

    @classmethod
    def of(
        cls,
        source: Database,
        target: Database,
        publications: Sequence[str],
        may_differ: bool,
        statements: str = "",
    ) -> "Start":
        tables = rows.shared(target, rows.published(source, publications)) if may_differ else []
        sent, held = rows.digests(source, tables, filtered=True), rows.digests(target, tables)
        extra, own_rows = {}, {}
        suspicions = [
            f"the subscriber's trigger {name} on {table} may change rows"
            for name, table in target.execute(_CHANGING_TRIGGERS)
        ]
        for table in (table for table in tables if sent[table] != held[table]):
            extra[table.key] = held[table].less(sent[table])
            odd = list(islice(rows.differences(source, target, table), _MOST_OWN_ROWS))
            own_rows[table.key] = Counter(row for node, row in odd if node == "subscriber")
            if any(node == "publisher" for node, _ in odd):
                suspicions.insert(0, f"the subscriber began without some rows of {table}")
        return cls(extra, own_rows, _files(source), next(iter(suspicions), ""), statements)

    def ending(self, source: Database, publications: Sequence[str]) -> "Expectation":
        tables = [table for table in rows.published(source, publications) if table.complete]
        return Expectation(self, rows.digests(source, tables, filtered=True))


@dataclass(frozen=True)
class Expectation:
    start: Start = field(default_factory=Start)
    digests: Digests = field(default_factory=dict)  # of the publisher's rows

    @property
    def suspicion(self) -> str:
        return self.start.suspicion

    def mismatch(self, source: Database, target: Database) -> str | None:
        """The first rows that are wrong, in the first table that has any."""
        start = self.start
        found = rows.digests(target, [] if start.only_check else list(self.digests))
        for table, held in found.items():
            extra = held.less(self.digests[table])
            if extra == start.extra.get(table.key, rows.EMPTY):
                continue
            if extra == rows.EMPTY and self._truncated(_files(source), table):
                continue  # which took the subscriber's own rows too
            return rows.divergence(source, target, table, start.own_rows.get(table.key, Counter()))
        if wrong := start.check and list(islice(target.execute(start.check), rows.SHOWN)):
            return "\n    ".join(["the workload's check returns rows:", *map(str, wrong)])
        return None

    def _truncated(self, files: _Files, table: Relation) -> list[str]:
        now = files.get(table.key, {})
        before = self.start.files.get(table.key, {})
        return [leaf for leaf, number in before.items() if now.get(leaf) != number]

    def unreplicated(self, source: Database) -> str | None:
        """What the workload did that, by design, never reaches a subscriber."""
        files = _files(source)
        for table in self.digests:
            leaves, changed = self.start.files.get(table.key, {}), self._truncated(files, table)
            for leaf in (leaf for leaf in changed if leaf != table.name):
                named = rf"(?i)\bTRUNCATE\b[^;]*\b{re.escape(leaf)}\b"
                if len(changed) < len(leaves) or re.search(named, self.start.statements):
                    return (
                        f"the partition {leaf} was truncated or detached, which is not replicated "
                        f"while {table} is published with publish_via_partition_root: truncate "
                        f"{table} itself, or use DELETE"
                    )
        return None
