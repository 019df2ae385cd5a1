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
    """One that is too wide is shown in parts. A name too long for its column gets its own line."""
    header = [_clipped(text, width // 5) for text in of.header]
    body = [[_clipped(text, width * 3 // 4) for text in row] for row in of.body]
    widths = [max(map(len, column)) for column in zip(header, *body, strict=True)]
    indent = " " * _GAP if len(body) < len(of.rows) else ""
    room = width - len(indent) - sum(size + _GAP for size in widths[1:])
    widths[0] = min(widths[0], max(room, len(header[0])))
    keys, numeric = list(range(of.keys)), of.numeric

    def fits(columns: list[int]) -> bool:
        return sum(widths[c] + _GAP for c in keys + columns) - _GAP <= width - len(indent)

    def laid_out(row: list[str], shown: list[int], lead: str) -> list[str]:
        apart = len(row[0]) > widths[0]
        texts = ["" if apart and c == 0 else _clipped(row[c], widths[c]) for c in shown]
        padded = (
            text.rjust(widths[c]) if numeric[c] else text.ljust(widths[c])
            for text, c in zip(texts, shown, strict=True)
        )
        line = (lead + (" " * _GAP).join(padded)).rstrip()
        return [lead + row[0], line] if apart else [line]

    parts: list[list[int]] = [[]]
    for column in range(of.keys, len(widths)):
        if parts[-1] and not fits([*parts[-1], column]):
            parts.append([])
        parts[-1].append(column)
    lines = paragraph(of.title, width)
    for part in parts:
        while not fits(part):
            widths[max(keys + part, key=lambda column: widths[column])] -= 1
        lines += laid_out(header, keys + part, indent)
        if not indent:
            lines += laid_out(["-" * size for size in widths], keys + part, indent)
        rows = iter(body)
        for row in of.rows:
            whole = len(row) == len(header)
            lines += (
                laid_out(next(rows), keys + part, indent) if whole else paragraph(row[0], width)
            )
        lines.append("")
    lines[-1:-1] = paragraph(of.note, width)
    return lines


def _clipped(text: str, size: int) -> str:
    """Shortened in the middle: long names tend to differ at one end."""
    text = " ".join(text.split())
    if len(text) <= size:
        return text
    return text[: (size - 2) // 2] + ".." + text[len(text) - (size - 1) // 2 :]
