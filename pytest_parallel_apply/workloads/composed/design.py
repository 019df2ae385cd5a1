"""What features fill in, and the SQL that follows from it.

In a feature's SQL, `{table}` stands for each of the workload's tables. A change also has `{set}`
for the assignments, `{stock}` for the number of starting rows, and the variables `low` and `high`,
between which lie keys that no other change gets.
"""

import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, field

_LEAST_STOCK = 200
_FEW_PARTITIONS = 8  # the usual warm-up meets so many
_ROWS_TO_FILL = 12  # for each hash partition, so that hardly any stays empty


@dataclass
class Table:
    """On one node."""

    columns: dict[str, str] = field(
        default_factory=lambda: {
            "id": "bigint NOT NULL",
            "n": "int NOT NULL DEFAULT 0",
            "note": "text DEFAULT 'a short note'",
        }
    )
    key: str = "PRIMARY KEY (id)"
    partitions: int = 0
    attached: bool = False  # whether its partitions are made apart from it
    dropped: list[str] = field(default_factory=list)  # of the columns
    altered: list[str] = field(default_factory=list)  # SQL for it, and for each partition

    def leaves(self, name: str) -> list[str]:
        return [f"{name}_p{n}" for n in range(self.partitions)]

    def create(self, name: str) -> list[str]:
        divided = " PARTITION BY HASH (id)" if self.partitions else ""
        found = self._made(name, self.columns, divided)
        for n, leaf in enumerate(self.leaves(name)):
            bounds = f"\n    FOR VALUES WITH (MODULUS {self.partitions}, REMAINDER {n})"
            if self.attached:
                found += self._made(leaf, {"n": self.columns["n"], **self.columns})
                found.append(f"ALTER TABLE {name} ATTACH PARTITION {leaf}{bounds}")
            else:
                found.append(f"CREATE TABLE {leaf} PARTITION OF {name}{bounds}")
        return found + _for_each([name, *self.leaves(name)], self.altered)

    def _made(self, name: str, columns: dict[str, str], ending: str = "") -> list[str]:
        parts = ",\n    ".join([*map(" ".join, columns.items()), *filter(None, [self.key])])
        dropping = (f"ALTER TABLE {name} DROP {column}" for column in self.dropped)
        return [f"CREATE TABLE {name} (\n    {parts}\n){ending}", *dropping]


@dataclass
class Design:
    # Tables
    publisher: Table = field(default_factory=Table)
    subscriber: Table = field(default_factory=Table)
    tables: int = 1
    crowd: str = ""  # the schema of the many other tables, if there are any
    types: list[str] = field(default_factory=list)  # SQL that comes before the tables
    on_both: list[str] = field(default_factory=list)  # SQL that comes after the tables
    on_subscriber: list[str] = field(default_factory=list)
    checks: list[str] = field(default_factory=list)  # each gives the `id` of any wrong row

    # Publications
    scope: str = ""  # what they are FOR, if not a list of tables
    publications: int = 1
    column_list: bool = False
    row_filter: str = ""
    via_root: bool = False
    publish_with: list[str] = field(default_factory=list)
    side_tables: list[str] = field(default_factory=list)  # published whole
    side_publications: list[str] = field(default_factory=list)
    subscription: dict[str, object] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=lambda: {"enable_seqscan": "off"})

    # One change
    statements: list[str] = field(default_factory=list)
    assignments: list[str] = field(default_factory=lambda: ["n = t.n + 1"])
    rows: int = 1
    needs_stock: bool = False
    loses_changes: bool = False  # whether some find no row on the subscriber, by design

    # The script, in its order. `:turn` numbers the transactions.
    warm_up: list[str] = field(default_factory=list)  # only in the very first
    between: list[str] = field(default_factory=list)
    before: list[str] = field(default_factory=list)  # the transaction, each time
    work: list[str] = field(default_factory=lambda: ["SELECT change(:turn);"])
    ballast: list[str] = field(default_factory=list)
    last: list[str] = field(default_factory=list)  # in the transaction
    prepared: bool = False
    rehearsed: bool = False  # whether each is first made and rolled back
    after: list[str] = field(default_factory=list)
    repeats: int = 1  # of `before` to `after`; `{repeat}` in these is their number
    closing: list[str] = field(default_factory=list)  # once for each repeat

    # For sizing and housing
    changes: int = 1  # in a transaction
    weight: float = 1  # of a row, in plain rows
    overhead: int = 0  # of a transaction, in plain rows
    disturbs_the_server: bool = False
    company: list[str] = field(default_factory=list)  # what it does to its whole database

    def add_column(self, name: str, definition: str) -> None:
        self.publisher.columns[name] = self.subscriber.columns[name] = definition

    def alter(self, statement: str) -> None:
        for table in (self.publisher, self.subscriber):
            table.altered.append(statement)

    def add_trigger(self, name: str, when: str, body: str, table: str = "{table}") -> None:
        """One that fires in the apply worker, whose search path is empty."""
        self.on_subscriber += [
            f"CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS $$\n"
            f"BEGIN\n    {body}\nEND $$",
            f"CREATE TRIGGER {name} {when} ON {table}\n    FOR EACH ROW EXECUTE FUNCTION {name}()",
            f"ALTER TABLE {table} ENABLE REPLICA TRIGGER {name}",
        ]

    @property
    def names(self) -> list[str]:
        return ["items", *(f"items{n}" for n in range(2, self.tables + 1))]

    @property
    def publication_names(self) -> list[str]:
        return ["chosen", *(f"chosen{n}" for n in range(2, self.publications + 1))]

    @property
    def _many_partitions(self) -> int:
        most = max(self.publisher.partitions, self.subscriber.partitions)
        return most if most > _FEW_PARTITIONS else 0

    @property
    def _stock(self) -> int:
        """One more than a multiple of 4, so that keys which move by it cross the row filter."""
        least = max(_LEAST_STOCK, self.rows, _ROWS_TO_FILL * self._many_partitions)
        return -(-least // 4) * 4 + 1

    def schema(self) -> str:
        body = _sql(_for_each(self.names, self.statements))
        body = body.replace("{set}", ", ".join(self.assignments))
        body = textwrap.indent(body.replace("{stock}", str(self._stock)), "    ")
        change = (
            "CREATE FUNCTION change(turn bigint) RETURNS void LANGUAGE plpgsql AS $$\nDECLARE\n"
            f"    low bigint := turn * {self.rows};\n    high bigint := low + {self.rows - 1};\n"
            f"BEGIN\n{body}END $$"
        )
        tables = [each for name in self.names for each in self.publisher.create(name)]
        more = _for_each(self.names, self.on_both)
        return _sql([*self.types, *tables, change, *more, *self._publish()])

    def _publish(self) -> list[str]:
        listed = (name for name in self._sent() if name != "note")
        what = f" ({', '.join(listed)})" if self.column_list else ""
        what += f" WHERE ({self.row_filter})" if self.row_filter else ""
        by_leaf = self.publisher.partitions and not self.via_root and what
        leaves = (leaf for name in self.names for leaf in self.publisher.leaves(name))
        tables = [f"{name}{what}" for name in (leaves if by_leaf else self.names)]
        scope = self.scope or "TABLE " + ",\n    ".join(tables + self.side_tables)
        options = ["publish_via_partition_root = true"] if self.via_root else []
        options += self.publish_with
        scope += f"\n    WITH ({', '.join(options)})" if options else ""
        return [f"CREATE PUBLICATION {name} FOR {scope}" for name in self.publication_names]

    def _sent(self) -> list[str]:
        """The columns that the subscriber takes as they come."""
        live = (name for name in self.publisher.columns if name not in self.publisher.dropped)
        return [name for name in live if "GENERATED" not in self.subscriber.columns[name]]

    def load(self) -> str:
        fill = f"INSERT INTO {{table}} (id) SELECT generate_series(0, {self._stock - 1})"
        needed = self.needs_stock or self._many_partitions
        return _sql(_for_each(self.names, [fill] if needed else []))

    def for_the_subscriber(self) -> str:
        found = []
        if self.subscriber.create("t") != self.publisher.create("t"):
            kept = ", ".join(self._sent())
            for name in self.names:
                found += [f"CREATE TEMP TABLE copied AS TABLE {name}", f"DROP TABLE {name}"]
                found += self.subscriber.create(name)
                found += [f"INSERT INTO {name} ({kept}) SELECT {kept} FROM copied"]
                found += ["DROP TABLE copied"]
        return _sql(found + _for_each(self.names, self.on_subscriber))

    def check(self) -> str:
        return "\nUNION ALL\n".join(f"({query})" for query in _for_each(self.names, self.checks))

    def script(self) -> str:
        """It sets `:first` as the other built-in workloads do."""
        lines = ["\\set first :pa_first + :client_id", "\\set pa_first :pa_first + :pa_clients"]
        if warm_up := [*self.warm_up, *self._meet_every_partition()]:
            lines += ["\\if :pa_warm_up = 1 AND :first = 0", *warm_up, "\\endif"]
        lines += self.between
        once = [*self.before, *(self._transaction("ROLLBACK") if self.rehearsed else [])]
        once += [*self._transaction("COMMIT"), *self.after]
        for n in range(self.repeats):
            turn = f"\\set turn :first * {self.repeats} + {n}"
            lines += [turn if self.repeats > 1 else "\\set turn :first"]
            lines += [line.replace("{repeat}", str(n)) for line in once]
        lines += [x.replace("{repeat}", str(n)) for n in range(self.repeats) for x in self.closing]
        return "\n".join(lines) + "\n"

    def _meet_every_partition(self) -> list[str]:
        some = " WHERE id IN (SELECT min(id) FROM {table} GROUP BY tableoid)"
        update = f"UPDATE {{table}} SET n = n{some if self.publisher.partitions else ''};"
        return _for_each(self.names, [update] if self._many_partitions else [])

    def _transaction(self, end: str) -> list[str]:
        body = [part for line in self.work for part in (line, *self.ballast)] + self.last
        if self.prepared:
            name = "'change :client_id'"
            return ["BEGIN;", *body, f"PREPARE TRANSACTION {name};", f"{end} PREPARED {name};"]
        return body if len(body) == 1 and end == "COMMIT" else ["BEGIN;", *body, f"{end};"]


def _for_each(tables: list[str], statements: list[str]) -> list[str]:
    """A statement that names no `{table}` comes once."""
    return [
        statement.replace("{table}", table)
        for statement in statements
        for table in (tables if "{table}" in statement else tables[:1])
    ]


def _sql(statements: Iterable[str]) -> str:
    return "".join(each + ("\n" if each.endswith("\\gexec") else ";\n") for each in statements)
