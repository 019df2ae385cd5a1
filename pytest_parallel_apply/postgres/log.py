"""A server's log, read from a mark on. However long it grows, each part is searched once."""

import mmap
import re
from collections import defaultdict
from pathlib import Path

PREFIX = "%m %b [%p] "
# A client's own error reaches it directly, and pgbench retries some.
_TROUBLE = re.compile(
    rb"\] (?:FATAL|PANIC):  |\] ERROR:  |\nTRAP:|was terminated by signal|worker .* will restart"
)
_OF_A_CLIENT = re.compile(r"client backend \[\d+] ERROR")
_CONTEXT_BYTES = 4000
_NAMES = re.compile(r'"[^"]*"')
_NUMBERS = re.compile(r"\b(0x[0-9a-f]+|[0-9A-F]+/[0-9A-F]+)\b|\d+(\.\d+)?")


def normalised(text: str) -> str:
    """A message without the names and numbers that differ each time it is logged."""
    return _NUMBERS.sub("N", _NAMES.sub('"..."', text))[:300]


class Log:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._mark = 0
        self._read: dict[re.Pattern[bytes], int] = {}
        self._hits: dict[re.Pattern[bytes], list[int]] = defaultdict(list)

    def size(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0

    def text(self, start: int | None = None) -> str:
        """From `start`, or from the mark."""
        if not self.path.exists():
            return ""
        with self.path.open("rb") as file:
            file.seek(self._mark if start is None else start)
            return file.read().decode(errors="replace")

    def mark(self) -> None:
        """Let what the log holds so far be bygones."""
        self._mark = self.size()
        self._read.clear()
        self._hits.clear()

    def _search(self, pattern: re.Pattern[bytes]) -> list[int]:
        """Where the lines that match begin."""
        start = self._read.get(pattern, max(0, self._mark - 1))
        if self.size() > start + 1:
            with self.path.open("rb") as f, mmap.mmap(f.fileno(), 0, prot=mmap.PROT_READ) as text:
                end = max(start, text.rfind(b"\n"))
                ends = [found.end() for found in pattern.finditer(text, start, end)]
                self._hits[pattern] += [text.rfind(b"\n", 0, at) + 1 for at in ends]
                self._read[pattern] = end
        return self._hits[pattern]

    def _lines(self, start: int) -> list[str]:
        with self.path.open("rb") as file:
            file.seek(start)
            return file.read(_CONTEXT_BYTES).decode(errors="replace").splitlines()

    def count(self, pattern: re.Pattern[bytes]) -> int:
        return len(self._search(pattern))

    def first(self, pattern: re.Pattern[bytes]) -> list[str]:
        """The first line that matches, and some that follow it."""
        return next(map(self._lines, self._search(pattern)), [])

    def trouble(self) -> list[str]:
        hits = self._search(_TROUBLE)
        while hits and _OF_A_CLIENT.search(self._lines(hits[0])[0]):
            del hits[0]
        return self._lines(hits[0])[:8] if hits else []

    def tail(self) -> list[str]:
        size = self.size()
        return self._lines(max(0, size - _CONTEXT_BYTES))[-4:] if size else []
