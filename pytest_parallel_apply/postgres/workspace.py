"""The folders of one run: choosing their place, and removing them, also after a killed run."""

import fcntl
import itertools
import os
import re
import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from ..errors import UsageError
from . import machine, processes
from .runner import Runner

PREFIX = "pytest-parallel-apply-"
SHARED_MEMORY = Path("/dev/shm")
_SHORT_PLACE = Path("/tmp")
_OWNER = "owner.lock"


@dataclass(frozen=True)
class Needs:
    """In bytes. Files on tmpfs take memory too."""

    files: int
    memory: int


def in_memory(path: Path) -> bool:
    mounts = [m for m in psutil.disk_partitions(all=True) if path.is_relative_to(m.mountpoint)]
    nearest = max(reversed(mounts), key=lambda m: len(m.mountpoint), default=None)
    return nearest is not None and nearest.fstype in ("tmpfs", "ramfs")


def choose_place(chosen: Path | None, needs: Needs, runner: Runner, durable: bool) -> Path:
    """The first place with room: tmpfs if possible, and a real disk for a durable run."""
    memory = machine.available_memory()
    if needs.memory > memory:
        raise UsageError(
            f"this run needs about {size(needs.memory)} of memory and {size(memory)} is free: "
            "choose a smaller profile, or fewer builds or workers"
        )
    if chosen:
        try:
            chosen.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"--pa-work-dir: cannot make {chosen}: {error.strerror}") from None
        runner.require_reach(chosen.resolve())
    defaults = [SHARED_MEMORY, Path(tempfile.gettempdir()), _SHORT_PLACE, Path("/var/tmp")]
    refusals = []
    for place in dict.fromkeys(p.resolve() for p in ([chosen] if chosen else defaults)):
        if not os.access(place, os.W_OK) or runner.closed_folder(place):
            refusals.append(f"{place} is not writable")
            continue
        _sweep(place, runner)
        room = shutil.disk_usage(place).free
        if in_memory(place):
            room = min(room, memory - needs.memory)
        if durable and in_memory(place):
            refusals.append(f"{place} is in memory, and --pa-durable needs a disk")
        elif room < needs.files:
            refusals.append(f"{place} has {size(room)} free")
        else:
            return place
    raise UsageError(
        f"this run needs about {size(needs.files)} for its clusters, but {'; '.join(refusals)}: "
        "set --pa-work-dir, or choose smaller workloads"
    )


def size(count: int) -> str:
    return f"{count / 2**30:.1f} GB" if count >= 2**30 else f"{count >> 20} MB"


class Workspace:
    """Each folder holds a file that its run keeps locked. A free lock marks a stale folder."""

    def __init__(self, place: Path, runner: Runner) -> None:
        self._place = place
        self.runner = runner
        self._locks: list[int] = []
        self._numbers = itertools.count(1)
        self._token = f"{PREFIX}{os.urandom(4).hex()}"
        self.root = place / self._token
        # A socket's path is limited to about 100 bytes, and is split at commas.
        plain = re.fullmatch(r"[\w/.-]{1,70}", str(self.root), re.ASCII)
        self._sockets = self.root if plain else _SHORT_PLACE / f"{self._token}-s"

    def new_folder(self, name: str) -> Path:
        """An empty folder that only the servers' user can enter."""
        return self._new(self.root, name)

    def new_socket_folder(self) -> Path:
        return self._new(self._sockets, "s")

    def _new(self, root: Path, name: str) -> Path:
        if not root.exists():
            _sweep(root.parent, self.runner)
            root.mkdir()
            root.chmod(0o711)
            lock = os.open(root / "claim", os.O_CREAT | os.O_WRONLY, 0o600)
            self._locks.append(lock)
            fcntl.flock(lock, fcntl.LOCK_EX)
            (root / "claim").rename(root / _OWNER)
        folder = root / f"{name}{next(self._numbers)}"
        folder.mkdir(mode=0o700)
        self.runner.give(folder)
        return folder

    def is_full(self) -> bool:
        return shutil.disk_usage(self._place).free < 20 << 20

    def close(self, keep: bool = False) -> None:
        for root in {self.root, self._sockets}:
            if keep and root == self.root:
                (root / _OWNER).unlink(missing_ok=True)
            else:
                remove(root, self.runner)
        while self._locks:
            os.close(self._locks.pop())


def remove(folder: Path, runner: Runner) -> None:
    """Remove a folder of ours, with any process and shared memory that its clusters left."""
    if folder.exists():
        with runner.as_servers_user():
            processes.end_strays(folder)
        if runner.ids:  # an earlier run may have had another user
            processes.end_strays(folder)
        for pid_file in (
            *folder.glob("data/postmaster.pid"),
            *folder.glob("*/data/postmaster.pid"),
        ):
            processes.free_shared_memory(pid_file)
        shutil.rmtree(folder, ignore_errors=True)


def _sweep(place: Path, runner: Runner) -> None:
    for folder in place.glob(f"{PREFIX}*"):
        with suppress(OSError):  # a folder without the file is not ours; a held lock is in use
            if folder.is_symlink() or folder.stat().st_uid != os.geteuid():
                continue
            with (folder / _OWNER).open() as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                remove(folder, runner)
