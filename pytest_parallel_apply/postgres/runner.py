"""Who runs PostgreSQL's programs, on which CPUs and in what environment."""

import marshal
import os
import pwd
import shutil
import stat
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ..errors import UsageError
from . import launcher


@dataclass(frozen=True)
class Runner:
    user: str | None = None  # set only when we are root
    ids: tuple[int, int, tuple[int, ...]] | None = None
    cpus: tuple[int, ...] = ()

    @classmethod
    def create(cls, user: str | None = None, cpus: Sequence[int] = ()) -> "Runner":
        if cpus and not hasattr(os, "sched_setaffinity"):
            raise UsageError("--pa-cpus needs Linux")
        if missing := set(cpus) - set(usable_cpus()):
            raise UsageError(f"--pa-cpus: CPU {min(missing)} is not one of {usable_cpus()}")
        if user is None and os.geteuid() != 0:
            return cls(cpus=tuple(cpus))
        try:
            entry = pwd.getpwnam(user or "nobody")
        except KeyError:
            raise UsageError(f"there is no user {user or 'nobody'!r}: set --pa-user") from None
        if entry.pw_uid == 0:
            raise UsageError("--pa-user: PostgreSQL does not run as root")
        if entry.pw_uid == os.geteuid():
            return cls(cpus=tuple(cpus))
        if os.geteuid() != 0:
            raise UsageError(f"--pa-user: only root can run the servers as {user}")
        groups = tuple(os.getgrouplist(entry.pw_name, entry.pw_gid))
        return cls(entry.pw_name, (entry.pw_uid, entry.pw_gid, groups), tuple(cpus))

    def command(
        self,
        argv: Sequence[str | Path],
        env: Mapping[str, str],
        log: Path | None = None,
        *,
        folder: Path | None = None,
        has_input: bool = False,
    ) -> list[str]:
        """The command line that runs `argv`. With a `log`, the program is taken for a server."""
        spec = {
            "ids": self.ids,
            "cpus": self.cpus,
            "parent": os.getpid(),
            "log": log and str(log),
            "folder": str(folder or "/"),
            "input": has_input,
            # A process title overwrites the environment, and roles are told apart by title.
            "env": {**env, "LC_ALL": "C", "PA_TITLE_SPACE": " " * 128},
        }
        return [
            sys.executable,
            "-I",
            "-S",
            launcher.__file__,
            marshal.dumps(spec).hex(),
            *map(str, argv),
        ]

    def run(
        self,
        argv: Sequence[str | Path],
        env: Mapping[str, str],
        text: str | None = None,
        folder: Path | None = None,
    ) -> subprocess.CompletedProcess[str]:
        """Run a program to its end, with `text` as its input."""
        command = self.command(argv, env, folder=folder, has_input=text is not None)
        return subprocess.run(
            command, input=text, capture_output=True, encoding="utf-8", errors="replace"
        )

    def start_client(self, argv: Sequence[str], env: Mapping[str, str]) -> subprocess.Popen[str]:
        """A program that ends with its server needs no launcher, and starts ten times sooner."""
        user, group, groups = self.ids or (None, None, None)
        if groups and (setpriv := _setpriv()):
            # To change the user itself, Popen must copy our whole process, and all threads wait.
            ids = [f"--reuid={user}", f"--regid={group}", f"--groups={','.join(map(str, groups))}"]
            argv, user, group, groups = [setpriv, *ids, *argv], None, None, None
        before = usable_cpus()
        if self.cpus:  # of this thread, whose child inherits them
            os.sched_setaffinity(0, self.cpus)
        try:
            return subprocess.Popen(
                argv,
                env=launcher.environment({**env, "LC_ALL": "C"}),
                cwd="/",
                user=user,
                group=group,
                extra_groups=groups,
                start_new_session=True,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                encoding="utf-8",
                errors="replace",
            )
        finally:
            if self.cpus:
                os.sched_setaffinity(0, before)

    @contextmanager
    def as_servers_user(self) -> Iterator[None]:
        """Root in a container may not pin or inspect another user's process, but that user may.

        It changes the whole process, so no other thread may be at work.
        """
        if not self.ids:
            yield
            return
        group = os.getegid()
        os.setegid(self.ids[1])
        os.seteuid(self.ids[0])
        try:
            yield
        finally:
            os.seteuid(0)
            os.setegid(group)

    def give(self, path: Path) -> None:
        """Make `path` the servers' own, with all that is below it."""
        if self.ids:
            for _, _, names, folder in os.fwalk(path):
                for name in (".", *names):
                    os.chown(name, *self.ids[:2], dir_fd=folder, follow_symlinks=False)

    def closed_folder(self, path: Path) -> Path | None:
        """The first folder on the way to `path` that the servers' user cannot enter."""
        if not self.ids:
            return None
        uid, _, groups = self.ids
        for folder in (*reversed(path.parents), path):
            facts = folder.stat()
            bit = stat.S_IXGRP if facts.st_gid in groups else stat.S_IXOTH
            if not facts.st_mode & (stat.S_IXUSR if facts.st_uid == uid else bit):
                return folder
        return None

    def require_reach(self, path: Path) -> None:
        if folder := self.closed_folder(path):
            raise UsageError(
                f"the servers run as {self.user}, who cannot enter {folder} on the way to {path}: "
                f"run `chmod o+x {folder}`, use a place outside it, or set --pa-user"
            )


@cache
def _setpriv() -> str | None:
    """That of util-linux. BusyBox has one that cannot change the user."""
    found = shutil.which("setpriv", path=os.defpath)
    usage = subprocess.run([found, "--help"], capture_output=True).stdout if found else b""
    return found if b"--reuid" in usage else None


def usable_cpus() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))
