"""From a profile to counts that repeat.

Some work depends on the clock or on where memory happens to lie, and not on the code. It is counted
at a fixed price, but only as far as chance can explain it, so a patch that adds to it still shows.
"""

import re
from collections import Counter

from ..postgres.valgrind import Profile

_FLUSHES, _EACH_FLUSH = "pgstat_report_stat", "pgstat_update_dbstats"
_AFTER_A_FLUSH = "pgstat_assoc_relation"  # it makes anew the entries that a flush has freed
_OF_A_FLUSH = re.compile(r"pgstat_\w*(flush|entry|pending|assoc|report_stat|dbstats).*")
_MOST_IN_A_FLUSH = 10_000_000  # instructions; 2,000 tables take a third of that
_MOST_IN_A_LOOK = 250  # at the clock, which finds that no flush is due
_MOST_IN_AN_ENTRY = 3000
# How many instructions these take for a short string, or for a block, depends on its address.
_BY_ADDRESS = re.compile(r"(__)?(str|stp|wcs|mem(cmp|r?chr))\w*_(avx|evex|sse)\w*")
_OF_MALLOC = re.compile(
    r"(sysm|c|re|m)alloc\w*|free|_int_\w+|(unlink_chunk|systrim)\b.*|s?brk|__glibc_morecore"
)
# It looks at every file that the process has opened, which depends on what others had read before.
_OVER_OPEN_FILES, _MOST_FOR_OPEN_FILES = {"CleanupTempFiles"}, 8000
_STRING_PRICE, _MOST_FOR_A_STRING = 25, 120
_BLOCK_PRICE, _MOST_FOR_A_BLOCK = 80, 400


def steady(profile: Profile, seconds: float) -> tuple[int, Counter[str]]:
    """The instructions of a step that took at most `seconds`: in all, and by function."""
    functions = Counter(profile.instructions)
    for name in filter(_BY_ADDRESS.fullmatch, profile.instructions):
        calls = profile.calls[name]
        functions[name] = _priced(functions[name], calls, _STRING_PRICE, _MOST_FOR_A_STRING)
    for name in _OVER_OPEN_FILES & functions.keys():
        functions[name] = _priced(functions[name], profile.calls[name], 0, _MOST_FOR_OPEN_FILES)
    in_malloc = sum(functions.pop(name) for name in filter(_OF_MALLOC.fullmatch, list(functions)))
    blocks = sum(profile.calls[name] for name in ("malloc", "calloc", "realloc", "free"))
    functions["malloc"] = _priced(in_malloc, blocks, _BLOCK_PRICE, _MOST_FOR_A_BLOCK)
    total, by_the_clock = functions.total(), _by_the_clock(profile, seconds)
    if by_the_clock == profile.inclusive[_FLUSHES] + profile.inclusive[_AFTER_A_FLUSH]:
        for name in filter(_OF_A_FLUSH.fullmatch, profile.instructions):
            del functions[name]  # or it could be named as the cause of some other difference
    return total - by_the_clock, +functions


def _priced(instructions: int, calls: int, price: int, most: int) -> int:
    return calls * price + max(0, instructions - calls * most)


def _by_the_clock(profile: Profile, seconds: float) -> int:
    """A process flushes its statistics once a second, in whichever step it then is."""
    flushes = min(profile.calls[_EACH_FLUSH], 1 + int(seconds))
    reporting = profile.inclusive[_FLUSHES]
    if flushes < profile.calls[_EACH_FLUSH]:  # more than the clock explains
        reporting = reporting * flushes // profile.calls[_EACH_FLUSH]
    explained = flushes * _MOST_IN_A_FLUSH + profile.calls[_FLUSHES] * _MOST_IN_A_LOOK
    entries = profile.inclusive[_AFTER_A_FLUSH], profile.calls[_AFTER_A_FLUSH] * _MOST_IN_AN_ENTRY
    return min(reporting, explained) + min(entries)
