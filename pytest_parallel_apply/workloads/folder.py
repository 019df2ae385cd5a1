"""A workload that the user wrote as files."""

import codecs
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import asdict

from ..errors import WorkloadError
from ..settings.model import Profile
from ..settings.parsing import nearest, printable
from . import options
from .base import Needs, Portable, Workload

MAX_FILE_BYTES = 64 << 20
COUNT_VARIABLE = "pa_transactions"
MAX_SCRIPTS = 128  # pgbench's own limit
_SQL_FILES = ("schema.sql", "load.sql", "subscriber.sql")
_OPTIONS_FILE = "workload.toml"
_INCLUDE = re.compile(r"\\(?:i|ir|include|include_relative)\s+('[^']+'|[^\s;]+)")
_HAS_ROWS = re.compile(r"(?im)^(COPY|INSERT|\\i)")  # then it is enough for an initial copy
_MAKES_A_DATABASE = re.compile(r"(?ims)^CREATE DATABASE\b.*^\\c(onnect)?\s")


class Folder(Workload):
    """`schema.sql`, one or more `*.pgbench`, and the optional files of docs/workloads.md."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path).expanduser().resolve()
        try:
            names = sorted(p.name for p in self._path.iterdir() if not p.name.startswith("."))
        except OSError as error:
            raise WorkloadError(f"workload folder {self._path}: {error.strerror}") from None
        self._sql = {name: _read(self._path / name) for name in _SQL_FILES if name in names}
        self._more = {n: _read(self._path / n) for n in names if n == _OPTIONS_FILE}
        self._options = self._read_options()
        weights = {os.path.normpath(name): n for name, n in self._options.scripts.items()}
        local = {os.path.normpath(n): w for n, w in self._options.subscriber_scripts.items()}
        listed = list(weights)
        for name in (*listed, *local):
            if not (self._path / name).is_file():
                hint = nearest(name, names)
                key = "subscriber_scripts" if name in local else "scripts"
                raise WorkloadError(f"{self._source('options')}: {key}.{name}: no such file{hint}")
        for name in (name for name in names if name not in local):
            if found := re.fullmatch(r"(?is).*?(?:@([0-9]{1,9}))?\.pgbench", name):
                weights.setdefault(name, int(found[1] or 1))
        self._read_included(self._sql)
        self._read_check()
        self._refuse_strays(names, weights | local)
        self._scripts = {name: _read(self._path / name) for name in weights | local}
        self._options.scripts, self._options.subscriber_scripts = weights, local
        if "schema.sql" not in names:
            raise WorkloadError(f"workload folder {self._path} has no schema.sql")
        has_rows = "load.sql" in names or _HAS_ROWS.search(self._sql["schema.sql"])
        if not (weights or has_rows) or len(weights) > MAX_SCRIPTS:
            raise WorkloadError(
                f"workload folder {self._path} has {len(weights)} *.pgbench files; "
                f"it needs from 1 to {MAX_SCRIPTS}"
            )
        if weights and not any(weights.values()):
            name = next(name for name in weights if name not in listed)
            raise WorkloadError(f"{self._path / name}: its name gives it the weight 0, as all have")
        for name, text in self._sql.items():
            if _MAKES_A_DATABASE.search(text):
                raise WorkloadError(
                    f"{self._path / name} makes a database of its own and connects to it: "
                    "run pg_dump without --create"
                )

    def _read_options(self) -> options.Options:
        try:
            table = tomllib.loads(self._more.get(_OPTIONS_FILE, ""))
        except tomllib.TOMLDecodeError as error:
            raise WorkloadError(f"{self._source('options')}: {error}") from None
        return options.read(table, self._source("options"))

    def _read_check(self) -> None:
        """`check` is a query, or the name of a file that holds one."""
        if re.fullmatch(r"(?i)\S+\.sql", name := self._options.check.strip()):
            self._options.check = self._more[os.path.normpath(name)] = _read(self._path / name)

    def _read_included(self, files: Mapping[str, str]) -> None:
        """psql reads them itself. Here they only become known, and part of the reports."""
        for parent, text in list(files.items()):
            for written in _INCLUDE.findall(text):
                for base in (Path(parent).parent, Path()):
                    name = os.path.normpath(base / written.strip("'"))
                    if name not in self._more and os.path.isfile(self._path / name):
                        self._more[name] = _read(self._path / name)
                        self._read_included({name: self._more[name]})

    def _refuse_strays(self, names: list[str], scripts: Mapping[str, int]) -> None:
        """A misspelt subscriber.sql would otherwise be left out in silence."""
        for name in names:
            if name in (*self._sql, *self._more, *scripts):
                continue
            if name.lower().endswith(".sql"):
                hint = nearest(name, _SQL_FILES, cutoff=0.8) or (
                    f"; to run it with pgbench, rename it to {name[:-4]}.pgbench or list it "
                    f"under [scripts] in {_OPTIONS_FILE}"
                )
                known = ", ".join(_SQL_FILES)
                raise WorkloadError(f"{self._path / name} is not one of {known}{hint}")
            if hint := nearest(name, [_OPTIONS_FILE], cutoff=0.85):
                raise WorkloadError(f"{self._path / name} would not be read{hint}")

    @property
    def name(self) -> str:
        return printable(self._path.name)

    @property
    def description(self) -> str:
        files = ", ".join([*self._sql, *self._scripts])
        return self._options.description or f"A workload folder of the user's: {files}."

    def schema(self) -> str:
        return self._sql["schema.sql"]

    def load(self, transactions: int) -> str:
        text = self._sql.get("load.sql", "")
        # On the first line, so that errors keep their line numbers.
        return (
            f"\\set {COUNT_VARIABLE} {transactions} \\\\ " if COUNT_VARIABLE in text else ""
        ) + text

    def _pa_portable(self) -> Portable:
        return Portable(load=self._sql.get("load.sql", ""))

    def subscriber(self) -> str:
        return self._sql.get("subscriber.sql", "")

    def scripts(self) -> Mapping[str, str]:
        return self._scripts

    def workload_options(self) -> Mapping[str, object]:
        return asdict(self._options)

    def _pa_needs(self, profile: Profile) -> Needs:
        return Needs(home=self._path, included=self._more)

    def _source(self, part: str) -> str:
        if part in ("options", "publisher_settings"):
            return str(self._path / _OPTIONS_FILE)
        return str(self._path / (f"{part}.sql" if f"{part}.sql" in _SQL_FILES else part))

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(self._path)


def _read(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise WorkloadError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20} MB")
        with path.open("rb") as file:
            wide = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        text = path.read_text(encoding="utf-16" if wide else "utf-8-sig")
    except OSError as error:
        raise WorkloadError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError as error:
        raise WorkloadError(f"{path} is not UTF-8 ({error}); save it as UTF-8") from None
    if "\0" in text:
        raise WorkloadError(f"{path} holds a NUL byte; save it as UTF-8")
    return text
