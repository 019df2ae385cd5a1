"""Patches as people have them, joined into what they make of each file."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

import whatthepatch
from whatthepatch.exceptions import WhatThePatchException

from ..errors import UsageError

_SUFFIXES = (".patch", ".diff")
# To the library, git's signature and the next commit's message would look like changes.
_BETWEEN_COMMITS = re.compile(r"^-- \n(?=\d)|^(?=(?:From|commit) [0-9a-f]{40})", re.MULTILINE)
_HUNK = re.compile(r"@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@")
_CONTEXT = 3  # lines
_ABOVE_THE_TREE = re.compile(r"^(?!src/|contrib/|doc/)(.*?/(?=(src|contrib|doc)/)|[ab]/)")


@dataclass
class Patched:
    """What the patches show of a file, by its line numbers after the last of them."""

    known: dict[int, str] = field(default_factory=dict)
    added: set[int] = field(default_factory=set)
    removed: dict[int, list[str]] = field(default_factory=lambda: defaultdict(list))  # before it

    def then(self, changes: Sequence[Any]) -> "Patched":
        """With one more patch. Raises ValueError if that has other lines than this."""
        after, shifts, kept, last = Patched(), {0: 0}, {}, (0, 0)
        for old, new, text, _ in changes:
            if old and self.known.get(old, text).strip() != text.strip():
                raise ValueError(f"line {old}")
            # A line that only one side has stands where the other side has got to.
            shift = last[1] - last[0]
            last = (old or new - 1 - shift, new or old - 1 + shift)
            shifts[last[0] + 1] = last[1] - last[0]
            if new:
                after.known[new] = text
                after.added |= {new} if not old or old in self.added else set()
            elif old not in self.added:
                after.removed[last[1] + 1].append(text)
            if old:
                kept[old] = new

        def moved(line: int) -> int:
            return kept.get(line) or line + shifts[max(n for n in shifts if n <= line)]

        for line in self.known.keys() - kept.keys():
            after.known[moved(line)] = self.known[line]
            after.added |= {moved(line)} if line in self.added else set()
        for line, texts in self.removed.items():
            after.removed[moved(line)][:0] = texts
        return after

    def found_in(self, source: Sequence[str]) -> "Patched":
        """With each hunk where `source` has it. Raises ValueError for one that it lacks."""
        lines, shift = [line.strip() for line in source], 0
        moved: dict[int, int] = {}
        runs = groupby(enumerate(sorted(self.known)), lambda pair: pair[1] - pair[0])
        for numbers in ([number for _, number in run] for _, run in runs):
            hunk = [self.known[number].strip() for number in numbers]
            starts = (n for n in range(len(lines)) if lines[n : n + len(hunk)] == hunk)
            shifts = {abs(n + 1 - numbers[0] - shift): n + 1 - numbers[0] for n in starts}
            if not shifts:
                raise ValueError(f"line {numbers[0]}")
            shift = shifts[min(shifts)]
            moved |= {number: number + shift for number in [*numbers, numbers[-1] + 1]}
        return Patched(
            {moved[number]: text for number, text in self.known.items()},
            {moved[number] for number in self.added},
            {moved.get(number, number): texts for number, texts in self.removed.items()},
        )


def read(paths: Sequence[Path]) -> dict[str, Patched]:
    """By each file's last name. A folder stands for its patches, in the order of their names."""
    files: dict[str, Patched] = {}
    for path in (each for given in paths for each in _listed(given)):
        for old, new, changes in _diffs(path):
            try:
                patched = files.pop(old, Patched()).then(changes)
            except ValueError as line:
                raise UsageError(
                    f"{path} does not follow the patches before it: it has another {line} of {old}"
                ) from None
            files |= {new: patched} if new != "/dev/null" else {}
    return files


def _listed(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = (each for each in path.iterdir() if each.is_file() and not each.name.startswith("."))
    patches = [each for each in found if {*map(str.lower, each.suffixes)} & {*_SUFFIXES}]
    if not patches:
        raise UsageError(f"{path} holds no file that ends in {' or '.join(_SUFFIXES)}")
    return sorted(patches, key=lambda p: re.sub(r"\d+", lambda n: n[0].zfill(9), p.name))


def _with_whole_hunks(lines: list[str], path: Path) -> list[str]:
    """Mailers and editors strip the space from a blank line of context, which is put back."""
    mended, old, new, start = [], 0, 0, ""
    for line in lines:
        if old > 0 or new > 0:
            line = line or " "
            if line[0] not in " +-\\":
                break
            old, new = old - (line[0] in " -"), new - (line[0] in " +")
        elif header := _HUNK.match(line):
            old, new, start = int(header[1] or 1), int(header[2] or 1), header[0]
        mended.append(line)
    else:
        if old == new <= _CONTEXT:  # blank lines at the very end go with the file's last newline
            return mended + [" "] * old
    raise UsageError(f"{path} is cut off or damaged: its hunk {start} lacks some of its lines")


def _diffs(path: Path) -> Iterator[tuple[str, str, Sequence[Any]]]:
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        # The library would also end a line at a form feed.
        commits = (each.rstrip("\n").split("\n") for each in _BETWEEN_COMMITS.split(text))
        whole = (_with_whole_hunks(lines, path) for lines in commits)
        diffs = [d for lines in whole for d in whatthepatch.parse_patch(lines) if d.header]
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except WhatThePatchException as error:
        raise UsageError(f"{path} is not a patch that can be read: {error}") from None
    if text.strip() and not diffs and not re.search(r"(?m)^Subject: .*\b0+/\d+]", text):
        raise UsageError(f"{path} holds no patch; it must be plain text, in UTF-8")
    for diff in diffs:
        old, new = (
            _ABOVE_THE_TREE.sub("", p.strip(), 1)
            for p in (diff.header.old_path, diff.header.new_path)
        )
        # Of a context diff, the library passes over what it does not expect.
        is_a_context_diff = "\n***************" in diff.text
        marked = len(re.findall(r"(?m)^[-+!] ", diff.text))
        if is_a_context_diff and marked > sum(
            not (change.old and change.new) for change in diff.changes or []
        ):
            raise UsageError(f"{path}: its changes to {new} cannot be read; give a unified diff")
        yield old, new, diff.changes or []
