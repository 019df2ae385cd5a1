"""How the subscriber finds a row. Without any of these, it has a primary key."""

from functools import partial

from ..design import Design
from ..feature import Feature
from .change import KEYED

_identity = partial(Feature, group="identity", needs=KEYED, why="no other change looks for a row")
_FULL = dict.fromkeys(
    ("column_list", "generated"), "every column of a replica identity must be published"
) | {"extra_columns": "the subscriber would compare its own columns too, and find no row"}


@_identity("The replica identity is an index.")
def identity_index(design: Design, _: int) -> None:
    design.publisher.key = design.subscriber.key = "UNIQUE (id)"
    design.alter("ALTER TABLE {table} REPLICA IDENTITY USING INDEX {table}_id_key")


@_identity("The replica identity is FULL, and the subscriber has no key.", conflicts=_FULL)
def identity_full(design: Design, _: int) -> None:
    design.subscriber.key = ""
    design.alter("ALTER TABLE {table} REPLICA IDENTITY FULL")
    design.weight += 5


@_identity("The replica identity is FULL, and the subscriber has an index.", conflicts=_FULL)
def identity_full_indexed(design: Design, _: int) -> None:
    design.subscriber.key = ""
    design.alter("ALTER TABLE {table} REPLICA IDENTITY FULL")
    design.on_subscriber.append("CREATE INDEX ON {table} (id)")
