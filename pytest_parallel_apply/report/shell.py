"""A command in lines of ASCII, which a shell reads as the same words."""

import re
import shlex

_MARGIN = 4  # for a deeper indentation, and the backslash


def folded(command: str, width: int, indent: str) -> list[str]:
    try:
        words = shlex.split(command)
    except ValueError:
        words = [command]
    lines = [indent]
    for word in words:
        first, *rest = _pieces(word, width - len(indent) - _MARGIN)
        if lines[-1] != indent and len(lines[-1]) + len(first) + 3 > width:
            lines[-1] += " \\"
            lines.append(f"{indent} ")
        lines[-1] += f" {first}" if lines[-1] != indent else first
        for piece in rest:
            lines[-1] += "\\"
            lines.append(piece)
    return lines


def _pieces(word: str, width: int) -> list[str]:
    """Quoted pieces that join up to it. One too long for a line is parted where it has a joint."""
    pieces = [""]
    for part in re.split(r"(?<=[/+,:= ])", word):
        for unit in part if len(_quoted(part)) > width else [part]:
            if len(_quoted(pieces[-1] + unit)) > width:
                pieces.append("")
            pieces[-1] += unit
    return list(map(_quoted, pieces))


def _quoted(text: str) -> str:
    if text.isascii() and text.isprintable():
        return shlex.quote(text)
    plain_bytes = set(range(32, 127)) - set(b"'\\")
    return (
        "$'" + "".join(chr(b) if b in plain_bytes else f"\\x{b:02x}" for b in text.encode()) + "'"
    )
