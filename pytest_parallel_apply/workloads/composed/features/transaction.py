"""How the changes are put into transactions."""

from ..design import Design
from ..feature import Feature, Growth

_FILLS_MEMORY = 1000  # plain rows take more than 64 kB


@Feature("A statement changes one row.", group="rows", paired=False)
def one_row(design: Design, _: int) -> None:
    design.rows = 1


@Feature(
    "A statement changes {} row(s).", 5, 1_000_000, Growth(500, 20_000, "update"), group="rows"
)
def rows(design: Design, size: int) -> None:
    design.rows = size


@Feature(
    "The work is done in {} subtransaction(s), and one more is rolled back.",
    2,
    100_000,
    Growth(300, 10_000),
)
def savepoints(design: Design, size: int) -> None:
    design.on_both.append(
        "CREATE FUNCTION in_savepoints(turn bigint) RETURNS void LANGUAGE plpgsql AS $$\nBEGIN\n"
        f"    FOR i IN 0..{size - 1} LOOP\n"
        f"        BEGIN PERFORM change(turn * {size} + i);\n"
        "        EXCEPTION WHEN division_by_zero THEN NULL; END;\n"
        "    END LOOP;\nEND $$"
    )
    design.work = [
        f"SAVEPOINT undone;\nSELECT change(:turn * {size});",
        "ROLLBACK TO undone;\nSELECT in_savepoints(:turn);",
    ]
    design.changes = size


@Feature("Before each transaction, a similar one is rolled back.")
def aborted(design: Design, _: int) -> None:
    design.rehearsed = True


def _overflow(design: Design) -> None:
    """A message that nobody receives makes a small transaction too large for the memory."""
    design.settings["logical_decoding_work_mem"] = "64kB"
    if design.rows < _FILLS_MEMORY:
        design.ballast = ["SELECT pg_logical_emit_message(true, 'ballast', repeat('x', 66000));"]
        design.overhead += 50


@Feature("Transactions are spilled to disk.", group="overflow")
def spilled(design: Design, _: int) -> None:
    _overflow(design)
    design.subscription["streaming"] = "off"


@Feature("Transactions are streamed.", group="overflow")
def streamed(design: Design, _: int) -> None:
    _overflow(design)


@Feature("Transactions use two-phase commit.")
def two_phase(design: Design, _: int) -> None:
    design.prepared = True
    design.subscription["two_phase"] = True


@Feature("The publisher keeps up to {} other transaction(s) open.", 2, 100, Growth(40, 100))
def left_open(design: Design, size: int) -> None:
    """One session can keep several open only by preparing them."""
    name = "'open :client_id {repeat}'"
    design.on_both.append("CREATE TABLE waiting (n int)")
    design.side_tables.append("waiting")
    design.before += ["BEGIN;", "INSERT INTO waiting VALUES (1);", f"PREPARE TRANSACTION {name};"]
    design.closing.append(f"COMMIT PREPARED {name};")
    design.repeats = size
