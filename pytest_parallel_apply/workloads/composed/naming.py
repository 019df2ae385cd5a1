"""Names such as `update+toast+row_filter`, and which sets of features are possible."""

import re
from collections.abc import Collection, Mapping
from itertools import combinations

from ...errors import UsageError
from ...settings.parsing import bounded, nearest
from . import features  # noqa: F401 (it fills the table)
from .feature import FEATURES

Parts = Mapping[str, int]  # features, each with its size or 0
PLAIN_CHANGE = "insert"


def split(part: str) -> tuple[str, str]:
    """The feature, and the digits of its size."""
    found = re.fullmatch(r"(.*?)(-?[0-9]{1,30})?", part.strip().lower(), re.DOTALL)
    return (found[1], found[2] or "") if found else (part, "")


def is_composed(name: str) -> bool:
    """Whether it is meant as such a name, right or wrong."""
    return "+" in name or split(name)[0] in FEATURES


def parse(name: str) -> dict[str, int]:
    """With what the named features need, in their order. An error says which part is wrong."""
    given: dict[str, int] = {}
    for part in name.split("+"):
        feature, digits = split(part)
        if feature not in FEATURES:
            what = f"there is no feature {part.strip()!r}" if part.strip() else "a part is empty"
            hint = nearest(feature, FEATURES) or "; `pytest-parallel-apply workloads` lists them"
            raise UsageError(f"{name}: {what}{hint}")
        if feature in given:
            raise UsageError(f"{name}: {feature} is named twice")
        if digits and not FEATURES[feature].size:
            raise UsageError(f"{name}: {feature} takes no size")
        given[feature] = FEATURES[feature].size
        if digits:
            what = f"{name}: the size of {feature}"
            given[feature] = bounded(int(digits), 1, FEATURES[feature].largest, what)
    parts = completed(given)
    if why := objection(parts):
        raise UsageError(f"{name}: {why}")
    return parts


def completed(given: Parts) -> dict[str, int]:
    """With whatever is needed and not ruled out, and with a change."""
    parts = dict(given)
    for name in given:
        if (needs := FEATURES[name].needs) and not parts.keys() & needs:
            possible = [each for each in needs if not any(clash(each, other) for other in parts)]
            parts |= {each: FEATURES[each].size for each in possible[:1]}
    if not any(FEATURES[name].group == "change" for name in parts):
        parts[PLAIN_CHANGE] = 0
    return {name: parts[name] for name in FEATURES if name in parts}


def clash(one: str, other: str) -> str:
    """Why two features cannot meet, if they cannot."""
    a, b = FEATURES[one], FEATURES[other]
    if a.group and a.group == b.group:
        group = ", ".join(name for name, each in FEATURES.items() if each.group == a.group)
        return f"a workload has only one of {group}"
    return a.conflicts.get(other) or b.conflicts.get(one, "")


def objection(names: Collection[str]) -> str:
    for one, other in combinations(names, 2):
        if why := clash(one, other):
            return f"{one} cannot go with {other}: {why}"
    for name in names:
        if (needs := FEATURES[name].needs) and not any(each in names for each in needs):
            return f"{name} needs {' or '.join(needs)}: {FEATURES[name].why}"
    return ""


def spell(parts: Parts) -> str:
    """A size is left out where it is the usual one. Plain `truncate` is an older workload."""
    name = "+".join(
        f"{name}{parts[name] if parts[name] != FEATURES[name].size else ''}"
        for name in FEATURES
        if name in parts
    )
    return "truncate+one_row" if name == "truncate" else name


def without(parts: Parts, dropped: Collection[str]) -> dict[str, int]:
    """And without whatever needed those. A dropped change leaves inserts."""
    left = {name: size for name, size in parts.items() if name not in dropped}
    needy = [n for n in left if FEATURES[n].needs and not left.keys() & FEATURES[n].needs]
    return without(left, needy) if needy else completed(left)
