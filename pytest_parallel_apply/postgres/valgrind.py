"""Running a server under Valgrind's Callgrind, and reading its profiles."""

import os
import re
import shutil
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import UsageError
from . import release
from .runner import Runner

# Natively these never enter the kernel. Valgrind makes system calls of them.
_CLOCKS = re.compile(r"clock_gettime|gettimeofday|^time(_syscall)?$")


def find(runner: Runner) -> Path:
    """The Valgrind on PATH, or else conda-forge's."""
    if found := shutil.which("valgrind"):
        program = Path(found).absolute()
    else:
        try:
            program = release.download("valgrind", "valgrind") / "bin/valgrind"
        except UsageError as error:
            raise UsageError(
                "counting instructions needs Valgrind: install your system's package, as with "
                f"`apt install valgrind` ({error})"
            ) from None
    runner.require_reach(program.parent)
    return program


def wrapper(program: Path, folder: Path, function: str, syscalls: bool = False) -> tuple[str, ...]:
    """Each process writes `folder/PID.N` when it enters `function` for the Nth time."""
    return (
        os.fspath(program),
        "--command-line-only=yes",  # else it reads VALGRIND_OPTS and .valgrindrc
        "--tool=callgrind",
        "--quiet",
        "--vgdb=no",
        "--trace-children=no",
        "--dump-line=no",
        "--separate-recs=1",
        *["--collect-systime=yes"] * syscalls,
        f"--dump-before={function}",
        f"--callgrind-out-file={os.fspath(folder).replace('%', '%%')}/%p",
    )


def is_complete(profile: Path) -> bool:
    return b"\ntotals:" in profile.read_bytes()[-200:]


@dataclass
class Profile:
    """By function, without those of its callees."""

    instructions: Counter[str] = field(default_factory=Counter)
    syscalls: Counter[str] = field(default_factory=Counter)
    calls: Counter[str] = field(default_factory=Counter)  # to it

    @property
    def unfreed(self) -> int:
        """How many more blocks were taken from malloc than were given back."""
        return self.calls["malloc"] + self.calls["calloc"] - self.calls["free"]


def read(text: str) -> Profile:
    names: dict[str, str] = {}
    found = Profile()
    current, callee, after_call = "", "", False
    for line in text.splitlines():
        if line[:1] in "0123456789+-*" and line:
            _, *events = line.split()
            if events and not after_call:
                found.instructions[current] += int(events[0])
                if events[1:] and events[1] != "0" and not _CLOCKS.search(current):
                    found.syscalls[current.partition("@")[0]] += int(events[1])
            after_call = False
        elif line.startswith("calls="):
            found.calls[callee] += int(line[6:].partition(" ")[0])
            after_call = True
        elif named := re.fullmatch(r"(c?)fn=\((\d+)\)(?: (.*))?", line):
            name = names.setdefault(named[2], named[3])
            current, callee = (current, name) if named[1] else (name, callee)
    return found


def functions(profile: str) -> Counter[str]:
    return read(profile).instructions
