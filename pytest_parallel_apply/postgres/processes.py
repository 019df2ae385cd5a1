"""The processes of a cluster: their roles, their CPU time, and ending what is left of them."""

import ctypes
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

WALSENDER, LEADER, WORKERS = "walsender", "leader", "parallel workers"
HAS_PROCFS = Path("/proc/self/schedstat").exists()
_IPC_RMID = 0


def children(pid: int) -> list[int]:
    with suppress(OSError):  # one read, where psutil scans every process on the machine
        return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    with suppress(psutil.Error):
        return [child.pid for child in psutil.Process(pid).children()]
    return []


def roles(postmaster: int | None) -> dict[int, str]:
    """The replication processes of a postmaster, by title: that works while they are stopped."""
    found = {}
    for pid in children(postmaster) if postmaster else []:
        with suppress(psutil.Error):
            title = " ".join(psutil.Process(pid).cmdline())
            if "walsender" in title:
                found[pid] = WALSENDER
            elif "logical replication" in title and "worker" in title:
                found[pid] = WORKERS if "parallel" in title else LEADER
    return found


def cpu_seconds(postmaster: int) -> dict[str, float]:
    """CPU time so far by role. Children that have exited count as parallel workers.

    Releases end spare workers in mid-drain, and no other process exits while one is timed.
    """

    def reaped() -> float:
        times = psutil.Process(postmaster).cpu_times()
        return times.children_user + times.children_system

    for _ in range(5):
        before = reaped()
        totals = {WALSENDER: 0.0, LEADER: 0.0, WORKERS: before}
        for pid, role in roles(postmaster).items():
            with suppress(psutil.Error):
                times = psutil.Process(pid).cpu_times()
                # Those count whole ticks of 10 ms, which a worker that mostly sleeps may not reach.
                totals[role] += max(times.user + times.system, (_schedule(pid) or [0])[0])
        if reaped() == before:  # else a worker was counted twice or not at all
            break
    return totals


def _schedule(pid: int) -> tuple[float, float] | None:
    """The seconds that a process has run, and has waited for a CPU."""
    try:
        running, waiting, _ = Path(f"/proc/{pid}/schedstat").read_text().split()
    except (OSError, ValueError):
        return None
    return int(running) / 1e9, int(waiting) / 1e9


def runnable_seconds(pid: int) -> float | None:
    """How long a process has run or waited for a CPU; None if it is gone."""
    return sum(found) if (found := _schedule(pid)) else None


def state(pid: int) -> tuple[str, str] | None:
    """A process's state letter, and the kernel function that it sleeps in if we may know."""
    try:
        letter = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except (OSError, IndexError):
        return None
    try:
        return letter, Path(f"/proc/{pid}/wchan").read_text()
    except OSError:
        return letter, ""


def send(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def end_strays(folder: Path) -> None:
    """Kill the server processes that still work in `folder`, which a killed postmaster leaves."""
    strays = []
    for process in psutil.process_iter(["name"]):
        with suppress(psutil.Error):
            if process.info["name"] == "postgres" and Path(process.cwd()).is_relative_to(folder):
                process.kill()
                strays.append(process)
    deadline = time.monotonic() + 5
    for process in strays:
        with suppress(psutil.Error):
            while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.005)


def free_shared_memory(pid_file: Path) -> None:
    """Remove the System V segment that a killed postmaster noted in its lock file."""
    with suppress(OSError, IndexError, ValueError):
        key, segment = map(int, pid_file.read_text().splitlines()[6].split())
        libc = ctypes.CDLL(None)
        if libc.shmget(ctypes.c_int(key), ctypes.c_size_t(0), 0) == segment:
            libc.shmctl(segment, _IPC_RMID, None)
