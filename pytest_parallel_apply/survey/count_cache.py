"""A build's counts, kept between runs under a key that covers all that could change them.

A kept count may clear a workload. It never fails one, because whatever differs is counted again on
both builds. No time, sleep or peak is kept.
"""

import hashlib
import os
import re
import subprocess
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec

from ..postgres import release
from ..postgres.build import Build
from ..postgres.install import Install, file_checksum
from ..record import Sample, write_atomically
from .facts import FACTS
from .runs import Reading, Run

MOST_BYTES = 200 << 20
_NO_TIME = 1e-6  # a sample must have some seconds


class _Count(msgspec.Struct, array_like=True):
    transactions: int
    values: dict[str, float]
    functions: dict[str, float]
    syscalls: dict[str, float]
    own_costs: dict[str, tuple[float, float]]


class _Kept(msgspec.Struct, array_like=True):
    counts: list[_Count]
    functions: set[str]


def folder() -> Path:
    return release.cache_folder() / "counts"


def parts_of_the_key(
    run: Run, build: Build, settings: Iterable[Mapping[str, str]], valgrind: Path
) -> dict[str, object]:
    """`settings` are all that the nodes and the subscription run with."""
    chosen = [dict(each) for each in settings]
    installs = build.publisher, build.subscriber
    return {
        "install": [install.contents for install in installs],
        "libraries": [_libraries(install) for install in installs],
        "valgrind": _output(str(valgrind), "--version"),
        "processor": _processor(),
        "settings": chosen,
        "loaded files": _files_named_in(chosen),
        "plugin": _own_source(),
        "stream": [(recipe.name, recipe.fingerprint) for recipe in run.stream.recipes],
        "run": (run.instrument, run.workers, run.stream.profile.name),
    }


def key_of(parts: Mapping[str, object]) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def load(key: str, run: Run) -> dict[str, Reading] | None:
    """None unless the entry is whole, and was written under this key."""
    path = folder() / key
    try:
        seal, _, data = path.read_bytes().partition(b"\n")
        if seal != _seal(key, data):
            return None
        kept = msgspec.json.decode(data, type=dict[str, _Kept])
    except (OSError, msgspec.DecodeError):
        return None
    with suppress(OSError):  # a cache that we may only read still serves
        os.utime(path)
    place = {"build": run.build, "workers": 0, "family": FACTS.family, "round": 0}

    def sample(name: str, count: _Count) -> Sample:
        fields = {**place, **msgspec.structs.asdict(count), "workload": name}
        return msgspec.convert({**fields, "seconds": _NO_TIME, "reused": True}, Sample)

    return {
        name: Reading([sample(name, count) for count in each.counts], each.functions)
        for name, each in kept.items()
    }


def store(key: str, readings: Mapping[str, Reading]) -> None:
    kept = {
        name: _Kept(
            [
                _Count(s.transactions, s.values, s.functions, s.syscalls, s.own_costs)
                for s in each.samples
            ],
            each.functions,
        )
        for name, each in readings.items()
    }
    data = msgspec.json.encode(kept)
    with suppress(OSError):  # without the cache, the next run only takes longer
        folder().mkdir(parents=True, exist_ok=True)
        write_atomically(folder() / key, _seal(key, data) + b"\n" + data)
        release.trim(folder(), MOST_BYTES)


def _seal(key: str, data: bytes) -> bytes:
    return hashlib.sha256(key.encode() + data).hexdigest().encode()


def _libraries(install: Install) -> list[str]:
    """The checksums of the shared libraries that the server is linked with, libc among them."""
    return _linked(str(install.bindir / "postgres"), tuple(install.env.items()))


@cache
def _linked(program: str, env: tuple[tuple[str, str], ...]) -> list[str]:
    paths = re.findall(r"(/.*) \(0x", _output("ldd", program, env=env))
    return sorted(file_checksum(Path(path)) for path in paths)


@cache
def _output(*command: str, env: tuple[tuple[str, str], ...] = ()) -> str:
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", env=os.environ | dict(env)
        )
    except OSError:
        return ""
    return done.stdout


@cache
def _processor() -> list[str]:
    """glibc and PostgreSQL choose their routines by these."""
    with suppress(OSError):
        first = Path("/proc/cpuinfo").read_text().partition("\n\n")[0]
        return re.findall(r"^(?:model name|flags|Features|CPU part)\s*:.*", first, re.MULTILINE)
    return [os.uname().machine]


def _files_named_in(settings: Iterable[Mapping[str, str]]) -> list[str]:
    """A preloaded library may lie outside the install."""
    words = (w.strip(' "') for each in settings for text in each.values() for w in text.split(","))
    paths = (Path(word + end) for word in words if word.startswith("/") for end in ("", ".so"))
    return [file_checksum(path) for path in paths if os.path.isfile(path)]


@cache
def _own_source() -> str:
    """It sets the sizes of the steps, their seed and the way of counting."""
    package = Path(__file__).parents[1]
    return key_of({"source": [file_checksum(path) for path in sorted(package.rglob("*.py"))]})
