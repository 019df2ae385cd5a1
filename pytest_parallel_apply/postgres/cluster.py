"""One PostgreSQL server, with the verbs of PostgreSQL::Test::Cluster."""

import re
import signal
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Literal
from weakref import WeakSet

from psycopg import sql
from psycopg.conninfo import make_conninfo

from ..errors import ServerError
from . import processes
from ._server import PORT, Server
from .database import Database, compose
from .install import Install
from .workspace import Workspace

_FIXED = {
    "listen_addresses": "",
    "port": str(PORT),
    "restart_after_crash": "off",
    "lc_messages": "C",
    "log_line_prefix": "%m [%p] ",
    "log_checkpoints": "off",
    "timezone": "UTC",
    "log_timezone": "UTC",
}
_TROUBLE = re.compile(
    r"\] (ERROR|FATAL|PANIC):|^TRAP:|was terminated by signal|worker .* will restart", re.MULTILINE
)


def initdb(install: Install, workspace: Workspace) -> Path:
    """A data directory for clusters of this install to be copied from."""
    server = Server(install, workspace.new_folder("seed"))
    server.setup()
    return server.data


class Cluster:
    def __init__(self, name: str, install: Install, seed: Path, workspace: Workspace) -> None:
        self.name = name
        self.install = install
        self.folder = workspace.new_folder("node")
        self.sockets = workspace.new_socket_folder()
        self.settings: dict[str, str] = {}
        self._server = Server(install, self.folder, seed)
        self._sessions: WeakSet[Database] = WeakSet()
        self._standing: dict[str, Database] = {}
        self._reloaded: dict[str, str] = {}
        try:
            self._server.setup()
        except RuntimeError as error:
            raise ServerError(f"{name}: {str(error)[:500]}") from None

    @property
    def pid(self) -> int:
        if not self._server.is_alive():
            raise ServerError(f"{self.name} is not running")
        return int(self._server.server_pid)

    @property
    def log(self) -> Path:
        return self._server.log

    def configure(self, settings: Mapping[str, str]) -> None:
        """Run with exactly these settings, starting or restarting if need be."""
        if settings != self.settings:
            self.stop()
            self.settings = dict(settings)
            every = {**_FIXED, "unix_socket_directories": str(self.sockets), **settings}
            quoted = {k: v.replace("\\", "\\\\").replace("'", "''") for k, v in every.items()}
            text = "".join(f"{name} = '{value}'\n" for name, value in quoted.items())
            (self._server.data / "postgresql.conf").write_text(text, encoding="utf-8")
        self.start()

    def start(self) -> None:
        try:
            self._server.start()
        except ServerError as error:
            raise ServerError(f"{self.name}: {error}") from None

    def stop(self, mode: Literal["fast", "immediate"] = "fast") -> None:
        for session in list(self._sessions):
            session.close()
        self._standing.clear()
        self._server.terminate(signal.SIGINT if mode == "fast" else signal.SIGQUIT)

    def conninfo(self, dbname: str, user: str = "postgres") -> str:
        return make_conninfo(host=str(self.sockets), port=PORT, user=user, dbname=dbname)

    def connect(self, dbname: str) -> Database:
        session = Database(self.name, self.conninfo(dbname))
        self._sessions.add(session)
        return session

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
        self.admin.execute(compose(create, name=name, template=template))

    def drop_database(self, name: str) -> None:
        if name in self._standing:
            self._standing.pop(name).close()
        # FORCE naps 100 ms if a backend of a session that we closed has not quite gone.
        busy = "SELECT count(*) FROM pg_stat_activity WHERE datname = %s"
        deadline = time.monotonic() + 0.1
        while self.admin.value(busy, [name]) and time.monotonic() < deadline:
            time.sleep(0.001)
        self.admin.execute(compose("DROP DATABASE {name} WITH (FORCE)", name=name))

    def reload_with(self, name: str, value: int) -> None:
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

    def roles(self) -> dict[int, str]:
        return processes.roles(self._server.server_pid)

    def log_offset(self) -> int:
        return self.log.stat().st_size if self.log.exists() else 0

    def read_log(self, offset: int, most: int = 4 << 20) -> str:
        if self.log_offset() <= offset:
            return ""
        with self.log.open("rb") as file:
            file.seek(offset)
            return file.read(most).decode(errors="replace")

    def trouble(self, offset: int) -> str | None:
        """The first error or crash in the log from `offset` on, with the lines that follow it."""
        while text := self.read_log(offset):
            if found := _TROUBLE.search(text):
                lines = text[text.rfind("\n", 0, found.start()) + 1 :].splitlines()[:8]
                return f"the log of {self.name}:\n  " + "\n  ".join(lines)
            offset += 4 << 20
        if self._server.server_pid and not self._server.is_alive():
            tail = self.read_log(max(0, self.log_offset() - 2000)).splitlines()[-4:]
            return f"{self.name} has died; its log ends:\n  " + "\n  ".join(tail)
        return None
