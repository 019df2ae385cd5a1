"""The file of accepted findings, which people read, edit and commit."""

import math
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path

import msgspec
import tomli_w

from ..errors import UsageError
from ..record import Known
from ..record.findings import KEYS_OF_GATES
from .parsing import nearest

# By kind, the form of a key after its first word.
_OF_A_CELL = r"[^:]+:.+-w(\d+|\*).*:[\w*]+(:.+)?|[^:]+:\*:[\w*]+(:.+)?"
_FORMS = {
    "failure": r"[^:]+:[^:]+:.+",
    "error": r".+",
    "idle_workers": r".+",
    "stall": r"\w+:[\w*]+",
    "message": r"log_messages:.+",
    "leak": r"\w+_leak:.+",
    "memory": r"\w+_memory",
    **dict.fromkeys(KEYS_OF_GATES, _OF_A_CELL),
}
_WITHOUT_A_SIZE = ("failure", "error", "idle_workers")
_HEADING = re.compile(r"^\s*\[\[\s*finding\s*]]", re.MULTILINE)
_PREAMBLE = """\
# Findings that are accepted. Give this file to pytest as --pa-known=FILE.
# One that grows beyond its size fails again. In a key, * stands for any text.
"""


def read(path: Path) -> tuple[Known, ...]:
    try:
        text = path.read_text(encoding="utf-8-sig")
        table = tomllib.loads(text)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not in UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path}: {error}") from None
    entries = table.pop("finding", [])
    if table or not isinstance(entries, list):
        name = next(iter(table), "finding")
        raise UsageError(
            f"{path}, line {_line_of(name, text, 0)}: {name} must be under [[finding]]"
        )
    starts = [found.end() for found in _HEADING.finditer(text)]
    found: dict[str, Known] = {}
    for entry, start in zip(entries, starts or [0] * len(entries), strict=True):
        try:
            known = msgspec.convert(entry, Known)
            _check(known, is_new=known.key not in found)
        except (msgspec.ValidationError, UsageError) as error:
            named = re.search(r"`(?:\$\.)?(\w+)`$", str(error))
            line = _line_of(named[1] if named and named[1] in entry else "key", text, start)
            raise UsageError(f"{path}, line {line}: {error}") from None
        found[known.key] = known
    return tuple(found.values())


def _line_of(name: str, text: str, start: int) -> int:
    following = _HEADING.search(text, start)
    pattern = re.compile(rf"^[ \t\[]*{re.escape(name)}\b", re.MULTILINE)
    found = pattern.search(text, start, following.start() if following and start else len(text))
    return text.count("\n", 0, found.start() if found else start) + 1


def _check(known: Known, is_new: bool) -> None:
    kind, _, rest = known.key.partition(":")
    if kind not in _FORMS:
        hint = nearest(kind, _FORMS) or f"; a key begins with one of {', '.join(_FORMS)}"
        raise UsageError(f"the key {known.key!r} is of no kind that can be accepted{hint}")
    if not re.fullmatch(_FORMS[kind], rest):
        raise UsageError(f"the key {known.key!r} is malformed; `accept` prints a run's keys")
    if not is_new:
        raise UsageError(f"the key {known.key!r} is listed twice")
    for size in (known.size, *known.cells.values()):
        if size is not None and not 0 < size < math.inf:
            raise UsageError(f"the size of {known.key!r} must be a number above 0")
    if known.cells and kind not in ("leak", "memory"):
        raise UsageError(f"{known.key!r} is no leak or peak, so it takes no sizes by cell")
    if odd := next((cell for cell in known.cells if not re.fullmatch(r".+-w\d+", cell)), None):
        raise UsageError(f"{odd!r} in {known.key!r} is no cell, such as hot10-w4 or hot10-w0")
    if known.function and not known.key.endswith("_instructions"):
        raise UsageError(f"{known.key!r} is no count of instructions, so it takes no function")
    needs_a_size = kind not in _WITHOUT_A_SIZE and not known.key.endswith(":verdict")
    if needs_a_size and known.size is None and not known.cells:
        raise UsageError(f"{known.key!r} needs a size, or it could grow unseen")


def text_of(entries: Sequence[Known]) -> str:
    return "\n".join([_PREAMBLE, *map(_text_of_one, entries)])


def _text_of_one(entry: Known) -> str:
    table = {name: value for name, value in msgspec.structs.asdict(entry).items() if value}
    cells = table.pop("cells", None)
    text = f"[[finding]]\n{tomli_w.dumps(table)}"
    return f"{text}[finding.cells]\n{tomli_w.dumps(cells)}" if cells else text
