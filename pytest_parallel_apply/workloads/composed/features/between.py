"""What happens between the transactions."""

from ..design import Design
from ..feature import Feature, Growth

_ALTER = "ALTER TABLE public.items ALTER n SET STATISTICS 100"  # it changes nothing but the caches


@Feature("Between transactions, the table is altered on the publisher.")
def altered_table(design: Design, _: int) -> None:
    design.between.append(f"{_ALTER};")
    design.overhead += 10


@Feature("Between transactions, ALTER PUBLICATION is run.")
def altered_publication(design: Design, _: int) -> None:
    actions = "insert, update, delete, truncate"
    design.between.append(f"ALTER PUBLICATION chosen SET (publish = '{actions}');")
    design.overhead += 20


@Feature("Between transactions, the table is altered on the subscriber.")
def altered_subscriber(design: Design, _: int) -> None:
    design.on_both.append("CREATE TABLE nudges (n int)")
    design.side_tables.append("nudges")
    design.add_trigger("nudge", "BEFORE INSERT", f"{_ALTER}; RETURN NEW;", table="nudges")
    design.between.append("INSERT INTO nudges VALUES (1);")
    design.overhead += 20


@Feature(
    "Between transactions, the subscriber invalidates 50 of those partitions.",
    needs=("crowded",),
    why="it is about the crowd's partitions",
    paired=False,
)
def altered_partitions(design: Design, _: int) -> None:
    """A change to a publication of its own invalidates them, and does little else."""
    alter = "ALTER PUBLICATION chosen_onward SET (publish = 'insert')"
    design.on_subscriber.append(f"CREATE PUBLICATION chosen_onward FOR TABLE {design.crowd}.root0")
    design.on_both.append("CREATE TABLE prods (n int)")
    design.side_tables.append("prods")
    design.add_trigger("prod", "BEFORE INSERT", f"{alter}; RETURN NEW;", table="prods")
    design.between.append("INSERT INTO prods VALUES (1);")
    design.overhead += 100


@Feature("A sequence is published too.", oldest_version=19, catalog_columns=("puballsequences",))
def sequences(design: Design, _: int) -> None:
    design.on_both += ["CREATE SEQUENCE tickets", "CREATE PUBLICATION chosen_all FOR ALL SEQUENCES"]
    design.side_publications.append("chosen_all")
    design.between.append("SELECT setval('tickets', :first + 1);")


@Feature(
    "Between transactions, the publisher creates and drops {} unrelated table(s).",
    1,
    1000,
    Growth(40, 400, "insert+streamed"),
)
def ddl(design: Design, size: int) -> None:
    design.on_both.append(
        "CREATE FUNCTION change_the_catalog() RETURNS void LANGUAGE plpgsql AS $$\nBEGIN\n"
        f"    FOR i IN 1..{size} LOOP\n"
        "        CREATE UNLOGGED TABLE passing (id int PRIMARY KEY); DROP TABLE passing;\n"
        "    END LOOP;\nEND $$"
    )
    design.between.append("SELECT change_the_catalog();")
    design.overhead += 20 * size
