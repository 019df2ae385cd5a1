"""An installed PostgreSQL: finding it, and what it says of itself without starting a server."""

import hashlib
import os
import re
import sys
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from subprocess import CompletedProcess

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from ..errors import UsageError
from ..settings.parsing import nearest
from . import release
from .runner import Runner

OLDEST = 15
_PROGRAMS = ("postgres", "initdb", "pgbench", "psql")
_LIBRARY_PATH = "DYLD_LIBRARY_PATH" if sys.platform == "darwin" else "LD_LIBRARY_PATH"


@dataclass(frozen=True)
class Install:
    bindir: Path
    runner: Runner
    env: Mapping[str, str]
    version: str
    major: int
    configure: str
    assertions: bool
    optimised: bool | None
    settings: frozenset[str]  # the names that the server knows, but for developer options
    initdb_options: frozenset[str]
    checksum: str  # of the server's program
    code_flags: frozenset[str] = frozenset()  # those of the compiler that shape the code

    @property
    def has_parallel_apply(self) -> bool:
        return "max_parallel_apply_workers_per_subscription" in self.settings

    @property
    def released(self) -> bool:
        return bool(re.match(r"\d+\.\d", self.version))

    @cached_property
    def has_symbols(self) -> bool:
        """Without them, a profiler gives one function's work the name of another."""
        try:
            with (self.bindir / "postgres").open("rb") as file:
                return bool(ELFFile(file).has_section(".symtab"))
        except ELFError:
            return False

    @cached_property
    def compiler(self) -> str:
        """As the program names it. The objects of the C library's start-up come first."""
        try:
            with (self.bindir / "postgres").open("rb") as file:
                section = ELFFile(file).get_section_by_name(".comment")
                names = section.data().decode(errors="replace").split("\0") if section else []
        except ELFError:
            return ""
        return next(filter(None, reversed(names)), "")

    def check_settings(self, settings: Mapping[str, str]) -> None:
        """Have the server's own parser refuse an unknown name or a bad value."""
        if not settings:
            return
        options = [f"-c{name}={value}" for name, value in settings.items()]
        ok, output = _show(self.bindir, self.runner, self.env, "port", *options)
        if ok:
            return
        cause = " ".join(re.findall(r"(?:FATAL|DETAIL|HINT): +(.*)", output)) or output
        if unknown := re.search(r'unrecognized configuration parameter "(.*)"', cause):
            cause += nearest(unknown[1], self.settings)
        raise UsageError(f"PostgreSQL {self.version}: {cause}")


def find(where: str, runner: Runner) -> Install:
    """The install that `where` names: a release such as `pg18`, or a path in or above it."""
    path = release.fetch(where) if release.is_release(where) else Path(where).expanduser()
    bindir = _bindir(path)
    runner.require_reach(bindir)
    env = _library_env(bindir.parent)
    with ThreadPoolExecutor() as pool:

        def ask(program: str, option: str) -> Future[CompletedProcess[str]]:
            return pool.submit(runner.run, [bindir / program, option], env)

        banners = {name: ask(name, "--version") for name in ("postgres", "pgbench", "psql")}
        banners["initdb"] = ask("initdb", "--help")
        listing = ask("postgres", "--describe-config")
        flags = [ask("pg_config", option) for option in ("--configure", "--cflags")]
        ok, shown = _show(bindir, runner, env, "debug_assertions")
    for name, future in banners.items():
        if (answer := future.result()).returncode:
            raise UsageError(f"{bindir / name} does not run: {answer.stderr.strip()}")
        if name == "postgres":
            version, major = parse_version(answer.stdout)
            if major < OLDEST:
                raise UsageError(f"{bindir} has PostgreSQL {version}; {OLDEST} or later is needed")
    if not ok:
        raise UsageError(f"{bindir / 'postgres'} does not run: {shown}")
    configure, cflags = (future.result().stdout.strip() for future in flags)
    return Install(
        bindir,
        runner,
        env,
        version,
        major,
        configure,
        assertions=shown == "on",
        optimised=is_optimised(configure, cflags),
        settings=frozenset(re.findall(r"^\w+", listing.result().stdout, re.MULTILINE)),
        initdb_options=frozenset(re.findall(r"--[\w-]+", banners["initdb"].result().stdout)),
        checksum=_checksum(bindir, where, version),
        code_flags=frozenset(re.findall(r"(?<!\S)-[Ofm][^\s/]*(?!\S)", cflags)),
    )


def _checksum(bindir: Path, where: str, version: str) -> str:
    """A download has its folder's path written into it, so its version has to stand for it."""
    if release.is_release(where):
        return f"conda-forge {version}"
    return hashlib.sha256((bindir / "postgres").read_bytes()).hexdigest()[:16]


def parse_version(banner: str) -> tuple[str, int]:
    found = re.search(r"\(PostgreSQL\) ((\d+).*)", banner)
    if not found:
        raise UsageError(f"cannot read a PostgreSQL version from {banner.strip()!r}")
    return found[1].strip(), int(found[2])


def is_optimised(configure: str, cflags: str) -> bool | None:
    """None if it cannot be told: meson keeps its optimisation level out of pg_config."""
    if levels := re.findall(r"(?:^|\s)-O(\w*)", cflags):
        return levels[-1] not in ("0", "g")
    return False if configure and cflags else None


def _bindir(path: Path) -> Path:
    try:
        path = path.resolve(strict=True)
    except (OSError, RuntimeError):
        hint = nearest(path.name, release.NAMES, cutoff=0.5) if len(path.name) < 13 else ""
        raise UsageError(f"{path} does not exist, or cannot be reached{hint}") from None
    folders = [path.parent] if path.is_file() else [path, path / "bin"]
    for staged in (path, path / "tmp_install"):
        if staged.name == "tmp_install":
            folders += sorted(found.parent for found in staged.glob("**/bin/postgres"))
    for folder in folders:
        if (folder / "postgres").is_file():
            bindir = (folder / "postgres").resolve().parent
            if missing := [name for name in _PROGRAMS if not (bindir / name).is_file()]:
                raise UsageError(f"{bindir} has no {' or '.join(missing)}; is it fully installed?")
            return bindir
    if any((folder / "psql").exists() for folder in folders):
        raise UsageError(f"{path} has client programs only, and no postgres server")
    raise UsageError(f"{path} holds no postgres program, nor a bin folder with one")


def _library_env(prefix: Path) -> dict[str, str]:
    """Put the install's own libpq first: a moved or staged install has the wrong run path."""
    patterns = ("lib*/libpq.*", "lib/*/libpq.*")
    folders = sorted({str(found.parent) for p in patterns for found in prefix.glob(p)})
    folders += filter(None, [os.environ.get(_LIBRARY_PATH)])
    return {_LIBRARY_PATH: os.pathsep.join(folders)} if folders else {}


def _show(
    bindir: Path, runner: Runner, env: Mapping[str, str], name: str, *options: str
) -> tuple[bool, str]:
    """`postgres -C`, which needs no cluster if it is given a configuration file."""
    places = ["-D", str(bindir), f"--config-file={os.devnull}"]
    answer = runner.run([bindir / "postgres", "-C", name, *places, *options], env)
    return not answer.returncode, (answer.stderr if answer.returncode else answer.stdout).strip()
