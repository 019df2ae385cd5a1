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
# Every 15 s the publisher logs its running transactions, and the walsender then saves a snapshot.
_AT_RUNNING_XACTS, _MOST_AT_RUNNING_XACTS = "SnapBuildProcessRunningXacts", 100_000
# What these cost with their callees is chance, up to so many instructions for a call.
_BY_CHANCE = {
    "AdvanceXLInsertBuffer": 1500,  # the WAL writer may or may not have cleared the next page
    "PQconsumeInput": 200,  # the walsender may be far ahead of apply, or only a message
    "logical_read_xlog_page": 400,  # a step may begin anywhere in a page of WAL
    "read_local_xlog_page": 400,
    "reschedule_timeouts": 150,  # for 10 s after its start a process may have a timer running
    "s_lock": 100_000,  # another process holds a spinlock
}
# How many instructions these take for a short string, or for a block, depends on its address.
_BY_ADDRESS = re.compile(r"(__)?(str|stp|wcs|mem(cmp|r?chr))\w*_(avx|evex|sse)\w*")
_OF_MALLOC = re.compile(
    r"(sysm|c|re|m)alloc\w*|free|_int_\w+|(unlink_chunk|systrim)\b.*|s?brk|__glibc_morecore"
)
# These go over every file that the process has opened, which depends on what others had read.
_OVER_OPEN_FILES, _MOST_FOR_OPEN_FILES = {"CleanupTempFiles", "PathNameOpenFilePerm"}, 8000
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
    by_chance = sum(
        min(profile.inclusive[name], profile.calls[name] * most)
        for name, most in _BY_CHANCE.items()
    )
    return total - by_the_clock - by_chance - _at_one_list_of_transactions(profile), +functions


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


def _at_one_list_of_transactions(profile: Profile) -> int:
    """A step takes far less than 15 s to record, so the clock explains one such list at most."""
    calls = profile.calls[_AT_RUNNING_XACTS]
    return min(profile.inclusive[_AT_RUNNING_XACTS] // max(1, calls), _MOST_AT_RUNNING_XACTS)
