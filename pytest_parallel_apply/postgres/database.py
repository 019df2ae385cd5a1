"""A session on one database of one of our clusters."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Self
from weakref import WeakSet

import psycopg
from psycopg import sql

from ..errors import QueryError

Query = str | sql.SQL | sql.Composed
_ENVIRONMENT = threading.Lock()


def compose(template: str, /, **parts: object) -> sql.Composed:
    """Fill `{name}`s in: a str as an identifier, a tuple as a qualified one, SQL as it is."""

    def wrap(part: object) -> object:
        if isinstance(part, tuple):
            return sql.Identifier(*part)
        return sql.Identifier(part) if isinstance(part, str) else part

    return sql.SQL(template).format(**{name: wrap(part) for name, part in parts.items()})


@contextmanager
def _without_libpq_environment() -> Iterator[None]:
    """Not every PG* variable can be overridden in a connection string."""
    with ExitStack() as turn:
        turn.enter_context(_ENVIRONMENT)
        hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("PG")}
        if not hidden:
            turn.close()
        try:
            yield
        finally:
            os.environ.update(hidden)


class Database:
    """An autocommit connection whose errors name the node and carry the query."""

    def __init__(self, node: str, conninfo: str, peers: "WeakSet[Database]") -> None:
        self._node = node
        self._peers = peers  # the node's sessions, which it closes when it stops
        self.conninfo = conninfo
        with self._translated("connect"), _without_libpq_environment():
            self.connection = psycopg.connect(
                conninfo, autocommit=True, prepare_threshold=None, connect_timeout=60
            )
        peers.add(self)

    def connect(self) -> "Database":
        """Another session on the same database."""
        return Database(self._node, self.conninfo, self._peers)

    @contextmanager
    def _translated(self, query: Query) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            text = query if isinstance(query, str) else query.as_string()
            raise QueryError(self._node, str(error).strip(), text, error.sqlstate) from None

    def execute(self, query: Query, params: Sequence[object] | None = None) -> list[Any]:
        """Run SQL, and return the rows of its last statement."""
        with self._translated(query):
            cursor = self.connection.execute(query, params)
            while cursor.nextset():
                pass
            return cursor.fetchall() if cursor.description else []

    def value(self, query: Query, params: Sequence[object] | None = None) -> Any:
        """The first column of the first row, or None."""
        rows = self.execute(query, params)
        return rows[0][0] if rows else None

    def stream(self, query: Query) -> Iterator[Any]:
        """The rows of a query, a batch at a time."""
        with self._translated(query), self.connection.cursor("pa_rows", withhold=True) as cursor:
            cursor.itersize = 5000
            yield from cursor.execute(query)

    def begin(self, query: sql.Composed) -> None:
        """Send a statement without waiting for it. `finish` does that."""
        with self._translated(query):
            self.connection.pgconn.send_query(query.as_bytes())
            self.connection.pgconn.flush()

    def has_finished(self) -> bool:
        with self._translated("a statement in the background"):
            self.connection.pgconn.consume_input()
            return not self.connection.pgconn.is_busy()

    def finish(self) -> None:
        with self._translated("a statement in the background"):
            while result := self.connection.pgconn.get_result():
                if result.error_message:
                    raise psycopg.Error(result.error_message.decode(errors="replace"))

    def close(self) -> None:
        self.connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
