"""Figures as text, the same in every report."""

import math
from collections.abc import Callable, Collection, Sequence


def ratio(value: float, digits: int = 2) -> str:
    if value >= 10:
        return f"{figure(value)}x"
    digits = digits if value >= 0.1 or value <= 0 else 1 - math.floor(math.log10(value))
    return f"{value:.{digits}f}x"


def interval(low: float | None, high: float | None, digits: int = 2) -> str:
    return f"{ratio(low, digits)[:-1]}-{ratio(high, digits)[:-1]}" if low and high else ""


def figure(value: float | None, digits: int = 3) -> str:
    """To so many significant digits."""
    if not value:
        return "" if value is None else "0"
    places = digits - 1 - math.floor(math.log10(abs(value)))
    return f"{round(value, places):,.{max(0, places)}f}"


def span(values: Collection[float], form: Callable[[float], str] = figure) -> str:
    """From the least to the greatest, or one figure if they look alike."""
    least, greatest = form(min(values)), form(max(values))
    return least if least == greatest else f"{least} to {greatest}"


def change(factor: float) -> str:
    """Of a cost: a percentage, or a factor where that would be hard to read."""
    if factor >= 2:
        return f"{figure(factor, 2)}x"
    return f"{factor - 1:+.{2 if abs(factor - 1) < 0.02 else 1}%}"


def duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:.0f} min"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def arm(workers: int) -> str:
    return counted(workers, "worker") if workers else "serial"


def listed(items: Sequence[str], most: int = 6) -> str:
    shown = (
        list(items) if len(items) <= most else [*items[: most - 1], f"{len(items) - most + 1} more"]
    )
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
