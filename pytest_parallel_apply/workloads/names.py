"""Workloads and cells by name."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from ..errors import UsageError
from ..parsing import Threshold, bounded, nearest
from ..settings import MAX_BUSY, MAX_TABLE_ROWS, MAX_TABLES
from .base import Workload
from .builtin import Hot, Indep, Stream, Tpcb
from .folder import Folder

_NUMBERED: dict[str, Callable[[int], Workload]] = {
    "hot": Hot,
    "indepK": Indep,
    "streamK": Stream,
    "tpcb": Tpcb,
}
_PLAIN: dict[str, Workload] = {"indep": Indep(), "tpcb": Tpcb()}


@dataclass(frozen=True)
class SyncLoad:
    """The workload of a table sync: the tables to copy, and how busy the apply worker is kept."""

    busy: int = 1000
    tables: int = 100
    rows: int = 0

    def __post_init__(self) -> None:
        bounded(self.busy, 0, MAX_BUSY, "busy")
        bounded(self.tables, 1, MAX_TABLES, "tables")
        bounded(self.rows, 0, MAX_TABLE_ROWS, "rows")

    @property
    def name(self) -> str:
        tables = f"-t{self.tables}" if self.tables != SyncLoad.tables else ""
        return f"busy{self.busy}{tables}{f'-r{self.rows}' if self.rows else ''}"

    @property
    def description(self) -> str:
        busy = f"commits {self.busy:,} inserts at a time to another" if self.busy else "is idle"
        return f"Sync of {self.tables:,} tables of {self.rows:,} rows while the publisher {busy}."


def is_builtin(name: str) -> bool:
    return bool(re.fullmatch(r"(hot|indepk|streamk|tpcb)-?[0-9]{1,30}|indep|tpcb", name.lower()))


def parse(name: str) -> Workload:
    """A built-in workload, or else the folder of that name."""
    if name.lower() in _PLAIN:
        return _PLAIN[name.lower()]
    if is_builtin(name):
        family = next(f for f in _NUMBERED if name.lower().startswith(f.lower()))
        try:
            return _NUMBERED[family](int(name[len(family) :]))
        except UsageError as error:
            raise UsageError(f"{name}: {error}{nearest(name, _spellings(['1']))}") from None
    if "/" in name or os.path.isdir(name):
        return Folder(name)
    hint = nearest(name, _spellings(re.findall(r"[0-9]+", name) or ["10"]))
    raise UsageError(
        f"{name!r} is not hot<H>, indep, indepK<K>, streamK<K>, tpcb, tpcb<scale> or a folder{hint}"
    )


def _spellings(numbers: Iterable[str]) -> list[str]:
    return [*_PLAIN, *(f"{family}{n}" for n in numbers for family in _NUMBERED if int(n))]


def check_pattern(threshold: Threshold, workloads: Iterable[str], others_exist: bool) -> bool:
    """Whether a cell of `workloads` or of any built-in workload could match the pattern.

    A pattern that none could match is refused, unless workloads that we cannot know of may exist
    and it does not look like a slip.
    """
    pattern = threshold.pattern
    concrete = re.sub(r"\[(\d)[^]]*]", r"\1", pattern).replace("?", "1")
    numbers = {n[:9] for n in re.findall(r"[0-9]+", concrete)} | {"1", "4"}
    numbers = {str(int(lead + n)) for n in numbers for lead in ("", "1")}
    names = [*workloads, *_spellings(numbers)]
    names += [
        f"busy{busy}{tables}{rows}"
        for busy in numbers
        for tables in ("", *(f"-t{n}" for n in numbers))
        for rows in ("", *(f"-r{n}" for n in numbers))
    ]
    cells = [f"{name}-w{n}" for name in names for n in numbers]
    if any(threshold.matches(cell) for cell in cells):
        return True
    stem = re.sub(r"-w.*|[*?]", "", pattern)
    if others_exist and not nearest(stem, names, cutoff=0.8):
        return False
    raise UsageError(f"no cell could match the pattern {pattern!r}{nearest(pattern, cells)}")
