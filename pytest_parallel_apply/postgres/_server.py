"""testing.postgresql, adapted: no root, no TCP, no `-F`, and a log that survives restarts."""

import signal
import subprocess
import time
from pathlib import Path

from testing.common.database import Database
from testing.postgresql import Postgresql

from ..errors import ServerError
from . import processes
from .install import Install

PORT = 5432  # only part of the socket's name


class Server(Postgresql):  # type: ignore[misc]
    """A data directory and its postmaster. Without a `seed` to copy, `setup` runs initdb."""

    subdirectories = ()

    def __init__(self, install: Install, folder: Path, seed: Path | None = None) -> None:
        self.install = install
        self.data = folder / "data"
        self.log = folder / "server.log"
        super().__init__(
            auto_start=0,
            base_dir=str(folder),
            port=PORT,
            copy_data_from=seed,
            initdb=install.bindir / "initdb",
            postgres=install.bindir / "postgres",
        )

    def initialize_database(self) -> None:
        if self.data.exists():
            self.install.runner.give(self.data)
            return
        options = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C"]
        if self.install.major >= 18:
            options.append("--no-data-checksums")  # as in the versions before
        command = [self.initdb, "--no-sync", *options, "--pgdata", self.data]
        answer = self.install.runner.run(command, self.install.env)
        if answer.returncode:
            raise ServerError(f"{self.initdb} failed: {answer.stderr.strip()}")

    def get_server_commandline(self) -> list[str]:
        command = [self.postgres, "-D", self.data]
        return self.install.runner.command(command, self.install.env, self.log)

    def is_server_available(self) -> bool:
        try:
            lines = (self.data / "postmaster.pid").read_text(errors="replace").splitlines()
        except FileNotFoundError:
            return False
        return len(lines) > 7 and lines[0] == str(self.server_pid) and lines[7].strip() == "ready"

    def wait_booting(self) -> None:
        """As the library's, but without its naps of 100 ms, and with time for recovery."""
        deadline = time.monotonic() + 300
        while not self.is_server_available():
            if not self.is_alive() or time.monotonic() > deadline:
                log = self.log.read_text(errors="replace") if self.log.exists() else ""
                tail = "\n  ".join((self.read_bootlog() + log).splitlines()[-8:])
                raise ServerError(f"the server did not start:\n  {tail}")
            time.sleep(0.003)

    def poststart(self) -> None:
        """The library would create a database here, over TCP."""

    def terminate(self, number: int = signal.SIGQUIT) -> None:
        """Send the signal that was asked for, where the library always sends SIGINT."""
        if self.is_alive():
            processes.send(processes.children(self.server_pid), signal.SIGCONT)
            self.child_process.send_signal(number)
            self.child_process.send_signal(signal.SIGCONT)
            try:
                self.child_process.wait(10 if number == signal.SIGQUIT else 120)
            except subprocess.TimeoutExpired:
                number = signal.SIGKILL
        Database.terminate(self, number)

    def __del__(self) -> None:
        """Servers are stopped by their owner, never by the garbage collector."""
