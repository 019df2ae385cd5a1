"""An installed PostgreSQL: finding it, and what it says of itself without starting a server."""

import hashlib
import os
import re
import sys
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from subprocess import CompletedProcess
from typing import NamedTuple

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from ..errors import BuildChanged, UsageError
from ..settings.parsing import nearest
from . import release
from .runner import Runner

OLDEST = 15
_PROGRAMS = ("postgres", "initdb", "pgbench", "psql")
_LIBRARY_FOLDERS = ("lib*", "lib*/*", "lib*/*/postgresql")
_LIBRARY_PATH = "DYLD_LIBRARY_PATH" if sys.platform == "darwin" else "LD_LIBRARY_PATH"


class CodeShape(NamedTuple):
    inlines: bool
    link_time: bool  # whether it was optimised as a whole


def shape_of(symbol_names: bytes) -> CodeShape:
    """An optimising compiler leaves no copy of this inline function, and LTO renames others."""
    link_time = b".lto_priv." in symbol_names or b".llvm." in symbol_names
    return CodeShape(b"MemoryContextSwitchTo\0" not in symbol_names, link_time)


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
    files: Mapping[str, Path] = field(default_factory=dict)  # what the servers run and read
    stamps: tuple[tuple[int, ...], ...] = ()  # of those files, when the run began

    def refuse_a_change(self) -> None:
        """Raise if it was installed again since the run began."""
        now = _stamps(self.files)
        for path, before, after in zip(self.files.values(), self.stamps, now, strict=True):
            if before != after:
                raise BuildChanged(
                    f"the build in {self.bindir} has changed since the run began ({path.name} "
                    "differs): run it again when the install is complete"
                )

    @cached_property
    def contents(self) -> dict[str, str]:
        """A checksum of each of its files, by a name that is the same wherever it is installed."""
        return {name: file_checksum(path) for name, path in self.files.items()}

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

    @cached_property
    def code_shape(self) -> CodeShape | None:
        """Meson keeps its optimisation out of pg_config, but the program's symbols show it."""
        if not self.has_symbols:
            return None
        with (self.bindir / "postgres").open("rb") as file:
            names = ELFFile(file).get_section_by_name(".strtab")
            return shape_of(names.data()) if names else None

    @property
    def is_optimised(self) -> bool | None:
        if self.optimised is None and self.code_shape:
            return self.code_shape.inlines
        return self.optimised

    def require_plugin(self, name: str, label: str) -> None:
        modules = [Path(file).stem for file in self.files if file.endswith((".so", ".dylib"))]
        if name not in modules:
            hint = nearest(name, modules) or ": install it there"
            raise UsageError(f"{label} has no output plugin {name!r}{hint}")
        self.require_program("pg_recvlogical")

    def require_program(self, name: str) -> None:
        if not (self.bindir / name).is_file():
            raise UsageError(f"{self.bindir} has no {name}; is it fully installed?")

    def has_column(self, name: str) -> bool:
        """Whether one of its catalogs has it. If we cannot read them, the version must tell."""
        return not self._columns or name in self._columns

    @cached_property
    def _columns(self) -> set[str]:
        path = self.files.get("postgres.bki")
        return {*re.findall(r"\n (\w+) = ", path.read_text(errors="replace") if path else "")}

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
    files = _files(bindir)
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
        files=files,
        stamps=_stamps(files),
    )


def _files(bindir: Path) -> dict[str, Path]:
    """The programs, the libraries and modules, the catalog's SQL and the extensions."""
    prefix = bindir.parent
    found = {name: bindir / name for name in _PROGRAMS}
    modules = (path for each in _LIBRARY_FOLDERS for path in prefix.glob(f"{each}/pgoutput.*"))
    libraries = [*prefix.glob("lib*/libpq.so.?"), *prefix.glob("lib/*/libpq.so.?")]
    if pgoutput := next((path for path in modules if path.is_file()), None):
        # conda-forge keeps the modules among the libraries of all its packages.
        libraries += pgoutput.parent.glob(f"*{pgoutput.suffix}")
    for path in libraries:
        if not path.name.startswith("lib") or path.name.startswith(("libpq.so.", "libpqwal")):
            found[path.name] = path
    for share in (prefix / "share", prefix / "share/postgresql"):
        for pattern in ("*.bki", "*.sql", "*.conf.sample", "extension/*.*"):
            found |= {str(path.relative_to(share)): path for path in share.glob(pattern)}
    return {name: path for name, path in sorted(found.items()) if path.is_file()}


def _stamps(files: Mapping[str, Path]) -> tuple[tuple[int, ...], ...]:
    def stamp(path: Path) -> tuple[int, ...]:
        try:
            facts = path.stat()
        except OSError:
            return ()
        return facts.st_ino, facts.st_size, facts.st_mtime_ns

    return tuple(map(stamp, files.values()))


def file_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _checksum(bindir: Path, where: str, version: str) -> str:
    """A download has its folder's path written into it, so its version has to stand for it."""
    if release.is_release(where):
        return f"conda-forge {version}"
    return file_checksum(bindir / "postgres")[:16]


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
