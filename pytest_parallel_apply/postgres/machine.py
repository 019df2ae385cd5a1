"""This machine: what it has, and whose turn it is to use it."""

import fcntl
import math
import os
import platform
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path, PurePath

import psutil

from ..errors import UsageError
from ..record import Machine
from .runner import usable_cpus

# Not under TMPDIR: runs with different environments must still meet here.
_TURN = Path("/tmp/pytest-parallel-apply.lock")
_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")


def _read(path: str | Path) -> str:
    try:
        return Path(path).read_text(errors="replace")
    except OSError:
        return ""


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of our control group and of those above it, in cgroup v2 and v1."""
    for line in _read(_OWN_CGROUPS).splitlines():
        _, controllers, place = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            inner = PurePath(place.lstrip("/"))
            yield from (_CGROUP_ROOT / controllers / part for part in (inner, *inner.parents))


def _container_memory() -> int:
    names = ("memory.max", "memory.limit_in_bytes")
    limits = [_read(folder / name).strip() for folder in _cgroups("memory") for name in names]
    return min((int(limit) for limit in limits if limit.isdigit()), default=2**63)


def cpu_quota() -> float:
    """How many CPUs' time the control groups allow."""
    names = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    texts = (" ".join(_read(folder / name) for name in names) for folder in _cgroups("cpu"))
    quotas = filter(None, (re.fullmatch(r"\s*(\d+)\s+(\d+)\s*", text) for text in texts))
    return min((int(quota[1]) / int(quota[2]) for quota in quotas), default=math.inf)


def total_memory() -> int:
    return min(psutil.virtual_memory().total, _container_memory())


@cache
def runaway_memory() -> int:
    """More than this in one build's replication processes is taken for a defect."""
    return total_memory() // 4


def available_memory() -> int:
    return min(psutil.virtual_memory().available, _container_memory())


def describe(cpus: Sequence[int], storage: str) -> Machine:
    count = math.ceil(min(len(cpus or usable_cpus()), cpu_quota()))
    model = re.search(r"^model name\s*: (.*)", _read("/proc/cpuinfo"), re.MULTILINE)
    return Machine(
        name=platform.node(),
        system=f"{platform.system()} {platform.release()} {platform.machine()}",
        processor=model[1] if model else platform.machine(),
        cpus=count,
        memory_bytes=total_memory(),
        storage=storage,
    )


class OtherWork:
    """The CPU time of all but this process and its descendants, from its creation on."""

    def __init__(self) -> None:
        self._began, self._before = time.monotonic(), self._seconds()

    def _seconds(self) -> float:
        own, used = psutil.Process(), 0.0
        for process in (own, *own.children(recursive=True)):
            with suppress(psutil.Error):
                used += sum(process.cpu_times()[:4])  # with the children that it has reaped
        times = psutil.cpu_times()
        return float(times.user + times.nice + times.system + getattr(times, "steal", 0) - used)

    def cpus(self) -> float:
        return round(max(0, self._seconds() - self._before) / (time.monotonic() - self._began), 2)


@contextmanager
def turn(on_wait: Callable[[], None], alone: bool = True) -> Iterator[None]:
    """Keep other runs on this machine waiting, whoever started them.

    Work that is not timed need not be `alone`: it only keeps out work that is.
    """
    mode = fcntl.LOCK_EX if alone else fcntl.LOCK_SH
    try:
        with suppress(FileExistsError):
            os.close(os.open(_TURN, os.O_CREAT | os.O_EXCL, 0o444))
            _TURN.chmod(0o444)
        lock = os.open(_TURN, os.O_RDONLY | os.O_NOFOLLOW)
    except OSError as error:
        raise UsageError(f"cannot open the lock {_TURN}: {error.strerror}") from None
    try:
        try:
            fcntl.flock(lock, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            on_wait()
            fcntl.flock(lock, mode)
        yield
    finally:
        os.close(lock)
