"""Several subscriptions in place of one: dividing the tables, and a link that holds them all."""

from collections import Counter
from collections.abc import Mapping, Sequence

from psycopg import sql

from ..errors import UsageError
from ..postgres import wal
from ..postgres.database import Database, compose
from ..postgres.pair import Pair
from . import markers, rows, warming
from .committer import Committer
from .link import Link, enable_together
from .rows import Relation
from .template import Template

TRIAL_TRANSACTIONS = 64  # that show each table's share of the changes
_CHANGES = """
    SELECT coalesce(sum(n_tup_ins + n_tup_upd + n_tup_del), 0) FROM pg_stat_user_tables
    WHERE relid = %s::regclass OR relid IN (SELECT relid FROM pg_partition_tree(%s))"""
_HAS_A_COLUMN_LIST = """SELECT count(*) FROM pg_publication_rel
                        WHERE prrelid = %s::regclass AND prattrs IS NOT NULL"""


def shares(changes: Mapping[Relation, int], count: int) -> list[list[Relation]]:
    """The busiest table comes first, and each goes to the share that has the least so far."""
    found: list[list[Relation]] = [[] for _ in range(count)]
    for table in sorted(changes, key=lambda table: -changes[table]):
        min(found, key=lambda share: sum(changes[each] for each in share)).append(table)
    return found


def divide(template: Template, count: int) -> None:
    """Give the template a publication for each subscription."""
    recipe, publisher = template.recipe, template.pair.publisher
    changes = _changes(template)

    def refusal(why: str) -> UsageError:
        return UsageError(f"{recipe.name} cannot be divided among {count} subscriptions: {why}")

    if len(busy := [str(table) for table in changes if changes[table]]) < count:
        raise refusal(f"it changes only {', '.join(busy) or 'no table'}, and each needs a table")
    names = [f"{markers.OWN_NAME}_{number}" for number in range(count)]
    with publisher.connect(template.name) as source:
        for name, tables in zip(names, shares(changes, count), strict=True):
            listed = sql.SQL(", ").join(_as_published(source, table) for table in tables)
            create = """CREATE PUBLICATION {name} FOR TABLE {own}.marker, {tables}
                        WITH (publish_via_partition_root)"""
            source.execute(compose(create, name=name, own=markers.OWN_NAME, tables=listed))
        if odd := changes.keys() - set(rows.published(source, names)):
            raise refusal(
                f"its publication of {min(map(str, odd))} has options that ours would lack"
            )
    template.parts = [[name] for name in names]


def _changes(template: Template) -> Counter[Relation]:
    pair, recipe = template.pair, template.recipe
    database = template.copy_on_publisher("trial")
    Committer(pair, database, recipe, recipe.clients, seed=1).commit(TRIAL_TRANSACTIONS)
    source = pair.publisher.session(database)
    warming.wait_for_statistics(source)
    found = Counter[Relation]()
    for table in rows.published(source, template.publications):
        found[table] = int(source.value(_CHANGES, [_quoted(table)] * 2))
    pair.publisher.drop_database(database)
    return found


def _quoted(table: Relation) -> str:
    return table.query("{table}").as_string()


def _as_published(source: Database, table: Relation) -> sql.Composed:
    columns = " ({columns})" if source.value(_HAS_A_COLUMN_LIST, [_quoted(table)]) else ""
    where = "" if table.row_filter == "true" else " WHERE ({row_filter})"
    return table.query(f"ONLY {{table}}{columns}{where}", row_filter=sql.SQL(table.row_filter))


def link(pair: Pair, stem: str, template: str, parts: Sequence[Sequence[str]]) -> Link:
    return DividedLink(pair, stem, template, parts) if parts else Link(pair, stem, template)


class DividedLink(Link):
    """It is itself the first of the subscriptions, and has come as far as the slowest has."""

    def __init__(
        self, pair: Pair, stem: str, template: str, parts: Sequence[Sequence[str]]
    ) -> None:
        super().__init__(pair, stem, template)
        self._parts = parts
        self._others = [Link(pair, stem, into=self.database) for _ in parts[1:]]

    @property
    def names(self) -> list[str]:
        return [self.name, *(other.name for other in self._others)]

    def read_from(self, source: Database, slot: str) -> None:
        super().read_from(source, slot)
        for other in self._others:
            other.read_from(source, slot)

    def create(
        self,
        source: str,
        publications: Sequence[str],
        workers: int | None = None,
        force_streaming: bool = False,
        options: Mapping[str, str] = {},
    ) -> None:
        """Each takes its own part of `publications`. They start together."""
        later = {**options, "enabled": "false"}
        super().create(source, self._parts[0], workers, force_streaming, later)
        for other, part in zip(self._others, self._parts[1:], strict=True):
            other.create(source, part, workers, force_streaming, later)
        enable_together(self.target, self.names)

    def workers(self) -> dict[int, str]:
        found = super().workers()
        for other in self._others:
            found |= other.workers()
        return found

    def walsenders(self) -> list[int]:
        return [
            *super().walsenders(),
            *(pid for other in self._others for pid in other.walsenders()),
        ]

    def applied(self) -> int:
        return min(super().applied(), *(other.applied() for other in self._others))

    def commits_of_each(self) -> list[wal.Commits]:
        return [each.commits() for each in (self, *self._others)]

    def decoding(self) -> tuple[int, int, int]:
        every = [super().decoding(), *(other.decoding() for other in self._others)]
        spilled, streamed, count = map(sum, zip(*every, strict=True))
        return spilled, streamed, count

    def stop(self, patience: float) -> None:
        for other in self._others:
            other.stop(patience)
            other.target.close()
        super().stop(patience)
