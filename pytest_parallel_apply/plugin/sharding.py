"""Dividing a run among jobs, by a rule that needs no talk between them.

A shard owns whole workloads, with all that follows from them. The rule reads only the ids of the
tests, so every job, and the controller of pytest-xdist, comes to the same division.
"""

import re
from collections.abc import Mapping, Sequence

from ..settings.model import Profile
from ..survey.table_sync import TableSync

_BUILT_IN = re.compile(r"pa/test_(\w+)\.py::\w+\[(.*)]")
# Rough seconds on 2 CPUs. They only have to be right against each other.
_SECONDS = {"survey": 1.5, "event": 0.25, "oracle": 4, "tablesync": 40}
_OF_A_TIMED_CELL, _OF_A_SPARED_CELL = 6, 0.3
# The crowded workloads share their 2,000 tables, which are slow to make and to warm.
_EXTRA_SECONDS = {"crowded": 110, "life_cycle": 20, "partial_serialize": 10}


def division(
    tests: Sequence[str], count: int, profile: Profile, stands_for: Mapping[str, str]
) -> dict[str, int]:
    """The shard of each test, from 1. The dearest group comes first, and goes to the lightest."""
    groups = {test: _group(test, stands_for) for test in tests}
    seconds: dict[str, float] = {}
    for test, group in groups.items():
        seconds[group] = seconds.get(group, _EXTRA_SECONDS.get(group, 0)) + _seconds(test, profile)
    loads, owners = dict.fromkeys(range(1, count + 1), 0.0), {}
    for group in sorted(seconds, key=lambda group: (-round(seconds[group], 3), group)):
        owners[group] = min(loads, key=loads.__getitem__)
        loads[owners[group]] += seconds[group]
    return {test: owners[group] for test, group in groups.items()}


def _group(test: str, stands_for: Mapping[str, str]) -> str:
    """Tests that share their work, or of which one decides whether the other is timed."""
    if not (found := _BUILT_IN.fullmatch(test)):
        return test
    module, name = found.groups()
    if module == "event":
        return f"event {name.partition('_when_')[0]}"
    if module == "tablesync":
        return TableSync.name
    if module == "oracle":
        return test
    name = re.sub(r"-[wr]\d+(-sql)?$", "", name)
    return "crowded" if "crowded" in name.split("+") else stands_for.get(name, name)


def _seconds(test: str, profile: Profile) -> float:
    module, name = found.groups() if (found := _BUILT_IN.fullmatch(test)) else ("", "")
    if module == "drain" and name.rpartition("-w")[0] not in profile.workloads:
        return _OF_A_SPARED_CELL
    return _SECONDS.get(module, _OF_A_TIMED_CELL)
