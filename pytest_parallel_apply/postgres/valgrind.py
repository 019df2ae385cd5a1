"""Running a server under Valgrind's Callgrind, and reading its profiles."""

import os
import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from ..errors import UsageError
from . import release
from .runner import Runner

# Natively these never enter the kernel. Valgrind makes system calls of them.
_CLOCKS = re.compile(r"clock_gettime|gettimeofday|^time(_syscall)?$")
# Callgrind counts `rep movsb` and `rep stosb` once for each byte, so that a memset of 2,100 bytes
# would count 17 times as much as one of 2,000. With these thresholds glibc uses neither.
_TUNABLES = "GLIBC_TUNABLES=" + ":".join(
    f"glibc.cpu.x86_rep_{name}_threshold=0x7fffffff" for name in ("movsb", "stosb")
)
_NAMED = re.compile(r"\nc?fn=\((\d+)\) (.*)")
_CALL = re.compile(r"\ncfn=\((\d+)\).*\ncalls=(\d+).*\n\S+ ?(\d*)")
_COST_OF_A_CALL = re.compile(r"\ncalls=.*\n.*")
_COST = re.compile(r"\n([\d+*-]\S*) (\d+)")
_SYSTEM_CALLS = re.compile(r"\n[\d+*-]\S* \d+ ([1-9]\d*)")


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


def wrapper(
    program: Path, folder: Path, function: str = "", addresses: bool = False, each: bool = False
) -> tuple[str, ...]:
    """A process writes `folder/PID.N` when it enters `function` the Nth time, and `PID` at last.

    With `each`, a process counts from its own start, and not from that of the postmaster.
    """
    options = [
        "--command-line-only=yes",  # else it reads VALGRIND_OPTS and .valgrindrc
        "--tool=callgrind",
        "--quiet",
        "--sigill-diagnostics=yes",  # or an instruction that it lacks would look like a crash
        "--vgdb=no",
        "--trace-children=no",
        "--dump-line=no",
        "--separate-recs=1",
        "--collect-systime=yes",
        f"--callgrind-out-file={os.fspath(folder).replace('%', '%%')}/%p",
    ]
    if addresses:
        options += ["--dump-instr=yes", "--compress-pos=no"]
    if function:
        options.append(f"--dump-before={function}")
    if each:
        options.append("--zero-before=InitPostmasterChild")
    return shutil.which("env", path=os.defpath) or "env", _TUNABLES, os.fspath(program), *options


def is_complete(profile: Path) -> bool:
    return profile.exists() and b"\ntotals:" in profile.read_bytes()[-200:]


@dataclass
class Profile:
    """By function, without those of its callees."""

    instructions: Counter[str] = field(default_factory=Counter)
    syscalls: Counter[str] = field(default_factory=Counter)
    calls: Counter[str] = field(default_factory=Counter)  # to it
    inclusive: Counter[str] = field(default_factory=Counter)  # in those calls, with its callees

    @classmethod
    def sum(cls, profiles: Iterable["Profile"]) -> "Profile":
        total = cls()
        for profile in profiles:
            for name, counts in vars(profile).items():
                getattr(total, name).update(counts)
        return total

    @property
    def unfreed(self) -> int:
        """How many more blocks were taken from malloc than were given back."""
        return self.calls["malloc"] + self.calls["calloc"] - self.calls["free"]


def _blocks(text: str, names: dict[str, str]) -> Iterator[tuple[str, str]]:
    """Each function, with a part of the profile that is about it."""
    for block in f"\n{text}".split("\nfn=(")[1:]:
        yield names[block.partition(")")[0]], block


def read(text: str) -> Profile:
    names, found = dict(_NAMED.findall(f"\n{text}")), Profile()
    for callee, count, cost in _CALL.findall(text):
        found.calls[names[callee]] += int(count)
        found.inclusive[names[callee]] += int(cost or 0)
    for name, block in _blocks(_COST_OF_A_CALL.sub("", text), names):
        found.instructions[name] += sum(int(count) for _, count in _COST.findall(block))
        if (calls := _SYSTEM_CALLS.findall(block)) and not _CLOCKS.search(name):
            found.syscalls[name.partition("@")[0]] += sum(map(int, calls))
    found.instructions = +found.instructions
    return found


@cache
def base_name(symbol: str) -> str:
    """The function of which the compiler has made `symbol`, such as `f` for `f.part.0`."""
    return re.split(r"[.'@]", symbol)[0]


def executed(text: str, wanted: Container[str]) -> dict[str, Counter[int]]:
    """For each of those functions, its instructions by their address, or at 0 if it has none."""
    names = {number: base_name(name) for number, name in _NAMED.findall(f"\n{text}")}
    found: dict[str, Counter[int]] = defaultdict(Counter)
    for name, block in _blocks(text, names):
        for place, count in _COST.findall(_COST_OF_A_CALL.sub("", block)) if name in wanted else ():
            found[name][int(place, 16) if place.startswith("0x") else 0] += int(count)
    return found


def names(text: str) -> set[str]:
    """The functions that ran."""
    return {base_name(name) for _, name in _NAMED.findall(f"\n{text}")}
