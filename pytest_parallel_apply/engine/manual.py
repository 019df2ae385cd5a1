"""A pair for a backlog that a test makes by hand."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial

from msgspec.structs import replace

from ..errors import UsageError, WorkloadError
from ..measurements.drain import DrainTrial
from ..postgres.build import Build, is_on
from ..postgres.database import Database, Query
from ..record import Cell, Record, Sample
from ..replication import markers, rows, validity
from ..replication.backlog import Backlog
from ..replication.demands import Demands
from ..replication.expectation import Start
from ..replication.replay import Replay
from ..settings.model import MAX_WORKERS
from ..settings.parsing import bounded
from .context import Context

_DESCRIPTION = "Transactions that a test committed itself. They are applied once, with no warm-up."
_CHANGES_SENT = """
    SELECT count(*) FROM pg_logical_slot_peek_binary_changes(
        %s, NULL, 100, 'proto_version', '2', 'streaming', 'on', 'publication_names', %s)
    WHERE get_byte(data, 0) IN (ascii('I'), ascii('U'), ascii('D'), ascii('T'))
"""


class ManualPair:
    """What `pa_pair` gives: a session on each node, `backlog()` and `drain()`."""

    def __init__(self, context: Context, build: Build) -> None:
        self._context = context
        self._pool = context.pool
        self._build = build
        self._backlog: Backlog | None = None
        self._backlogs = self._drains = 0
        self._marked = False
        self._record = Record()
        context.parts.append(lambda: self._record)
        with context.guard():
            (self._pair,) = self._pool.pairs([build], Demands())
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
            self._sessions[node] = getattr(self._pair, node).connect_as_user(database)
        return self._sessions[node]

    def execute(self, query: Query, params: Sequence[object] | None = None) -> None:
        """Run SQL on both nodes: the schema, and the starting rows."""
        self.publisher.execute(query, params)
        stamps = is_on(self._pair.subscriber.settings.get("track_commit_timestamp", "off"))
        alone = not self.subscriber.connection.info.transaction_status
        with rows.as_if_replicated(self.subscriber) if stamps and alone else nullcontext():
            self.subscriber.execute(query, params)

    @contextmanager
    def backlog(self) -> Iterator[None]:
        """What the publisher commits inside the block becomes the backlog."""
        if self._backlog:
            self._backlog.drop_slot()
            self._backlog = None
        backlog = Backlog(self._pair, self._source, self._target, [markers.OWN_NAME], "pa_pair")
        with self._context.guard(), self._pair.subscriber.connect(self._target) as target:
            self._pair.publisher.refuse_leftovers(self._source, "the test")
            if not self._marked:
                markers.install(backlog.source, target, all_tables=True)
                self._marked = True
            with validity.on_users_tables("compared"):
                start = Start.of(backlog.source, target, backlog.publications, may_differ=True)
        backlog.open()
        try:
            backlog.end_warm_up()
            yield
            backlog.seal(start)
            changes = [self._source, markers.OWN_NAME]
            if backlog.source.value(_CHANGES_SENT, changes) <= 3:  # the markers
                raise UsageError("the backlog holds no replicated change")
            self._backlog = backlog
            self._backlogs += 1
        finally:
            if not self._backlog:
                backlog.drop_slot()

    def drain(self, workers: int = 0) -> Sample:
        """Apply the backlog, time it and check it. Each call starts from the same rows."""
        if not self._backlog:
            raise UsageError("there is no backlog: commit one inside `with pa_pair.backlog():`")
        bounded(workers, 0, MAX_WORKERS, "workers")
        settings, pair = self._pool.settings, self._pair
        self.subscriber.close()  # a template must have no session
        cell = Cell(build=self.label, workload="manual", workers=workers, test=self._context.test)
        replay = Replay(self._backlog, workers, settings.force_streaming, settings.hang_time)
        with self._context.guard():
            self._pool.pairs([self._build], Demands(workers))
            self._pool.together({pair: replay.open})
            with pair.answering():
                replay.run()
            (sample,) = self._pool.together({pair: partial(replay.close, cell, keep_database=True)})
            if self._target != self._backlog.template:
                pair.subscriber.drop_database(self._databases.pop())
        self._target = replay.link.name
        self._databases.append(self._target)
        self._drains += 1
        variant = self._context.test.rpartition("::")[2]
        sample = replace(
            sample,
            round=self._drains,
            machine=self._pool.machine.name,
            variant=variant if self._backlogs == 1 else f"{variant}, backlog {self._backlogs}",
        )
        self._record.samples.append(sample)
        self._record.measurements = {"drain": DrainTrial.facts}
        self._record.workloads = {"manual": _DESCRIPTION}
        return sample

    def _close(self) -> None:
        for session in self._sessions.values():
            session.close()
        if self._pool.owns(self._pair):
            with self._context.guard():
                if self._backlog:
                    self._backlog.drop_slot()
                gid = self._pair.publisher.admin.value("SELECT gid FROM pg_prepared_xacts")
                if gid is not None:
                    raise WorkloadError(f"the test left the prepared transaction {gid!r} behind")
                self._pair.publisher.drop_database(self._source)
                for name in self._databases:
                    self._pair.subscriber.drop_database(name)
