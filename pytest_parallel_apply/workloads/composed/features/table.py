"""What the tables are like, on either node."""

from ..design import Design
from ..feature import Feature, Growth

_TYPES = (
    "int DEFAULT 123456",
    "text DEFAULT 'some words'",
    "numeric DEFAULT 1234.56",
    "timestamptz DEFAULT '2020-02-02 12:00+00'",
)
_DOUBLED = "int GENERATED ALWAYS AS (n * 2) STORED"
_PARTITIONS_AT_A_ROOT = 50


@Feature("The table has {} extra column(s).", 12, 500, Growth(200, 500, "update"))
def wide(design: Design, size: int) -> None:
    for n in range(size):
        design.add_column(f"c{n}", _TYPES[n % len(_TYPES)])
    design.weight += size / 12


@Feature("Each row has a TOAST value of {} kB.", 3, 10_000)
def toast(design: Design, size: int) -> None:
    """Updates leave every second one alone."""
    design.add_column("body", f"text DEFAULT repeat('0123456789abcdef', {64 * size})")
    design.alter("ALTER TABLE {table} ALTER body SET STORAGE EXTERNAL")
    design.assignments.append("body = CASE WHEN t.id % 2 = 0 THEN t.body ELSE t.body || '' END")
    design.weight += size


@Feature("There are columns of an enum, a domain and an array type.")
def user_types(design: Design, _: int) -> None:
    design.types += [
        "CREATE TYPE mood AS ENUM ('calm', 'busy')",
        "CREATE DOMAIN amount AS int CHECK (VALUE >= 0)",
    ]
    design.add_column("mood", "mood DEFAULT 'calm'")
    design.add_column("amount", "amount DEFAULT 1")
    design.add_column("tags", "text[] DEFAULT ARRAY['new', 'small']")


@Feature("The table has a generated column.", group="generated")
def generated(design: Design, _: int) -> None:
    design.add_column("doubled", _DOUBLED)


@Feature("A generated column is published.", group="generated", oldest_version=18)
def generated_sent(design: Design, _: int) -> None:
    design.publisher.columns["doubled"], design.subscriber.columns["doubled"] = _DOUBLED, "int"
    design.publish_with.append("publish_generated_columns = stored")


@Feature("The table has dropped columns.")
def dropped_columns(design: Design, _: int) -> None:
    for table in (design.publisher, design.subscriber):
        table.columns = {"gone1": "int", **table.columns, "gone2": "text"}
        table.dropped = ["gone1", "gone2"]


@Feature("The subscriber has the columns in a different order.")
def reordered(design: Design, _: int) -> None:
    columns = design.subscriber.columns
    design.subscriber.columns = {"note": columns["note"], "n": columns["n"], **columns}


@Feature("The subscriber has extra columns.")
def extra_columns(design: Design, _: int) -> None:
    design.subscriber.columns |= {"region": "text DEFAULT 'west'", "seen": "date DEFAULT now()"}
    design.checks.append("SELECT id FROM public.{table} WHERE region IS DISTINCT FROM 'west'")


@Feature(
    "The table has {} partition(s).", 3, 2000, Growth(100, 2000, "update+rows"), group="partitions"
)
def partitioned(design: Design, size: int) -> None:
    design.publisher.partitions = design.subscriber.partitions = size


@Feature(
    "The table has {} partition(s), but only on the publisher.",
    3,
    2000,
    group="partitions",
    needs=("via_root",),
    why="the subscriber has only the root",
)
def publisher_partitioned(design: Design, size: int) -> None:
    design.publisher.partitions = size


@Feature("The table has {} partition(s), but only on the subscriber.", 3, 2000, group="partitions")
def subscriber_partitioned(design: Design, size: int) -> None:
    design.subscriber.partitions = size


@Feature(
    "The partitions order their columns differently from the root.",
    needs=("partitioned", "publisher_partitioned", "subscriber_partitioned"),
    why="it is about their partitions",
)
def attached(design: Design, _: int) -> None:
    design.publisher.attached = design.subscriber.attached = True


@Feature("Every change is made in {} identical table(s).", 2, 2000, Growth(100, 2000))
def tables(design: Design, size: int) -> None:
    design.tables = size


@Feature(
    "{} other tables and partitions were replicated before the test began.",
    2000,
    10_000,
    Growth(2000, 4000),
    paired=False,
)
def crowded(design: Design, size: int) -> None:
    """Workloads in one database share the crowd, so the first of them makes it, and warms it."""
    crowd, each = f"crowd{size}", _PARTITIONS_AT_A_ROOT
    roots = size // 2 // each
    plain = size - roots * each

    def make(statement: str, count: int) -> str:
        return (
            f"SELECT format('{statement}', n, n / {each}, n % {each})\n"
            f"    FROM generate_series(0, {count - 1}) n WHERE to_regproc('{crowd}.warm') IS NULL"
            " \\gexec"
        )

    design.on_both += [
        f"CREATE SCHEMA IF NOT EXISTS {crowd}",
        make(f"CREATE TABLE {crowd}.t%s (n int)", plain),
        make(f"CREATE TABLE {crowd}.root%s (n int) PARTITION BY LIST (n)", roots),
        make(
            f"CREATE TABLE {crowd}.p%s PARTITION OF {crowd}.root%s FOR VALUES IN (%s)", roots * each
        ),
        make(f"ALTER TABLE {crowd}.root%s REPLICA IDENTITY FULL", roots),
        make(f"ALTER TABLE {crowd}.p%s REPLICA IDENTITY FULL", roots * each),
        make(
            f"CREATE PUBLICATION {crowd} FOR TABLES IN SCHEMA {crowd} "
            "WITH (publish_via_partition_root)",
            1,
        ),
        f"CREATE OR REPLACE PROCEDURE {crowd}.warm() LANGUAGE plpgsql AS $$\nBEGIN\n"
        f"    IF EXISTS (TABLE {crowd}.t0) THEN RETURN; END IF;\n"
        f"    FOR i IN 0..{plain - 1} LOOP\n"
        f"        EXECUTE format('INSERT INTO {crowd}.t%s VALUES (0)', i);\n"
        "        IF i % 500 = 499 THEN COMMIT; END IF;\n"
        f"    END LOOP;\n    FOR i IN 0..{roots - 1} LOOP\n"
        f"        EXECUTE format('INSERT INTO {crowd}.root%s '\n"
        f"            'SELECT generate_series(0, {each - 1})', i);\n"
        # The subscriber remembers a partition only once it has updated a row there.
        f"        EXECUTE format('UPDATE {crowd}.root%s SET n = n', i);\n"
        "        COMMIT;\n    END LOOP;\nEND $$",
    ]
    design.crowd = crowd
    design.side_publications.append(crowd)
    design.warm_up.append(f"CALL {crowd}.warm();")
    design.company.append(crowd)
