"""A workload that the user wrote as files."""

import codecs
import os
from collections.abc import Mapping
from pathlib import Path

from ..errors import WorkloadError
from ..parsing import nearest
from .base import Workload

MAX_FILE_BYTES = 64 << 20
MAX_SCRIPTS = 128  # pgbench's own limit
_SQL_FILES = ("schema.sql", "load.sql", "subscriber.sql")


class Folder(Workload):
    """`schema.sql`, one or more `*.pgbench`, and optionally `load.sql` and `subscriber.sql`."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path).expanduser().resolve()
        try:
            names = sorted(p.name for p in self._path.iterdir() if not p.name.startswith("."))
        except OSError as error:
            raise WorkloadError(f"workload folder {self._path}: {error.strerror}") from None
        for name in names:
            # A misspelt subscriber.sql would otherwise be left out in silence.
            if name.lower().endswith(".sql") and name not in _SQL_FILES:
                hint = nearest(name, _SQL_FILES)
                known = ", ".join(_SQL_FILES)
                raise WorkloadError(f"{self._path / name} is not one of {known}{hint}")
        scripts = [name for name in names if name.lower().endswith(".pgbench")]
        if "schema.sql" not in names:
            raise WorkloadError(f"workload folder {self._path} has no schema.sql")
        if not 1 <= len(scripts) <= MAX_SCRIPTS:
            raise WorkloadError(
                f"workload folder {self._path} has {len(scripts)} *.pgbench files; "
                f"it needs from 1 to {MAX_SCRIPTS}"
            )
        self._sql = {name: _read(self._path / name) for name in _SQL_FILES if name in names}
        self._scripts = {name: _read(self._path / name) for name in scripts}

    @property
    def name(self) -> str:
        return self._path.name

    @property
    def description(self) -> str:
        return f"A workload folder of the user's: {', '.join([*self._sql, *self._scripts])}."

    def schema(self) -> str:
        return self._sql["schema.sql"]

    def load(self, transactions: int) -> str:
        return self._sql.get("load.sql", "")

    def subscriber(self) -> str:
        return self._sql.get("subscriber.sql", "")

    def scripts(self) -> Mapping[str, str]:
        return self._scripts

    def _source(self, part: str) -> str:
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
