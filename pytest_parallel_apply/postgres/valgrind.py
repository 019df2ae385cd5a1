"""Running a server under Valgrind's Callgrind, and reading its profiles."""

import os
import re
import shutil
from collections import Counter
from pathlib import Path

from ..errors import UsageError
from . import release
from .runner import Runner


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


def wrapper(program: Path, folder: Path, function: str) -> tuple[str, ...]:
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
        f"--dump-before={function}",
        f"--callgrind-out-file={os.fspath(folder).replace('%', '%%')}/%p",
    )


def functions(profile: str) -> Counter[str]:
    """The instructions that each function ran itself, without those of its callees."""
    names: dict[str, str] = {}
    counts: Counter[str] = Counter()
    current, after_call = "", False
    for line in profile.splitlines():
        if named := re.fullmatch(r"(c?)fn=\((\d+)\)(?: (.*))?", line):
            name = names.setdefault(named[2], named[3])
            current = current if named[1] else name
        elif line.startswith("calls="):
            after_call = True
        elif line[:1].isdigit() or line[:1] in ("+", "-", "*"):
            if not after_call:
                counts[current] += int(line.partition(" ")[2] or 0)
            after_call = False
    return counts
