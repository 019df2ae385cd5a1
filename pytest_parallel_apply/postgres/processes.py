"""The processes of a cluster: their roles, their CPU time, and ending what is left of them."""

import ctypes
import os
import re
import signal
import time
from array import array
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

WALSENDER, LEADER, WORKERS = "walsender", "leader", "parallel workers"
HAS_PROCFS = Path("/proc/self/schedstat").exists()
_IPC_RMID = 0
_SEGMENTS = Path("/dev/shm")
# A title starts with the user's cluster_name, so it is read from its end.
_WORKER = re.compile(r": logical replication ([a-z ]*)worker for subscription (\d+)[^:]*$")


class Usage(NamedTuple):
    """What a process has used so far. Times are in seconds."""

    cpu: float
    waited_for_cpu: float
    user: float
    system: float
    switches: int


def children(pid: int) -> list[int]:
    with suppress(OSError):  # one read, where psutil scans every process on the machine
        return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    with suppress(psutil.Error):
        return [child.pid for child in psutil.Process(pid).children()]
    return []


def role_of(title: str, subscription: int) -> str | None:
    """The role of a process, if its title says that it works for the subscription with that OID."""
    found = _WORKER.search(title.rstrip())
    if not found or int(found[2]) != subscription:
        return None
    return WORKERS if found[1].startswith("parallel") else LEADER


def workers(postmaster: int | None, subscription: int) -> dict[int, str]:
    """A subscription's processes, by their titles: that works while they are stopped."""
    found = {}
    for pid in children(postmaster) if postmaster else []:
        with suppress(psutil.Error):
            if role := role_of(" ".join(psutil.Process(pid).cmdline()), subscription):
                found[pid] = role
    return found


def titles(postmaster: int) -> list[str]:
    """What each of a server's processes is, such as "walsender"."""
    found = []
    for pid in children(postmaster):
        with suppress(psutil.Error):
            title = " ".join(psutil.Process(pid).cmdline()).partition(": ")[2]
            found.append(re.split(r" postgres | \d| for ", title)[0].strip())
    return [title for title in found if title and title != "io worker"]


def usage(pid: int) -> Usage | None:
    try:
        process = psutil.Process(pid)
        times, switches = process.cpu_times(), sum(process.num_ctx_switches())
    except psutil.Error:
        return None
    # User and system time count whole ticks of 10 ms; the scheduler counts nanoseconds.
    cpu, waited = _schedule(pid) or (times.user + times.system, 0.0)
    return Usage(cpu, waited, times.user, times.system, switches)


def reaped_usage(postmaster: int) -> Usage:
    """That of all the children that have exited."""
    times = psutil.Process(postmaster).cpu_times()
    user, system = times.children_user, times.children_system
    return Usage(user + system, 0.0, user, system, 0)


def server_cpu(postmaster: int) -> float:
    """The seconds that all of a server's processes have used, those that have ended too."""
    alive = filter(None, map(usage, children(postmaster)))
    return sum(each.cpu for each in alive) + reaped_usage(postmaster).cpu


def private_bytes(pid: int) -> int | None:
    """Resident memory that is neither shared buffers nor a file; None without procfs.

    It is quick, but Linux 6.2 to 6.15 may be some megabytes behind in counting it.
    """
    if not HAS_PROCFS:
        return None
    try:
        _, resident, shared, *_ = Path(f"/proc/{pid}/statm").read_bytes().split()
    except (OSError, ValueError):
        return 0
    return (int(resident) - int(shared)) * os.sysconf("SC_PAGE_SIZE")


def exact_private_bytes(pid: int) -> int | None:
    """The same from the page tables, which takes milliseconds; None if we may not read them."""
    try:
        text = Path(f"/proc/{pid}/smaps_rollup").read_text()
    except OSError:
        return None
    found = re.search(r"^Anonymous: +(\d+) kB", text, re.MULTILINE)
    return int(found[1]) << 10 if found else None


def is_stopped(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() == psutil.STATUS_STOPPED
    except psutil.Error:
        return False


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


def let_run_briefly(pid: int) -> None:
    """Continue a stopped process, and stop it again once it has had a CPU."""
    before, deadline = _schedule(pid), time.monotonic() + 0.2
    send([pid], signal.SIGCONT)
    time.sleep(0.0005)
    while before and _schedule(pid) == before and time.monotonic() < deadline:
        time.sleep(0.0005)
    send([pid], signal.SIGSTOP)


def end_strays(folder: Path) -> None:
    """Kill the server processes that still work in `folder`, which a killed postmaster leaves."""
    strays = []
    for process in psutil.process_iter(["name"]):
        with suppress(psutil.Error):
            server = process.info["name"].startswith(("postgres", "callgrind"))
            if server and Path(process.cwd()).is_relative_to(folder):
                process.kill()
                strays.append(process)
    deadline = time.monotonic() + 5
    for process in strays:
        with suppress(psutil.Error):
            while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.005)


def open_segments(pids: Iterable[int]) -> list[Path]:
    """Dynamic shared memory that these processes are setting up. Their server knows of none yet."""
    found = []
    for pid in pids:
        with suppress(OSError):
            found += [link.readlink() for link in Path(f"/proc/{pid}/fd").iterdir()]
    return [path for path in found if path.match(f"{_SEGMENTS}/PostgreSQL.*")]


def free_shared_memory(pid_file: Path) -> None:
    """Remove the System V segment that a killed postmaster noted, and its dynamic segments."""
    with suppress(OSError, IndexError, ValueError):
        key, segment = map(int, pid_file.read_text().splitlines()[6].split())
        libc = ctypes.CDLL(None)
        if libc.shmget(ctypes.c_int(key), ctypes.c_size_t(0), 0) != segment:
            return
        libc.shmat.restype = ctypes.c_ssize_t
        if (address := libc.shmat(segment, None, 0)) != -1:
            header = ctypes.string_at(address, 48)
            libc.shmdt(ctypes.c_void_p(address))
            # The header has the handle of a control segment, which has those of the others.
            owner = pid_file.stat().st_uid
            for control in _segments_named_in(header, owner):
                for path in (*_segments_named_in(control.read_bytes(), owner), control):
                    path.unlink(missing_ok=True)
        libc.shmctl(segment, _IPC_RMID, None)


def _segments_named_in(data: bytes, owner: int) -> list[Path]:
    """A handle is a random 32-bit number, so finding it needs no knowledge of the layout."""
    paths = (_SEGMENTS / f"PostgreSQL.{word}" for word in set(array("I", data)))
    return [path for path in paths if path.exists() and path.stat().st_uid == owner]
