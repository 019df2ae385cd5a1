"""`mail.txt`: plain ASCII in 72 columns, for pgsql-hackers."""

import shlex
import textwrap
import unicodedata
from dataclasses import replace

from ..record import Record
from . import (
    caveats,
    conditions,
    cost_tables,
    differences,
    failures,
    findings,
    plain,
    tables,
    wording,
)
from .figures import Figures
from .table import Table

WIDTH = 72


def render(record: Record) -> str:
    figures = Figures(record)
    opening = [*findings.opening(figures), f"{wording.headline(record)}."]
    lines = [line for text in opening for line in plain.paragraph(_ascii(text), WIDTH)]

    def section(title: str, body: list[str]) -> None:
        if body:
            lines.extend(["", *filter(None, [title]), *"\n".join(body).rstrip().split("\n")])

    def bullets(texts: list[str]) -> list[str]:
        return plain.bullets(list(map(_ascii, texts)), WIDTH)

    shown = tables.results(figures, brief=True) + cost_tables.differences(figures, brief=True)
    shown += differences.tables(record, brief=True)
    section("", _tables(shown + cost_tables.functions(figures, 8)[:4]))
    section("Errors:", bullets(failures.errors(record)))
    section("Notes:", bullets(caveats.caveats(record)))
    every = conditions.sections(figures, brief=True).values()
    section("Conditions:", bullets([text for texts in every for text in texts]))
    for workload, files in record.sources.items():
        for name, text in files.items():
            heading = "\n".join(plain.paragraph(_ascii(f"{workload}, {name}:"), WIDTH))
            section(heading, _verbatim(_ascii(text)))
    repeating = [*differences.commands_for(record), *record.commands]
    section("To repeat:", [line for command in repeating for line in _command(command)])
    return "\n".join(lines) + "\n"


def _verbatim(text: str) -> list[str]:
    """Long lines are broken, and nothing else is touched."""
    size = WIDTH - 2
    return [
        f"  {piece}".rstrip()
        for line in text.expandtabs(4).splitlines()
        for piece in textwrap.wrap(line, size, drop_whitespace=False, break_on_hyphens=False)
        or [""]
    ]


def _tables(every: list[Table]) -> list[str]:
    lines = []
    for table in every:
        header, *rows = [list(map(_ascii, row)) for row in (table.header, *table.rows)]
        lines += plain.table(
            replace(table, title=_ascii(table.title), header=header, rows=rows), WIDTH
        )
    return lines


def _ascii(text: str) -> str:
    """Accents are dropped; what has no plain form is escaped."""
    bare = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return bare.encode("ascii", "backslashreplace").decode()


def _command(command: str) -> list[str]:
    """Folded so that a shell still reads the same words."""
    try:
        words = shlex.split(command)
    except ValueError:
        return plain.paragraph(_ascii(command), WIDTH)
    lines = [""]
    for word in words:
        first, *rest = _pieces(word)
        if lines[-1] and len(lines[-1]) + len(first) + 3 > WIDTH:
            lines[-1] += " \\"
            lines.append(" ")
        lines[-1] += f" {first}" if lines[-1] else first
        for piece in rest:
            lines[-1] += "\\"
            lines.append(piece)
    return lines


def _pieces(word: str) -> list[str]:
    """A word as quoted pieces that each fit a line, and that join up to it."""
    pieces = [""]
    for character in word:
        if len(_quoted(pieces[-1] + character)) > WIDTH - 4:
            pieces.append("")
        pieces[-1] += character
    return list(map(_quoted, pieces))


def _quoted(text: str) -> str:
    if text.isascii() and text.isprintable():
        return shlex.quote(text)
    plain_bytes = set(range(32, 127)) - set(b"'\\")
    return (
        "$'" + "".join(chr(b) if b in plain_bytes else f"\\x{b:02x}" for b in text.encode()) + "'"
    )
