"""Differences that have one cause become one finding, however many workloads show them."""

import re
from collections.abc import Iterable

from ..record import MALLOC, Finding, FindingKind


def topic(difference: Finding) -> tuple[str, ...]:
    """What two differences must share to have one cause."""
    d = difference
    return d.kind, d.side, d.build, d.metric, d.name, d.accepted


def has_the_cause_of(difference: Finding, other: Finding) -> bool:
    leading = {name for name, _ in other.causes}
    same_function = all(name in leading for name, _ in difference.causes[:1])
    return topic(difference) == topic(other) and same_function


def by_cause(differences: Iterable[Finding]) -> list[list[Finding]]:
    """Each group begins with one that was confirmed, a shrunk one if any. Others are left out."""
    groups: list[list[Finding]] = []
    for each in sorted(differences, key=_surest_and_simplest_first):
        if group := next((g for g in groups if has_the_cause_of(each, g[0])), None):
            group.append(each)
        elif each.confirmed:
            groups.append([each])
    return groups


def _surest_and_simplest_first(difference: Finding) -> tuple[bool, bool, int, int]:
    features = difference.workload.count("+") if difference.is_shrunk else 0
    return not difference.confirmed, not difference.is_shrunk, features, difference.workers


def told_once(groups: Iterable[list[Finding]]) -> list[list[list[Finding]]]:
    """The gravest first, each with the groups that show only where its features meet."""
    found: list[list[list[Finding]]] = []
    for group in sorted(groups, key=lambda group: _gravity(group[0])):
        if home := next((each for each in found if _comes_with(group, each[0][0])), None):
            home.append(group)
        else:
            found.append([group])
    return found


def _gravity(difference: Finding) -> tuple[float, bool]:
    """Blocks that are kept alive look like a leak by malloc, but the peak says more."""
    kinds = list(FindingKind)
    if difference.name == MALLOC:
        return kinds.index(FindingKind.MEMORY) + 0.5, not difference.is_shrunk
    return kinds.index(difference.kind), not difference.is_shrunk


def _comes_with(group: list[Finding], first: Finding) -> bool:
    def features(difference: Finding) -> set[str]:
        return set(re.sub(r"\d", "", difference.workload).split("+")) - {"insert"}

    alike = (group[0].side, group[0].arm, group[0].accepted) == (
        first.side,
        first.arm,
        first.accepted,
    )
    needed = features(first) if first.is_shrunk and alike else None
    return bool(needed and all(needed <= features(each) for each in group if each.confirmed))
