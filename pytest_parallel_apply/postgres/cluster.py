"""One PostgreSQL server, with the verbs of PostgreSQL::Test::Cluster."""

import signal
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal
from weakref import WeakSet

from psycopg import sql
from psycopg.conninfo import make_conninfo

from ..errors import QueryError, ServerError, WorkloadError
from . import processes
from ._server import PORT, Server
from .build import CHECKSUMS
from .database import Database, compose
from .diagnosis import NodeState
from .install import Install
from .log import PREFIX, Log
from .workspace import Workspace

_IN_USE = "55006"
_FIXED = {
    "listen_addresses": "",
    "port": str(PORT),
    "restart_after_crash": "off",
    "lc_messages": "C",
    "log_line_prefix": PREFIX,
    "log_checkpoints": "off",
    "timezone": "UTC",
    "log_timezone": "UTC",
}
_OUR_SESSIONS = (
    "synchronous_commit=local",
    "jit=off",
    *(f"{name}_timeout=0" for name in ("statement", "lock", "idle_session")),
    "idle_in_transaction_session_timeout=0",
    # Equal values must give equal text on both nodes.
    *("timezone=UTC", "datestyle=ISO,MDY", "intervalstyle=postgres", "extra_float_digits=3"),
    *("bytea_output=hex", "lc_monetary=C", "quote_all_identifiers=off"),
)


class Cluster:
    def __init__(self, label: str, role: str, install: Install, workspace: Workspace) -> None:
        self._label, self._workspace = label, workspace
        self.role = role
        self.name = f"{label}'s {role}"
        self.install = install
        self.folder = workspace.new_folder("node")
        self.sockets = workspace.new_socket_folder()
        self.settings: dict[str, str] = {}
        self._server = Server(install, self.folder)
        self.data = self._server.data
        self.log = Log(self._server.log)
        self._sessions: WeakSet[Database] = WeakSet()
        self._standing: dict[str, Database] = {}
        self._reloaded: dict[str, str] = {}
        self.abandoned = False  # so that a thread which is still at work cannot start it again

    def set_up(self, template: Path) -> None:
        try:
            self._server.copy(template)
        except ServerError as error:
            raise ServerError(f"{self.name}: {error}") from None

    def new_standby(self) -> "Cluster":
        """It has no data yet."""
        return Cluster(self._label, "standby", self.install, self._workspace)

    def adopt_data(self) -> None:
        """Use a data directory that some other program has made."""
        self._server.setup()

    @property
    def running(self) -> bool:
        return bool(self._server.is_alive())

    @property
    def died(self) -> bool:
        return bool(self._server.server_pid) and not self.running

    @property
    def pid(self) -> int:
        if not self._server.is_alive():
            raise ServerError(f"{self.name} is not running")
        return int(self._server.server_pid)

    @property
    def is_wrapped(self) -> bool:
        return bool(self._server.wrapper)

    def runs_with(self, settings: Mapping[str, str], wrapper: Sequence[str]) -> bool:
        return self.running and (settings, wrapper) == (self.settings, self._server.wrapper)

    def configure(self, settings: Mapping[str, str], wrapper: Sequence[str] = ()) -> None:
        """Have exactly these settings from the next start on, and stop if they are new."""
        if not self.runs_with(settings, wrapper):
            self.stop()
            self.settings, self._server.wrapper = dict(settings), wrapper
            every = {**_FIXED, "unix_socket_directories": str(self.sockets), **settings}
            every.pop(CHECKSUMS, None)
            quoted = {k: v.replace("\\", "\\\\").replace("'", "''") for k, v in every.items()}
            text = "".join(f"{name} = '{value}'\n" for name, value in quoted.items())
            (self.data / "postgresql.conf").write_text(text, encoding="utf-8")

    def launch(self) -> None:
        """Start the server, without waiting until it is ready."""
        if self.abandoned:
            raise ServerError(f"{self.name} was stopped for good")
        self._server.launch()

    def start(self) -> None:
        self.launch()
        try:
            self._server.wait_until_ready()
        except ServerError as error:
            raise ServerError(f"{self.name}: {error}") from None

    def stop(self, mode: Literal["fast", "immediate"] = "fast") -> None:
        for session in list(self._sessions):
            session.close()
        self._standing.clear()
        self._server.terminate(signal.SIGINT if mode == "fast" else signal.SIGQUIT)

    def begin_to_stop(self) -> None:
        """Ask for a fast stop, and leave it to the server to end the sessions."""
        self._server.send(signal.SIGINT)

    def abort(self) -> None:
        """Begin an immediate stop, which ends the wait of any thread that uses the server."""
        self.abandoned = True
        self._server.send(signal.SIGQUIT)

    def conninfo(self, dbname: str, user: str = "postgres") -> str:
        return make_conninfo(host=str(self.sockets), port=PORT, user=user, dbname=dbname)

    def connect(self, dbname: str) -> Database:
        """A session of our own, which the user's settings neither stop nor mislead."""
        newer = {"transaction_timeout"} & self.install.settings
        return self.connect_as_user(dbname, [*_OUR_SESSIONS, *(f"{name}=0" for name in newer)])

    def connect_as_user(self, dbname: str, settings: Sequence[str] = ()) -> Database:
        options = " ".join(f"-c{setting}" for setting in settings) or None
        conninfo = make_conninfo(self.conninfo(dbname), options=options)
        return Database(self.name, conninfo, self._sessions)

    def connect_for_replication(self, dbname: str) -> Database:
        conninfo = make_conninfo(self.conninfo(dbname), replication="database")
        return Database(self.name, conninfo, self._sessions)

    def session(self, dbname: str) -> Database:
        """A shared session, open until the server stops or the database is dropped."""
        if dbname not in self._standing:
            self._standing[dbname] = self.connect(dbname)
        return self._standing[dbname]

    @property
    def admin(self) -> Database:
        return self.session("postgres")

    def create_database(self, name: str, template: str = "template0") -> None:
        create = "CREATE DATABASE {name} TEMPLATE {template} STRATEGY FILE_COPY"
        try:
            self.admin.execute(compose(create, name=name, template=template))
        except QueryError as error:
            if error.sqlstate != _IN_USE:
                raise
            raise WorkloadError(f"a connection to {self.name} was left open: close it") from None
        if template != "template0":  # a copy would lose what ALTER DATABASE has set
            self.admin.execute(
                """INSERT INTO pg_db_role_setting
                   SELECT copy.oid, setrole, setconfig
                   FROM pg_db_role_setting, pg_database copy, pg_database original
                   WHERE setdatabase = original.oid
                     AND copy.datname = %s AND original.datname = %s""",
                [name, template],
            )

    def wait_until_unused(self, name: str) -> None:
        """The server would nap 100 ms if the backend of a closed session has not quite gone."""
        if name in self._standing:
            self._standing.pop(name).close()
        busy = "SELECT count(*) FROM pg_stat_activity WHERE datname = %s"
        deadline = time.monotonic() + 0.1
        while self.admin.value(busy, [name]) and time.monotonic() < deadline:
            time.sleep(0.001)

    def drop_database(self, name: str) -> None:
        self.wait_until_unused(name)
        self.admin.execute(compose("DROP DATABASE {name} WITH (FORCE)", name=name))

    def refuse_leftovers(self, dbname: str, source: str) -> None:
        """An open or prepared transaction would keep the next slot from being made."""
        still_open = """SELECT count(*) FROM pg_stat_activity
                        WHERE datname = %s AND state ^@ 'idle in transaction'"""
        deadline = time.monotonic() + 0.2  # for a backend whose client has only just gone
        while self.admin.value(still_open, [dbname]):
            if time.monotonic() > deadline:
                raise WorkloadError(f"{source} left a transaction open on a connection")
            time.sleep(0.005)
        gid = self.admin.value("SELECT gid FROM pg_prepared_xacts WHERE database = %s", [dbname])
        if gid is not None:
            raise WorkloadError(f"{source} left the prepared transaction {gid!r} behind")

    def reload_with(self, name: str, value: int | str) -> None:
        """Change a setting, and return when new processes are sure to get it."""
        if self._reloaded.get(name) == str(value):
            return
        alter = "ALTER SYSTEM SET {name} = {value}"
        self.admin.execute(compose(alter, name=name, value=sql.Literal(value)))
        self.admin.execute("SELECT pg_reload_conf()")
        deadline = time.monotonic() + 30
        # The postmaster reads the file before it tells our backend to.
        while (seen := self.admin.value("SELECT current_setting(%s)", [name])) != str(value):
            if time.monotonic() > deadline:
                raise ServerError(f"{self.name} still has {name} = {seen}, not {value}")
            time.sleep(0.001)
        self._reloaded[name] = str(value)

    def forget_reloads(self) -> None:
        """Go back to the settings that it was started with."""
        if self._reloaded:
            self.admin.execute("ALTER SYSTEM RESET ALL")
            self.admin.execute("SELECT pg_reload_conf()")
            self._reloaded.clear()

    def state(self) -> NodeState:
        status = self._server.child_process.poll() if self.died else None
        return NodeState(self.role, self.log.text(), status)

    def workers(self, subscription: int) -> dict[int, str]:
        """The role of each process that works for the subscription with that OID."""
        if not self._server.wrapper:
            return processes.workers(self._server.server_pid, subscription)
        # Valgrind keeps a process's title to itself, and nothing that it runs is ever stopped.
        query = "SELECT pid FROM pg_stat_subscription WHERE subid = %s AND pid IS NOT NULL"
        return {pid: processes.LEADER for (pid,) in self.admin.execute(query, [subscription])}

    def trouble(self) -> str | None:
        """The first error or crash since the log's mark, with the lines that follow it."""
        if lines := self.log.trouble():
            return f"the log of {self.name}:\n  " + "\n  ".join(lines)
        if self.died:
            return f"{self.name} has died; its log ends:\n  " + "\n  ".join(self.log.tail())
        return None
