"""A table as rows of text, which every form of report can draw."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    keys: int = 1  # leading columns that say what a row is about
    spare: tuple[str, ...] = ()  # columns to leave out, in this order, if it is too wide
    note: str = ""

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether it holds figures, which are aligned to the right."""
        columns = zip(*self.rows, strict=True)
        return [any(re.fullmatch(r"[-+0-9][-0-9.,%x*]*", c) for c in cs) for cs in columns]

    def without(self, names: set[str]) -> "Table":
        """Less the columns so named, and those that are empty."""
        kept = [
            n
            for n, name in enumerate(self.header)
            if n < self.keys or (name not in names and any(row[n] for row in self.rows))
        ]
        header, *rows = [[row[n] for n in kept] for row in (self.header, *self.rows)]
        return Table(self.title, header, rows, self.keys, self.spare, self.note)
