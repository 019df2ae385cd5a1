"""A table as rows of text, which every form of report can draw."""

import re
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]  # one with a single text is a heading for those below it
    keys: int = 1  # leading columns that say what a row is about
    note: str = ""

    @property
    def body(self) -> list[list[str]]:
        return [row for row in self.rows if len(row) == len(self.header)]

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether it holds figures, which are aligned to the right."""
        return [
            any(re.fullmatch(r"\(?[-+0-9][-0-9.,%x*]*\)?", row[n]) for row in self.body)
            for n in range(len(self.header))
        ]

    def without(self) -> "Table":
        """Less the columns that are empty."""
        kept = [
            n for n in range(len(self.header)) if n < self.keys or any(row[n] for row in self.body)
        ]
        header, *rows = [
            [row[n] for n in kept if n < len(row)] for row in (self.header, *self.rows)
        ]
        return replace(self, header=header, rows=rows)
