"""The workloads that a report names, and what each is.

A name that joins many features is too long for plain text, so sentences shorten it. The mail calls
it "workload A", and the HTML report has room for all of it.
"""

import re
from collections import Counter
from collections.abc import Callable

from ..judging import findings
from . import sweep, wording
from .summary import Summary

_LETTERS = 26


class Glossary:
    def __init__(self, summary: Summary) -> None:
        figures = summary.figures
        self._descriptions = figures.record.workloads
        cells = [(each.cell, each.describes) for each in summary.findings if each.cell]
        self._described = {cell.workload for cell, describes in cells if describes}
        names = [cell.workload for cell, _ in cells] + [line.row.workload for line in summary.lines]
        names += [each.workload for each in findings.of(figures.record) if each.failure]
        names += [row.workload for row in sweep.rows_of(figures)]
        self._always: list[str] = []
        if not figures.was_surveyed and not summary.lines:
            self._always = [row.workload for f in figures.families for row in figures.rows(f)]
        names += [row.workload for family in ("drain", "tablesync") for row in figures.rows(family)]
        names += [run.scenario for run in figures.record.oracles if run.verdict == "skipped"]
        # Of names that are shortened alike, that of a finding is the one that a text means.
        self._in_full = {wording.short(name): name for name in reversed(names)}
        self._meanings = Counter(map(wording.short, set(names)))
        self._aliases: dict[str, str] = {}  # by the shortened name, in the order of their use
        self._used: list[str] = []

    def reworded(self, text: str) -> str:
        """`text` with its long names replaced. The names in it get an entry."""
        return self._replaced(text, self._replacement)

    def spelled_out(self, text: str) -> str:
        """`text` with each shortened name in full, unless it may stand for several workloads."""

        def in_full(found: re.Match[str]) -> str:
            return self._in_full[found[0]] if self._meanings[found[0]] == 1 else found[0]

        return self._replaced(text, in_full)

    def _replaced(self, text: str, replacement: Callable[[re.Match[str]], str]) -> str:
        if not self._in_full:
            return text
        names = "|".join(map(re.escape, sorted(self._in_full, key=len, reverse=True)))
        return re.sub(rf"(?<![\w+])(?:{names})(?![\w+])", replacement, text)

    def _replacement(self, found: re.Match[str]) -> str:
        name = self._in_full[found[0]]
        self._used.append(name)
        return self.name_of(name)

    def name_of(self, workload: str) -> str:
        shown = wording.short(workload)
        if shown == workload:
            return shown
        number = len(self._aliases)
        letter = chr(ord("A") + number) if number < _LETTERS else str(number + 1)
        return self._aliases.setdefault(shown, f"workload {letter}")

    def entries(self) -> list[str]:
        """For the names that were used, unless a finding has described that workload."""
        return [
            f"{self.name_of(name)}: {text}"
            for name in sorted({*self._used, *self._always}, key=self.name_of)
            if name not in self._described and (text := self._descriptions.get(name))
        ]
