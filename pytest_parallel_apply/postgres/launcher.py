"""Run a PostgreSQL program under our conditions: `python -I -S launcher.py SPEC PROGRAM ARG...`.

It drops root, pins CPUs, cleans the environment, leaves the terminal's process group and ties
the program's life to ours. It runs as a script, so it imports only the standard library, and little
of that: json alone would add a third to its time.
"""

import ctypes
import marshal
import os
import resource
import signal
import sys

_PR_SET_PDEATHSIG = 1
_DESCRIPTORS = 65536
_DROPPED = ("PG", "LC_", "LANG", "TMPDIR")


def environment(given: dict[str, str]) -> dict[str, str]:
    return {k: v for k, v in os.environ.items() if not k.startswith(_DROPPED)} | given


def main() -> None:
    spec, command = marshal.loads(bytes.fromhex(sys.argv[1])), sys.argv[2:]
    os.setsid()
    if not spec["input"]:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    if spec["cpus"]:
        os.sched_setaffinity(0, spec["cpus"])
    if spec["log"]:  # a server that leaks descriptors should last until that has been measured
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _DESCRIPTORS if hard == resource.RLIM_INFINITY else min(_DESCRIPTORS, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    if spec["ids"]:
        uid, gid, groups = spec["ids"]
        os.setgroups(groups)
        os.setgid(gid)
        os.setuid(uid)
    if spec["log"]:
        log = os.open(spec["log"], os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        os.dup2(log, 1)
        os.dup2(log, 2)
    for number in (signal.SIGQUIT, signal.SIGINT, signal.SIGPIPE):
        signal.signal(number, signal.SIG_DFL)  # a shell's background job inherits them ignored
    if sys.platform == "linux":
        # A change of user clears the parent-death signal, so it is set last.
        death = signal.SIGQUIT if spec["log"] else signal.SIGKILL
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(death), 0, 0, 0)
    if os.getppid() != spec["parent"]:
        sys.exit("the process that started this one is gone")
    os.chdir(spec["folder"])
    try:
        os.execve(command[0], command, environment(spec["env"]))
    except OSError as error:
        sys.exit(f"cannot run {command[0]}: {error.strerror}")


if __name__ == "__main__":
    main()
