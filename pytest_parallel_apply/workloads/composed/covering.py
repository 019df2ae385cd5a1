"""The composed workloads of the default survey: every pair of features, the crowd, and growth.

`pairs.txt` holds the covering, so that test ids stay as they are. Pairs that it lacks, such as a
new feature's, are covered at each start. `python -m` of this module prints the lines to add.
"""

import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache
from importlib.resources import files
from itertools import combinations
from typing import Any

from . import naming
from .feature import FEATURES
from .workload import Composed, design_of

Row = frozenset[str]
Pair = frozenset[str]
# Workloads share a stream only if they agree in these, and a stream takes seconds to start.
_STREAMS = (
    (),
    ("spilled",),
    ("streamed",),
    ("two_phase", "binary", "origin_none", "retain_dead_tuples"),
    ("all_tables",),
)
_OF_A_STREAM = frozenset(name for stream in _STREAMS for name in stream)
_NOT_BESIDE_ALL_TABLES = ["via_root", "generated_sent"]  # each would need a stream of its own
_PADDED = 18
# Too large to count, and there for the memory that they take at their peak.
_PEAKS = ("insert+rows50+left_open80+toast8",)
_UNPAIRED = ("insert+crowded+altered_partitions",)


def _sized(names: Iterable[str]) -> dict[str, int]:
    return {name: FEATURES[name].size for name in names}


@cache
def valid_pairs() -> frozenset[Pair]:
    paired = [name for name, feature in FEATURES.items() if feature.paired]
    return frozenset(
        Pair(pair)
        for pair in combinations(paired, 2)
        if not naming.objection(naming.completed(_sized(pair)))
    )


def pairs_in(rows: Iterable[Collection[str]]) -> Counter[Pair]:
    return Counter(Pair(pair) for row in rows for pair in combinations(row, 2))


def _pinned() -> list[Row]:
    lines = files(__package__).joinpath("pairs.txt").read_text().split()
    return [Row(naming.parse(line)) for line in lines]


def _library_rows(presets: Sequence[Row], in_few_streams: bool, salt: int) -> list[Row]:
    """A factor is a group of features, or one feature, and its values are sets of features."""
    from covertable import make

    factors: dict[str, list[tuple[str, ...]]] = {"stream": list(_STREAMS)} if in_few_streams else {}
    for name, feature in FEATURES.items():
        if feature.paired and not (in_few_streams and name in _OF_A_STREAM):
            none: list[tuple[str, ...]] = [()] if feature.group != "change" else []
            factors.setdefault(feature.group or name, none).append((name,))
    factor_of = {name: key for key, values in factors.items() for each in values for name in each}
    rules = []
    for name, key in factor_of.items():
        feature = FEATURES[name]
        needed = {factor_of[other] for other in feature.needs}
        rules += [_rule({key, *needed}, name, feature.needs, True)] if needed else []
        apart = [o for o in factor_of if o < name and factor_of[o] != key and naming.clash(name, o)]
        if in_few_streams and name == "all_tables":
            apart += _NOT_BESIDE_ALL_TABLES
        rules += [_rule({key, factor_of[other]}, name, (other,), False) for other in apart]
    given = [{factor_of[name]: (name,) for name in row} for row in presets]
    rows = make(factors, constraints=rules, presets=given, salt=str(salt))
    return [Row(name for value in row.values() for name in value) for row in rows]


def _rule(factors: set[str], name: str, others: Sequence[str], wanted: bool) -> dict[str, Any]:
    def holds(row: dict[str, tuple[str, ...]]) -> bool:
        present = {each for key in factors for each in row[key]}
        return name not in present or bool(present & {*others}) == wanted

    return {"operator": "fn", "requires": sorted(factors), "evaluate": holds}


def _padded(row: Row) -> Row:
    """The library's first rows are far longer than its last, which can take some of their pairs."""
    paired = [name for name, feature in FEATURES.items() if feature.paired]
    for name in sorted(paired, key=lambda name: zlib.crc32(f"{name}{sorted(row)}".encode())):
        apart = name in _OF_A_STREAM or ("all_tables" in row and name in _NOT_BESIDE_ALL_TABLES)
        if len(row) < _PADDED and not apart and not naming.objection([*row, name]):
            row |= {name}
    return row


def _thinned(rows: Sequence[Row], wanted: Collection[Pair], keep: Row) -> list[Row]:
    """Without the rows, and then the features, that `wanted` can spare. They would only dilute."""
    rows, counts = list(rows), pairs_in(rows)

    def spare(pairs: Counter[Pair]) -> bool:
        if can := all(counts[pair] > 1 or pair not in wanted for pair in pairs):
            counts.subtract(pairs)
        return can

    rows = [row for row in reversed(rows) if not spare(pairs_in([row]))][::-1]
    untried = {
        number: [name for name in FEATURES if name in row] for number, row in enumerate(rows)
    }
    while untried:
        number = max(untried, key=lambda each: len(rows[each]))
        row = rows[number]
        less = Row(naming.without(_sized(row), [untried[number].pop()]))
        if less < row and keep & row <= less and spare(pairs_in([row]) - pairs_in([less])):
            rows[number] = less
        if not untried[number]:
            del untried[number]
    return rows


def more_rows(rows: Sequence[Row], salt: int = 0) -> list[Row]:
    """Those that cover what `rows` leave out."""
    found: list[Row] = []
    if missing := valid_pairs().difference(pairs_in(rows)):
        found += _thinned([*map(_padded, _library_rows([], True, salt))], missing, _OF_A_STREAM)
    if missing := missing.difference(pairs_in(found)):
        presets: list[Row] = []
        for pair in sorted(missing, key=sorted):
            fitting = (
                p for p in presets if not naming.objection(naming.completed(_sized(p | pair)))
            )
            old = next(fitting, Row())
            presets = [*(each for each in presets if each != old), old | pair]
        presets = [Row(naming.completed(_sized(each))) for each in presets]
        found += _thinned(_library_rows(presets, False, salt), missing, Row())
    return found


def _crowded() -> list[Row]:
    """Each change once, and each other feature that shares their stream with one of them."""
    changes = [name for name, feature in FEATURES.items() if feature.group == "change"]
    rows = [Row([name, "crowded"]) for name in changes if name != naming.PLAIN_CHANGE]
    for name, feature in FEATURES.items():
        alone = design_of(naming.completed(_sized([name])))
        if (
            feature.paired
            and name not in changes
            and name not in _OF_A_STREAM
            and not alone.subscription
        ):
            with_it = {row: Row(naming.completed(_sized(row | {name}))) for row in rows}
            possible = [row for row in rows if not naming.objection(with_it[row])]
            for row in sorted(possible, key=len)[:1]:
                rows[rows.index(row)] = with_it[row]
    return rows


def default_set(has: Callable[[int, Sequence[str]], bool]) -> list[Composed]:
    """`has` says whether the builds are of some version, and have some catalog columns."""
    rows = _pinned()
    every = [
        naming.parse(f"{feature.growth.beside}+{name}{feature.growth.counted}")
        for name, feature in FEATURES.items()
        if feature.growth
    ]
    every += map(_sized, [*rows, *more_rows(rows), *_crowded()])
    every += map(naming.parse, _PEAKS + _UNPAIRED)
    too_new = [
        name
        for name, feature in FEATURES.items()
        if not has(feature.oldest_version, feature.catalog_columns)
    ]
    return list(dict.fromkeys(Composed.of(naming.without(parts, too_new)) for parts in every))


if __name__ == "__main__":
    for _row in more_rows(_pinned()):
        print(naming.spell(_sized(_row)))
