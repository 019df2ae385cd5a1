"""A workload's tables and starting rows on both nodes of a pair, loaded once and then copied."""

import re
from dataclasses import replace

from psycopg import sql

from ..errors import QueryError, WorkloadError
from ..postgres import clients
from ..postgres.cluster import Cluster
from ..postgres.database import Database, compose
from ..postgres.pair import Pair
from ..settings.parsing import nearest
from ..workloads.recipe import Recipe
from . import markers, rows
from .expectation import Start
from .validity import on_users_tables

_LOAD_PATIENCE = 4  # a sort or an unlogged table writes no WAL for a while
_IDLE_TRIGGERS = """
    SELECT tgname, tgrelid::regclass::text FROM pg_trigger
    WHERE tgenabled = 'O' AND NOT tgisinternal AND tgparentid = 0
"""


def _may_miss(recipe: Recipe) -> list[str]:
    if recipe.missing_rows:
        return [""]
    schemas = [rf"{schema}\." for schema in recipe.needs.may_miss]
    return schemas + [rf'[^"]*\.(?i:{table})"' for table in recipe.emptied_tables]


class Template:
    """A database of one name on each node. Nobody stays connected to either."""

    def __init__(self, pair: Pair, recipe: Recipe, load: str, copy: bool = True) -> None:
        """Without `copy`, the subscriber's tables are left for an initial copy to fill."""
        self.pair = pair
        self.recipe = recipe
        self.load = load
        self.name = pair.new_name("template")
        self.publications = [markers.OWN_NAME, *recipe.publications]
        self.parts: list[list[str]] = []  # each subscription's publications, once it is divided
        self.notes = recipe.variable_hints()
        for node in pair.nodes:
            node.create_database(self.name)
            self._run(node, "schema", recipe.workload.schema())
        self._run(pair.publisher, "load", load)
        with (
            pair.doing(f"copying the rows of {recipe.name}"),
            pair.publisher.connect(self.name) as source,
            pair.subscriber.connect(self.name) as target,
            on_users_tables("copied"),
        ):
            self._check_publications(source)
            self._apply_settings(source)
            sent = rows.published(source, recipe.publications)
            self.notes += [
                f"the rows of {table} in {recipe.name} were not checked: some kinds of change to "
                "it are not published"
                for table in sent
                if not table.complete
            ]
            if copy:
                rows.copy_rows(source, target, pair.publisher.folder / "rows.copy", sent)
            else:
                rows.empty(target, sent if recipe.publications else rows.every_table(source))
            self._run_subscribers_sql(target)
            markers.install(source, target, all_tables=not recipe.publications)
            # The schema may have put rows of its own on each node, if the load made none.
            may_differ = bool(recipe.workload.subscriber().strip()) or not recipe.needs.plain_sql
            start = Start.of(
                source, target, self.publications, may_differ and copy, recipe.statements
            )
            if not copy:
                own = rows.digests(
                    target, rows.shared(target, rows.published(source, self.publications))
                )
                start = replace(start, extra={table.key: held for table, held in own.items()})
            self.start = replace(start, check=recipe.check, may_miss=_may_miss(recipe))

    def copy_on_publisher(self, stem: str) -> str:
        name = self.pair.new_name(stem)
        self.pair.publisher.wait_until_unused(self.name)
        self.pair.publisher.create_database(name, self.name)
        return name

    def drop(self) -> None:
        for node in self.pair.nodes:
            node.drop_database(self.name)

    def _run(self, node: Cluster, part: str, text: str) -> None:
        """psql has commands of its own, and gives an error its line, but takes time to start."""
        needs, source = self.recipe.needs, self.recipe.source(part)
        if not text.strip():
            return
        with self.pair.doing(
            f"running the {part} SQL of {self.recipe.name}", _LOAD_PATIENCE, source
        ):
            if needs.plain_sql and "\\" not in text:
                with node.connect(self.name) as session:
                    session.execute(text)
                return
            variables = {**self.recipe.variables, "pa_build": self.pair.build.label}
            try:
                clients.run_sql(node, self.name, text, source, variables, needs.home)
            except WorkloadError as error:
                if re.search(r'role ".*" does not exist', str(error)):
                    hint = "if pg_dump wrote this file, run it with --no-owner --no-privileges"
                    error.reword(f"{error}\n  {hint}")
                elif 'at or near ":"' in str(error):
                    error.reword(f"{error}\n  set variables under [variables] in workload.toml")
                raise

    def _run_subscribers_sql(self, target: Database) -> None:
        """A plain trigger of the schema is for the publisher. One made here is meant to fire."""
        before = set(target.execute(_IDLE_TRIGGERS))
        self._run(self.pair.subscriber, "subscriber", self.recipe.workload.subscriber())
        self.notes += [
            f"warning: the trigger {name} in {self.recipe.source('subscriber')} never fires during "
            f"apply; add ALTER TABLE {table} ENABLE REPLICA TRIGGER {name}"
            for name, table in sorted(set(target.execute(_IDLE_TRIGGERS)) - before)
        ]

    def _check_publications(self, source: Database) -> None:
        recipe = self.recipe
        made = [name for (name,) in source.execute("SELECT pubname FROM pg_publication")]
        for name in recipe.publications:
            if name not in made:
                raise WorkloadError(
                    f"{recipe.source('options')}: publications: the schema makes no publication "
                    f"{name!r}{nearest(name, made)}"
                )
        made = [n for (n,) in source.execute("SELECT DISTINCT pubname FROM pg_publication_tables")]
        if made and not recipe.publications:
            self.notes.append(
                f"{recipe.name} publishes every table, and its publication {made[0]} is not used; "
                f'to use it, put publications = ["{made[0]}"] in workload.toml'
            )

    def _apply_settings(self, source: Database) -> None:
        alter = "ALTER DATABASE {database} SET {name} = {value}"
        for name, value in self.recipe.publisher_settings.items():
            if name in self.pair.build.publisher_settings:
                continue  # the user's value wins
            try:
                literal = sql.Literal(value)
                source.execute(compose(alter, database=self.name, name=name, value=literal))
            except QueryError as error:
                where = self.recipe.source("publisher_settings")
                raise WorkloadError(f"{where}: {name}: {error.cause}") from None
