"""This machine: what it has, and whose turn it is to use it."""

import fcntl
import math
import os
import platform
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from ..errors import UsageError
from ..record import Machine
from .runner import usable_cpus

# Not under TMPDIR: runs with different environments must still meet here.
_TURN = Path("/tmp/pytest-parallel-apply.lock")


def _read(path: str) -> str:
    try:
        return Path(path).read_text(errors="replace")
    except OSError:
        return ""


def _container_memory() -> int:
    limit = _read("/sys/fs/cgroup/memory.max").strip()
    return int(limit) if limit.isdigit() else 2**63


def total_memory() -> int:
    return min(psutil.virtual_memory().total, _container_memory())


def available_memory() -> int:
    return min(psutil.virtual_memory().available, _container_memory())


def describe(cpus: Sequence[int], storage: str) -> Machine:
    count = len(cpus or usable_cpus())
    if quota := re.fullmatch(r"(\d+) (\d+)\s*", _read("/sys/fs/cgroup/cpu.max")):
        count = min(count, math.ceil(int(quota[1]) / int(quota[2])))
    model = re.search(r"^model name\s*: (.*)", _read("/proc/cpuinfo"), re.MULTILINE)
    return Machine(
        name=platform.node(),
        system=f"{platform.system()} {platform.release()} {platform.machine()}",
        processor=model[1] if model else platform.machine(),
        cpus=count,
        memory_bytes=total_memory(),
        storage=storage,
    )


@contextmanager
def turn(on_wait: Callable[[], None]) -> Iterator[None]:
    """Keep other runs on this machine waiting, whoever started them."""
    try:
        with suppress(FileExistsError):
            os.close(os.open(_TURN, os.O_CREAT | os.O_EXCL, 0o444))
            _TURN.chmod(0o444)
        lock = os.open(_TURN, os.O_RDONLY | os.O_NOFOLLOW)
    except OSError as error:
        raise UsageError(f"cannot open the lock {_TURN}: {error.strerror}") from None
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            on_wait()
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield
    finally:
        os.close(lock)
