"""A pair for a backlog that a test makes by hand."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from ..errors import UsageError
from ..parsing import bounded
from ..postgres.build import Build
from ..postgres.database import Database, Query
from ..record import Cell, Sample
from ..settings import MAX_WORKERS
from .backlog import Backlog
from .context import Context
from .drain import Drain


class ManualPair:
    """What `pa_pair` gives: a session on each node, `backlog()` and `drain()`."""

    def __init__(self, context: Context, build: Build) -> None:
        self._context = context
        self._lab = context.lab
        self._build = build
        self._backlog: Backlog | None = None
        self._drains = 0
        with self._lab.guard():
            self._pair = self._lab.pair(build, 0)
            self._source = self._target = self._pair.new_name("manual")
            for node in self._pair.nodes:
                node.create_database(self._source)
        self._databases = [self._target]
        self._sessions: dict[str, Database] = {}

    @property
    def label(self) -> str:
        return self._build.label

    @property
    def publisher(self) -> Database:
        return self._session("publisher", self._source)

    @property
    def subscriber(self) -> Database:
        """After a drain, a session on the database that it filled."""
        return self._session("subscriber", self._target)

    def _session(self, node: str, database: str) -> Database:
        if node not in self._sessions or self._sessions[node].connection.closed:
            self._sessions[node] = getattr(self._pair, node).connect(database)
        return self._sessions[node]

    def execute(self, query: Query, params: Sequence[object] | None = None) -> None:
        """Run SQL on both nodes: the schema, and the starting rows."""
        self.publisher.execute(query, params)
        self.subscriber.execute(query, params)

    @contextmanager
    def backlog(self) -> Iterator[None]:
        """What the publisher commits inside the block becomes the backlog."""
        if self._backlog:
            self._backlog.drop_slot()
            self._backlog = None
        backlog = Backlog(self._pair, self._source, self._target)
        with self._pair.publisher.connect(self._source) as source:
            backlog.open(source)
            try:
                backlog.end_warm_up(source)
                yield
                backlog.seal(source)
                if not backlog.transactions:
                    raise UsageError("the backlog holds no replicated change")
                self._backlog = backlog
            finally:
                if not self._backlog:
                    backlog.drop_slot()

    def drain(self, workers: int = 0) -> Sample:
        """Apply the backlog, time it and check it. Each call starts from the same rows."""
        if not self._backlog:
            raise UsageError("there is no backlog: commit one inside `with pa_pair.backlog():`")
        bounded(workers, 0, MAX_WORKERS, "workers")
        settings = self._lab.settings
        self.subscriber.close()  # a template must have no session
        cell = Cell(build=self.label, workload="manual", workers=workers, test=self._context.test)
        with self._lab.guard():
            self._lab.pair(self._build, workers)
            with Drain(
                self._backlog, workers, settings.force_streaming, settings.hang_time
            ) as drain:
                drain.keep_database = True
                drain.run()
                sample = drain.sample(cell)
            if self._target != self._backlog.template:
                self._pair.subscriber.drop_database(self._databases.pop())
        self._target = drain.name
        self._databases.append(drain.name)
        self._drains += 1
        sample = replace(
            sample,
            round=self._drains,
            machine=self._lab.machine.name,
            variant=self._context.test.rpartition("::")[2],
        )
        self._context.record.samples.append(sample)
        return sample

    def _close(self) -> None:
        for session in self._sessions.values():
            session.close()
        if self._lab.owns(self._pair):
            with self._lab.guard():
                if self._backlog:
                    self._backlog.drop_slot()
                self._pair.publisher.drop_database(self._source)
                for name in self._databases:
                    self._pair.subscriber.drop_database(name)
