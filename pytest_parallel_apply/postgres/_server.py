"""testing.postgresql, adapted: no root, no TCP, no `-F`, and a log that survives restarts."""

import os
import signal
import subprocess
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from testing.common.database import Database
from testing.postgresql import Postgresql

from ..errors import ServerError
from . import processes
from .install import Install

PORT = 5432  # only part of the socket's name
# Linux ends a server when the thread that started it ends. This one lasts as long as we do.
_STARTER = ThreadPoolExecutor(1, "pytest-parallel-apply")


class Server(Postgresql):  # type: ignore[misc]
    """A copy of a data directory, and its postmaster."""

    subdirectories = ()

    def __init__(self, install: Install, folder: Path) -> None:
        self.install = install
        self.data = folder / "data"
        self.log = folder / "server.log"
        self.wrapper: Sequence[str] = ()  # a program that runs the postmaster
        super().__init__(
            auto_start=0,
            base_dir=str(folder),
            port=PORT,
            initdb=install.bindir / "initdb",
            postgres=install.bindir / "postgres",
        )

    def copy(self, template: Path) -> None:
        """The library copies file by file in Python, which takes several times as long."""
        command: list[str | Path] = ["cp", "-R", template.absolute(), self.data]
        env = {"PATH": os.pathsep.join([*os.get_exec_path(), os.defpath]), "LC_ALL": "C"}
        answer = subprocess.run(command, env=env, capture_output=True, text=True, errors="replace")
        if answer.returncode:
            raise ServerError(answer.stderr.strip()[:500])
        self.data.chmod(0o700)
        self.setup()

    def initialize_database(self) -> None:
        self.install.runner.give(self.data)

    def get_server_commandline(self) -> list[str]:
        command = [*self.wrapper, self.postgres, "-D", self.data]
        return self.install.runner.command(command, self.install.env, self.log)

    def is_server_available(self) -> bool:
        try:
            lines = (self.data / "postmaster.pid").read_text(errors="replace").splitlines()
        except FileNotFoundError:
            return False
        return len(lines) > 7 and lines[0] == str(self.server_pid) and lines[7].strip() == "ready"

    def launch(self) -> None:
        _STARTER.submit(self.start).result()

    def wait_booting(self) -> None:
        """`wait_until_ready` does that, so that several servers can start at once."""

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + 300
        while not self.is_server_available():
            if not self.is_alive() or time.monotonic() > deadline:
                log = self.log.read_text(errors="replace") if self.log.exists() else ""
                tail = "\n  ".join((self.read_bootlog() + log).splitlines()[-8:])
                raise ServerError(f"the server did not start:\n  {tail}")
            time.sleep(0.003)

    def poststart(self) -> None:
        """The library would create a database here, over TCP."""

    def send(self, number: int) -> None:
        """Signal the postmaster, and let any stopped process of its hear of it."""
        if self.is_alive():
            children = processes.children(self.server_pid)
            if number == signal.SIGQUIT:  # a segment that is half made would stay for ever
                processes.send(children, signal.SIGSTOP)
                for segment in processes.open_segments(children):
                    segment.unlink(missing_ok=True)
                processes.send(children, number)
            self.child_process.send_signal(number)
            processes.send(children, signal.SIGCONT)
            self.child_process.send_signal(signal.SIGCONT)

    def terminate(self, number: int = signal.SIGQUIT) -> None:
        """Send the signal that was asked for, where the library always sends SIGINT."""
        self.send(number)
        deadline = time.monotonic() + (10 if number == signal.SIGQUIT else 120)
        while self.is_alive() and time.monotonic() < deadline:
            time.sleep(0.001)
        if self.is_alive():
            self.child_process.kill()
            self.child_process.wait()
        Database.terminate(self, number)

    def __del__(self) -> None:
        """Servers are stopped by their owner, never by the garbage collector."""
