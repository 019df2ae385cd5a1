"""The nodes of one build. A `Link` replicates from one of them to another."""

import itertools
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from psycopg import sql
from psycopg.conninfo import make_conninfo

from ..errors import Diagnosis, Error, FailureKind, QueryError, ServerError
from . import standby
from .build import Build
from .cluster import Cluster
from .database import compose
from .diagnosis import diagnose
from .relay import NoRelay, Relay

_KNOWN = "SELECT name FROM pg_settings WHERE name = ANY(%s)"
_TIMEOUTS = ["lock_timeout", "statement_timeout", "transaction_timeout"]
# While 16 was in development, it had the other names.
_STREAMING_SETTINGS = [
    "debug_logical_replication_streaming",
    "logical_replication_mode",
    "logical_decoding_mode",
]


@dataclass(frozen=True)
class Phase:
    """What a pair is busy with. It may write no WAL for `patience` times the hang time."""

    text: str
    patience: float
    source: str = ""  # the workload's file or method that is running
    began: float = field(default_factory=time.monotonic)


class Pair:
    def __init__(
        self, build: Build, publisher: Cluster, subscriber: Cluster, in_memory: bool
    ) -> None:
        self.build = build
        self.publisher = publisher
        self.subscriber = subscriber
        self.nodes = (publisher, subscriber)
        self.standby: Cluster | None = None  # of the publisher
        self.subscription: dict[str, str] = {}
        self.in_memory = in_memory
        self.phase: Phase | None = None
        self.own_cpus: tuple[int, ...] = ()  # its share, while other pairs are at work too
        self.chores: list[Callable[[], None]] = []  # for when it is next used
        self.relay: Relay | NoRelay = NoRelay()
        self.clients: list[subprocess.Popen[str]] = []  # in the background
        self._numbers = itertools.count(1)
        self._roles: set[str] = set()

    @property
    def servers(self) -> tuple[Cluster, ...]:
        return (*self.nodes, self.standby) if self.standby else self.nodes

    @property
    def sender(self) -> Cluster:
        """The node that has the logical slots."""
        return self.standby or self.publisher

    def wait_for_the_standby(self) -> None:
        if self.standby:
            standby.wait_for_replay(self.standby, self.publisher)

    def create_slot(self, database: str, name: str, two_phase: bool = False) -> None:
        """A standby can make one only when the publisher logs its running transactions."""
        create = compose(
            "SELECT pg_create_logical_replication_slot({name}, 'pgoutput', false, {two_phase})",
            name=sql.Literal(name),
            two_phase=sql.Literal(two_phase),
        )
        self.wait_for_the_standby()
        session = self.sender.session(database)
        session.begin(create)
        while self.standby and not session.has_finished():
            self.publisher.admin.execute("SELECT pg_log_standby_snapshot()")
            self.wait_for_the_standby()
        session.finish()

    def start(self) -> None:
        """Start the servers at once, and catch up with what was left to do."""
        with self.doing("starting the servers"):
            for node in self.nodes:
                node.launch()
            for node in self.servers:  # a standby that came too early would log a FATAL error
                node.start()
            self.mark_logs()
            while self.chores:
                self.chores.pop(0)()

    def source_conninfo(self, dbname: str, user: str) -> str:
        """How the subscriber reaches the publisher."""
        direct = self.sender.conninfo(dbname, user)
        return (
            make_conninfo(direct, host=str(self.relay.sockets))
            if isinstance(self.relay, Relay)
            else direct
        )

    def end_helpers(self) -> None:
        self.relay.close()
        while self.clients:
            with self.clients.pop() as client:
                client.kill()

    def can_force_streaming(self) -> bool:
        return bool(self.publisher.admin.value(_KNOWN, [_STREAMING_SETTINGS]))

    def sending_role(self, streaming: bool) -> str:
        """The role of our walsenders, which no timeout of the user's ends while we hold them.

        Older minor releases ignore `options` in a subscription, so these settings need a role.
        """
        role, admin = "pa_streaming" if streaming else "pa_sending", self.publisher.admin
        if role not in self._roles:
            admin.execute(compose("CREATE ROLE {role} SUPERUSER LOGIN", role=role))
            for (name,) in admin.execute(
                _KNOWN, [_TIMEOUTS + _STREAMING_SETTINGS if streaming else _TIMEOUTS]
            ):
                value = "0" if name in _TIMEOUTS else "immediate"
                admin.execute(compose(f"ALTER ROLE {{r}} SET {{n}} = {value}", r=role, n=name))
            self._roles.add(role)
        return role

    def new_name(self, stem: str) -> str:
        """A name for a database, slot or subscription that this pair has not used."""
        return f"{stem}_{next(self._numbers)}"

    def mark_logs(self) -> None:
        for node in self.servers:
            node.log.mark()

    def trouble(self) -> str:
        """What went wrong since the mark, in the servers' own words."""
        return "\n".join(filter(None, (node.trouble() for node in self.servers)))

    @contextmanager
    def doing(self, text: str, patience: float = 20, source: str = "") -> Iterator[None]:
        before, self.phase = self.phase, Phase(text, patience, source)
        try:
            yield
        finally:
            self.phase = before

    @contextmanager
    def answering(self) -> Iterator[None]:
        """An error inside is put down to this build, and gets its servers' account."""
        try:
            yield
        except Error as error:
            if error.build is None:
                error.build = self.build.label
                if isinstance(error, ServerError) or self.trouble():
                    time.sleep(0.2)  # a client hears of a crash before the postmaster logs it
                if isinstance(error, ServerError):
                    trouble = self.trouble()
                    if isinstance(error, QueryError) and "was terminated by signal" in trouble:
                        error.reword(f"a server crashed; {trouble}")  # our query only met it
                    else:
                        error.reword(f"{error}\n{trouble}".strip())
                error.diagnosis = diagnose(node.state() for node in self.servers)
                if self.relay.has_ended:
                    ended = "the relay of --pa-delay has ended"
                    error.diagnosis = Diagnosis(FailureKind.KILLED, "", ended, ended)
            raise
