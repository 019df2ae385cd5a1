"""What can be told of C from a few lines of it, in PostgreSQL's layout."""

import re
from collections.abc import Mapping

_STRING = re.compile(r'"(?:\\.|[^"\\])*"|\'(?:\\.|[^\'\\])*\'')
_RAISES = re.compile(r"\s*(ereport|elog)\s*\(\s*(ERROR|FATAL|PANIC)\b")
_ASSERTS = re.compile(r"\s*Assert\w*\s*\(")


def is_blank(text: str) -> bool:
    """Whether it has nothing but space, or a comment."""
    return bool(re.fullmatch(r"\s*(|//.*|/\*((?!\*/).)*(\*/)?|\*( .*|/)?)\s*", text))


def is_statement(text: str) -> bool:
    """Whether it surely has code, unless that was compiled out."""
    return bool(re.fullmatch(r"\s+(?!Assert|Static)(\w[\w>.-]* = )?\w+\(.*\);\s*", text))


def raising(lines: Mapping[int, str]) -> set[int]:
    """The lines of statements that raise an error."""
    return _of_statements(_RAISES, lines)


def _of_statements(start: re.Pattern[str], lines: Mapping[int, str]) -> set[int]:
    found = set()
    for first in (number for number, text in lines.items() if start.match(text)):
        number, depth = first, 0
        while number in lines and (depth > 0 or number == first):
            code = _STRING.sub("", lines[number])
            found.add(number)
            number, depth = number + 1, depth + code.count("(") - code.count(")")
    return found


def assertions(lines: Mapping[int, str]) -> set[int]:
    """The lines of Assert, which a build without assertions marks but does not compile."""
    return _of_statements(_ASSERTS, lines)


def condition_of(number: int, lines: Mapping[int, str]) -> int | None:
    """The line of the `if` that decides whether this line runs, if the patch shows it."""

    def depth(text: str) -> int:
        return len(text.expandtabs(4)) - len(text.expandtabs(4).lstrip())

    own = depth(lines.get(number, ""))
    while (number := number - 1) in lines:
        text = lines[number]
        if depth(text) < own and text.strip() not in ("", "{"):
            if re.match(r"\s*(else\s+)?if\b", text):
                return number
            if text.strip() != "else":
                return None
    return None
