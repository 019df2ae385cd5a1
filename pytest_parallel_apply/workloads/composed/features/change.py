"""What a transaction does to its rows."""

from ..design import Design
from ..feature import Feature

KEYED = ("update", "key_change", "delete", "upsert")
_NEW = "INSERT INTO {table} AS t (id) SELECT generate_series({stock} + low, {stock} + high)"


@Feature("Each transaction inserts rows.", group="change")
def insert(design: Design, _: int) -> None:
    design.statements.append(_NEW)


@Feature("Each transaction updates rows.", group="change")
def update(design: Design, _: int) -> None:
    design.needs_stock = True
    design.statements += [
        "UPDATE {table} t SET {set}\n"
        "    WHERE id BETWEEN low % ({stock} - high + low)\n"
        "        AND low % ({stock} - high + low) + high - low"
    ]


@Feature("Each transaction updates the key of rows.", group="change")
def key_change(design: Design, _: int) -> None:
    design.needs_stock = True
    design.statements += [
        "UPDATE {table} t SET id = id + {stock}, {set} WHERE id BETWEEN low AND high"
    ]


@Feature("Each transaction deletes rows and inserts new ones.", group="change")
def delete(design: Design, _: int) -> None:
    design.needs_stock = True
    design.statements += ["DELETE FROM {table} WHERE id BETWEEN low AND high", _NEW]
    design.weight += 1


@Feature("Each transaction inserts rows, and updates them with ON CONFLICT.", group="change")
def upsert(design: Design, _: int) -> None:
    design.statements += [f"{_NEW}\n    ON CONFLICT (id) DO UPDATE SET {{set}}"] * 2
    design.weight += 1


@Feature("Each transaction loads rows with COPY.", group="change")
def copy(design: Design, _: int) -> None:
    design.statements += [
        "EXECUTE format('COPY {table} (id) FROM PROGRAM ''seq %s %s''',\n"
        "    {stock} + low, {stock} + high)"
    ]


@Feature("Each transaction truncates the table and inserts rows.", group="change")
def truncate(design: Design, _: int) -> None:
    design.statements += ["TRUNCATE {table}", _NEW]
    design.overhead += 60


@Feature("Each transaction emits logical messages and inserts rows.", group="change")
def message(design: Design, _: int) -> None:
    emit = "PERFORM pg_logical_emit_message({}, 'note', 'a short note')"
    design.statements += [emit.format("true"), emit.format("false"), _NEW]
