"""What is published. Without any of these, one publication lists the tables."""

from ..design import Design
from ..feature import Feature, Growth

_BY_TABLE = dict.fromkeys(
    ("by_schema", "all_tables"), "only a table that a publication lists can have one"
)


@Feature("The publication lists its tables.", group="scope", paired=False)
def by_table(design: Design, _: int) -> None:
    design.scope = ""


@Feature("The whole schema is published.", group="scope")
def by_schema(design: Design, _: int) -> None:
    design.scope = "TABLES IN SCHEMA CURRENT_SCHEMA"


@Feature("The publication is FOR ALL TABLES.", group="scope")
def all_tables(design: Design, _: int) -> None:
    design.scope = "ALL TABLES"


@Feature(
    "Changes are published through the root table.",
    needs=("partitioned", "publisher_partitioned"),
    why="only a partitioned table has a root",
)
def via_root(design: Design, _: int) -> None:
    design.via_root = True


@Feature("The publication has a row filter.", conflicts=_BY_TABLE)
def row_filter(design: Design, _: int) -> None:
    design.row_filter = "id % 4 <> 3"


@Feature("The publication has a column list.", conflicts=_BY_TABLE)
def column_list(design: Design, _: int) -> None:
    design.column_list = True


@Feature("The table is in {} publication(s).", 3, 1000, Growth(50, 1000, "insert+altered_table"))
def publications(design: Design, size: int) -> None:
    design.publications = size


@Feature(
    "An unpublished table gets {} transaction(s) before each published one.",
    2,
    1_000_000,
    conflicts={"all_tables": "that leaves no table unpublished"},
)
def unpublished(design: Design, size: int) -> None:
    design.on_both += [
        "CREATE SCHEMA bystander",
        "CREATE TABLE bystander.kept (n int)",
        "CREATE PROCEDURE write_unpublished() LANGUAGE plpgsql AS $$\nBEGIN\n"
        f"    FOR i IN 1..{size} LOOP INSERT INTO bystander.kept VALUES (i); COMMIT; END LOOP;\n"
        "END $$",
    ]
    design.between.append("CALL write_unpublished();")
    design.overhead += size
