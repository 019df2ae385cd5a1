"""Tables and paragraphs as lines of a given width."""

import textwrap

from .table import Table

_GAP = 2


def paragraph(text: str, width: int, first: str = "", rest: str = "") -> list[str]:
    """Wrap each line of `text`, keeping its indentation."""
    lines: list[str] = []
    for line in text.splitlines():
        own = " " * min(8, len(line) - len(line.lstrip()))
        lines += textwrap.wrap(
            line.strip(),
            width,
            initial_indent=(rest if lines else first) + own,
            subsequent_indent=rest + own + ("  " if own else ""),
            break_on_hyphens=False,
        )
    return lines


def bullets(texts: list[str], width: int) -> list[str]:
    return [line for text in texts for line in paragraph(text, width, "- ", "  ")]


def table(of: Table, width: int) -> list[str]:
    """A table that is too wide loses its spare columns, and is then shown in parts."""
    for count in range(len(of.spare) + 1):
        narrower = of.without(set(of.spare[:count])) if count else of
        every = [
            [_clipped(c, width * 3 // 7) for c in row] for row in (narrower.header, *narrower.rows)
        ]
        widths = [max(map(len, column)) for column in zip(*every, strict=True)]
        if sum(widths) + _GAP * (len(widths) - 1) <= width:
            break
    of = narrower
    keys = list(range(of.keys))

    def fits(columns: list[int]) -> bool:
        return sum(widths[c] + _GAP for c in keys + columns) - _GAP <= width

    parts: list[list[int]] = [[]]
    for column in range(of.keys, len(widths)):
        if parts[-1] and not fits([*parts[-1], column]):
            parts.append([])
        parts[-1].append(column)
    lines, numeric = paragraph(of.title, width), of.numeric
    for part in parts:
        shown = keys + part
        while not fits(part):
            widths[max(shown, key=lambda column: widths[column])] -= 1
        for row in (every[0], ["-" * size for size in widths], *every[1:]):
            cells = [(_clipped(row[c], widths[c]), widths[c], numeric[c]) for c in shown]
            padded = [
                text.rjust(size) if right else text.ljust(size) for text, size, right in cells
            ]
            lines.append((" " * _GAP).join(padded).rstrip())
        lines.append("")
    lines[-1:-1] = paragraph(of.note, width)
    return lines


def _clipped(text: str, size: int) -> str:
    """Shortened in the middle: long names tend to differ at one end."""
    text = " ".join(text.split())
    if len(text) <= size:
        return text
    return text[: (size - 2) // 2] + ".." + text[len(text) - (size - 1) // 2 :]
