"""Values as users type them. Each parser raises a UsageError that names the value."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Literal

from ..errors import UsageError
from ..record import unique


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str:
    """A hint to end an error with, or nothing if no choice is close."""
    spellings = {choice.lower(): choice for choice in choices}
    close = get_close_matches(word.lower(), spellings, n=1, cutoff=cutoff)
    return f"; did you mean {spellings[close[0]]}?" if close else ""


def items(text: str) -> list[str]:
    found = unique(item.strip() for item in re.split(r"[,\n]", text) if item.strip())
    if not found:
        raise UsageError("the list is empty")
    return found


def choice(text: str, choices: Sequence[str]) -> str:
    word = text.strip().lower()
    if word not in choices:
        raise UsageError(f"{text!r} is not one of {', '.join(choices)}{nearest(word, choices)}")
    return word


def bounded(value: int, low: int, high: int, what: str = "the value") -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not low <= value <= high:
        raise UsageError(f"{what} must be a whole number from {low} to {high:,}, not {value!r}")
    return value


def integer(text: str, low: int, high: int) -> int:
    if not re.fullmatch(r"\s*[+-]?[0-9]{1,30}\s*", text):
        raise UsageError(f"{text!r} is not a whole number")
    return bounded(int(text), low, high)


def integers(text: str, low: int, high: int) -> tuple[int, ...]:
    words = [word for item in items(text) for word in item.split()]
    return tuple(unique(integer(word, low, high) for word in words))


def cpus(text: str) -> tuple[int, ...]:
    """`0-3,8`, as taskset takes it."""
    found: set[int] = set()
    for item in items(text):
        first, _, last = item.partition("-")
        start = integer(first, 0, 8191)
        found.update(range(start, integer(last or first, start, 8191) + 1))
    return tuple(sorted(found))


def _number(text: str, units: dict[str, float], example: str) -> float:
    found = re.fullmatch(r"\s*([0-9]*\.?[0-9]+(?:e-?[0-9])?)\s*(\S*)\s*", text.lower())
    if not found or found[2] not in units or not math.isfinite(float(found[1])):
        raise UsageError(f"{text!r} is not a number such as {example}")
    return round(float(found[1]) * units[found[2]], 12)


def factor(text: str) -> float:
    return _number(text, {"": 1, "x": 1, "\N{MULTIPLICATION SIGN}": 1, "%": 0.01}, "0.9 or 0.9x")


def fraction(text: str) -> float:
    value = _number(text, {"": 1, "%": 0.01}, "0.05 or 5%")
    if value >= 1:
        hint = "" if "%" in text else f"; did you mean {text.strip()}%?"
        raise UsageError(f"{text!r} is not below 100%{hint}")
    return value


def share(text: str) -> float:
    value = _number(text, {"": 1, "%": 0.01}, "50% or 0.5")
    if value > 1:
        hint = "" if "%" in text else f"; did you mean {text.strip()}%?"
        raise UsageError(f"{text!r} is above 100%{hint}")
    return value


def duration(text: str) -> float:
    units = {"": 1, "ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600}
    seconds = _number(text, units, "90, 90s or 5m")
    if not seconds:
        raise UsageError("the time must be above 0")
    return seconds


def delay(text: str) -> float:
    seconds = _number(text, {"us": 1e-6, "ms": 0.001, "s": 1}, "20ms, with its unit")
    if seconds > 2:
        raise UsageError(f"{text!r} is above the limit of 2s")
    return seconds


def whole_seconds(text: str) -> int:
    if (seconds := duration(text)) != int(seconds):
        raise UsageError("pgbench runs for a whole number of seconds")
    return int(seconds)


@dataclass(frozen=True)
class Rate:
    """Transactions per second, or a share of what serial apply can keep up with."""

    value: float
    is_share: bool = False


def rate(text: str) -> Rate:
    value = _number(text, {"": 1, "/s": 1, "%": 0.01}, "500 or 5%")
    if not value:
        raise UsageError("the rate must be above 0")
    return Rate(value, "%" in text)


def regex(text: str) -> str:
    if not text.strip():
        raise UsageError("the pattern is empty, and would allow every message")
    try:
        re.compile(text)
    except re.error as error:
        raise UsageError(f"not a regular expression: {error}") from None
    return printable(text)


def printable(text: str) -> str:
    """A command line may hold bytes that are not text. They are shown as escapes."""
    return text.encode("utf-8", "backslashreplace").decode()


@dataclass(frozen=True)
class Threshold:
    """`[PATTERN=]X`. The pattern is matched with a cell's id and with its workload's name."""

    pattern: str
    value: float
    metric: str = ""  # of a cost

    def as_option(self, name: str) -> str:
        pattern = "" if self.pattern == "*" else self.pattern + (":" if self.metric else "=")
        share = name in ("tolerance", "max_cost")
        value = f"{100 * self.value:g}%" if share else f"{self.value:g}"
        metric = f"{self.metric}=" if self.metric else ""
        return f"--pa-{name.replace('_', '-')}={pattern}{metric}{value}"

    def matches(self, cell: str) -> bool:
        names = (cell.lower(), cell.lower().rpartition("-w")[0])
        return any(fnmatchcase(name, self.pattern.lower()) for name in names)


def floor(text: str) -> Threshold:
    pattern, _, value = text.rpartition("=")
    return Threshold(pattern.strip() or "*", factor(value))


def tolerance(text: str) -> Threshold:
    pattern, _, value = text.rpartition("=")
    return Threshold(pattern.strip() or "*", fraction(value))


def gain(text: str) -> Threshold:
    found = floor(text)
    if 0 < found.value < 1:
        hint = f"for {found.value:.0%} faster, write {1 + found.value:g}"
        raise UsageError(f"a gain is a factor of 1 or more: {hint}")
    return found


def cost(text: str) -> Threshold:
    target, equals, value = text.rpartition("=")
    pattern, _, metric = target.rpartition(":")
    if not equals or not metric.strip():
        raise UsageError(f"{text!r} is not of the form [PATTERN:]METRIC=X")
    limit = _number(value, {"%": 0.01}, "5%") if "%" in value else fraction(value)
    return Threshold(pattern.strip() or "*", limit, metric.strip().lower())


THRESHOLDS = {"min_speedup": floor, "tolerance": tolerance, "min_gain": gain, "max_cost": cost}


def thresholds(parse: Callable[[str], Threshold], line: str) -> list[Threshold]:
    """The thresholds on one line, which commas, semicolons or spaces may separate."""
    end = r"((?:^\s*|=\s*)[0-9]*\.?[0-9]+(?:\s*[%x\N{MULTIPLICATION SIGN}])?)[,;\s]+(?=[^=]+=)"
    parts = re.sub(end, "\\1\n", line.strip().rstrip(",;"), flags=re.IGNORECASE)
    return [
        replace(threshold, pattern=pattern)
        for threshold in map(parse, parts.split("\n"))
        for pattern in _alternatives(threshold.pattern)
    ]


def _alternatives(pattern: str) -> list[str]:
    """`a,b=X` is for both. A comma in brackets is part of a name."""
    return [p.strip() for p in re.split(r"[,;](?![^[]*])", pattern) if p.strip()] or [pattern]


def of_option(text: str) -> tuple[str, Threshold]:
    """The reverse of `Threshold.as_option`."""
    flag, _, value = text.partition("=")
    name = flag.removeprefix("--pa-").replace("-", "_")
    if name not in THRESHOLDS:
        raise UsageError(f"{text!r} is not a threshold")
    return name, THRESHOLDS[name](value)


def lookup(given: Sequence[Threshold], cell: str, metric: str = "") -> float | None:
    """The value of the last threshold that matches `cell`."""
    return next((t.value for t in reversed(given) if t.metric == metric and t.matches(cell)), None)


@dataclass(frozen=True)
class Assignment:
    """`[LABEL:][pub.|sub.]NAME=VALUE`: a server setting or a subscription option."""

    label: str | None
    node: Literal["pub", "sub"] | None
    name: str
    value: str


def assignment(text: str) -> Assignment:
    target, equals, value = text.partition("=")
    label, _, name = target.rpartition(":")
    found = re.fullmatch(r"(?:(pub|sub)\.)?([a-z_]\w*(?:\.[a-z_]\w*)*)", name.strip().lower())
    if not equals or not found:
        raise UsageError(f"{text!r} is not of the form [LABEL:]NAME=VALUE")
    value = value.strip()
    if re.search(r"[\x00-\x1f]", value):
        raise UsageError(f"the value of {found[2]} holds a control character")
    if len(value) > 1 and value[0] == value[-1] == "'":
        value = value[1:-1].replace("''", "'")
    nodes: dict[str, Literal["pub", "sub"]] = {"pub": "pub", "sub": "sub"}
    return Assignment(label.strip() or None, nodes.get(found[1]), found[2], value)


@dataclass(frozen=True)
class Plugin:
    """An output plugin, with the options that it is started with."""

    name: str
    options: tuple[tuple[str, str], ...] = ()

    def options_for(self, publications: Iterable[str]) -> dict[str, str]:
        """With those that pgoutput cannot start without."""
        if self.name != "pgoutput":
            return dict(self.options)
        names = ",".join('"' + name.replace('"', '""') + '"' for name in publications)
        return {"proto_version": "1", "publication_names": names, **dict(self.options)}


def plugin(text: str) -> Plugin:
    """`wal2json,format-version=2`. A value may itself hold commas."""
    name, *options = re.split(r"[,:\s]+(?=[\w-]+=)", text.strip())
    if not re.fullmatch(r"\w[\w-]{0,62}", name, re.ASCII):
        raise UsageError(f"{text!r} is not of the form PLUGIN[,OPTION=VALUE]...")
    pairs = (option.partition("=") for option in options)
    return Plugin(name, tuple((key, value) for key, _, value in pairs))


def for_a_label(text: str, low: int, high: int) -> tuple[str, int]:
    """`[LABEL:]N`."""
    label, _, number = text.rpartition(":")
    return label.strip(), integer(number, low, high)


def shard(text: str) -> tuple[int, int]:
    number, slash, count = text.partition("/")
    if not slash:
        raise UsageError(f"{text!r} is not of the form 2/4")
    return integer(number, 1, total := integer(count, 1, 1000)), total
