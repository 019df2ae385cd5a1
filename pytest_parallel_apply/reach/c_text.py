"""What can be told of C from a few lines of it, in PostgreSQL's layout."""

import re
from collections.abc import Mapping

_STRING = re.compile(r'"(?:\\.|[^"\\])*"|\'(?:\\.|[^\'\\])*\'')
_RAISES = re.compile(r"\s*(ereport|elog)\s*\(\s*(ERROR|FATAL|PANIC)\b")


def is_blank(text: str) -> bool:
    """Whether it has nothing but space, or a comment."""
    return bool(re.fullmatch(r"\s*(|//.*|/\*((?!\*/).)*(\*/)?|\*( .*|/)?)\s*", text))


def is_statement(text: str) -> bool:
    """Whether it surely has code, unless that was compiled out."""
    return bool(re.fullmatch(r"\s+(?!Assert|Static)(\w[\w>.-]* = )?\w+\(.*\);\s*", text))


def raising(lines: Mapping[int, str]) -> set[int]:
    """The lines of statements that raise an error."""
    found = set()
    for first in (number for number, text in lines.items() if _RAISES.match(text)):
        number, depth = first, 0
        while number in lines and (depth > 0 or number == first):
            code = _STRING.sub("", lines[number])
            found.add(number)
            number, depth = number + 1, depth + code.count("(") - code.count(")")
    return found
