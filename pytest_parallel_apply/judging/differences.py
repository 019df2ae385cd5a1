"""How builds differ in what is counted and logged. Leaks, messages and memory can fail a run."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from statistics import median

from msgspec.structs import replace as changed

from ..record import MALLOC, Cell, Message, Record, Sample

_ROLES = ("apply", "decode")
_SMALLEST_CHANGE = 1.01  # of instructions
_FEWEST_INSTRUCTIONS = (0, 30_000)  # a process that reports its statistics runs about so many
_SMALLEST_TRADE = 1.1  # of system calls and bytes
_MEMORY_FACTOR, _MEMORY_MB = 2, 16
_SAME_LEAK = 0.1
_SLEEP_FACTOR = 2
# The least that counts: for each transaction, and in all of a sample's.
_TRADES = {
    "apply_syscalls": (0.25, 20),
    "decode_syscalls": (0.25, 20),
    "wal_bytes": (16, 16384),
    "spill_bytes": (16, 16384),
    "stream_bytes": (16, 16384),
}
_SLEEP_MS = (0.05, 15)
_LEADING_FUNCTIONS = 8
_NOTHING = 1e-9


class Symptom(StrEnum):
    """The gravest first."""

    MESSAGE = auto()
    LEAK = auto()
    MEMORY = auto()
    INSTRUCTIONS = auto()
    SLEEP = auto()
    TRADE = auto()  # system calls or bytes, more of which can pay


class Side(StrEnum):
    WORSE = auto()
    BETTER = auto()
    SHARED = auto()


@dataclass(frozen=True)
class Difference:
    symptom: Symptom
    side: Side
    cell: Cell
    against: str  # no build, for a lone one
    metric: str
    before: float
    after: float
    name: str = ""  # of a memory context, or the text of a message
    message: Message | None = None
    causes: tuple[tuple[str, float], ...] = ()  # the functions or calls that changed most that way
    confirmed: bool = True

    @property
    def is_shrunk(self) -> bool:
        return isinstance(self.cell, Sample) and self.cell.derived == "shrunk"

    @property
    def size(self) -> float:
        low, high = sorted((self.before, self.after))
        return high if self.side == Side.SHARED else high / max(low, _NOTHING)

    @property
    def is_fault(self) -> bool:
        """Whether it fails a run by itself. Instructions have gates, and a tolerance."""
        faults = (Symptom.MESSAGE, Symptom.LEAK, Symptom.MEMORY)
        return self.symptom in faults and self.side == Side.WORSE

    @property
    def topic(self) -> tuple[str, ...]:
        return self.symptom, self.side, self.cell.build, self.metric, self.name

    def has_the_cause_of(self, other: "Difference") -> bool:
        leading = {name for name, _ in other.causes}
        return self.topic == other.topic and all(name in leading for name, _ in self.causes[:1])


def of_record(record: Record) -> list[Difference]:
    """The largest first."""
    cells: dict[tuple[str, ...], dict[str, list[Sample]]] = defaultdict(lambda: defaultdict(list))
    for s in record.samples:
        cells[s.test, s.family, s.workload, s.variant][s.build].append(s)
    logs = _Logs(record)
    found = [*logs.differences()]
    limited = {(g.test, g.build, g.metric) for g in record.gates if g.kind == "cost" and g.rounds}
    for (test, family, *_), builds in cells.items():
        for build, own in builds.items():
            against = record.reference(build) or ""
            if against in builds or not record.baseline:
                theirs = builds.get(against, [])
                each = [*_memory(own, theirs), *_leaks(own, theirs)]
                each = [d for d in each if (test, build, d.metric) not in limited or d.name]
                each += _counts(own, theirs) if record.facts(family).screening else []
                found += [replace(difference, against=against) for difference in each]
    return sorted(found, key=lambda difference: -difference.size)


def _simplest_first(cell: Cell) -> tuple[bool, int]:
    shrunk = isinstance(cell, Sample) and cell.derived == "shrunk"
    return not shrunk, shrunk * cell.workload.count("+")


class _Logs:
    """By test and build. A test that ran on one build alone is held against the whole run."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self._logged: dict[tuple[str, str], dict[str, tuple[Cell, Message]]] = defaultdict(dict)
        self._unconfirmed = {s.test for s in record.samples if s.unconfirmed and s.messages}
        for sample in sorted(record.samples, key=_simplest_first):
            self._add(sample, sample.messages)
        for run in record.oracles:
            where = Cell(build=run.build, workload=run.scenario, workers=run.workers)
            where.test, where.family = run.test, "oracle"
            self._add(where, run.messages)

    def _add(self, cell: Cell, messages: Iterable[Message]) -> None:
        known = self._logged[cell.test, cell.build]
        for message in messages:
            texts = (f"{message.level}:  {message.example}", message.example, message.text)
            if not any(re.search(p, text) for p in self._record.allowed_log for text in texts):
                known.setdefault(message.text, (cell, message))

    def _of(self, test: str, build: str) -> dict[str, tuple[Cell, Message]]:
        if (test, build) in self._logged:
            return self._logged[test, build]
        return {
            k: v for (_, b), each in self._logged.items() if b == build for k, v in each.items()
        }

    def differences(self) -> Iterator[Difference]:
        for (test, build), own in self._logged.items():
            against = self._record.reference(build) or ""
            if self._record.baseline and not against:
                continue
            theirs = self._of(test, against)
            mended = theirs if (test, against) in self._logged else {}
            for text, (cell, message) in (mended | own).items():
                side = Side.BETTER if text not in own else Side.WORSE
                if text in own and (text in theirs or not (against or message.is_warning)):
                    side = Side.SHARED
                before, after = (
                    each[text][1].count if text in each else 0 for each in (theirs, own)
                )
                yield Difference(
                    Symptom.MESSAGE,
                    side,
                    changed(cell, build=build),
                    against,
                    "log_messages",
                    before,
                    after,
                    name=text,
                    message=message,
                    confirmed=test not in self._unconfirmed or side == Side.SHARED,
                )


def _having(samples: Sequence[Sample], metric: str) -> list[Sample]:
    return [sample for sample in samples if metric in sample.values]


def _leaks(own: Sequence[Sample], theirs: Sequence[Sample]) -> Iterator[Difference]:
    for metric in (f"{role}_leak" for role in _ROLES):
        for sample in _having(own, metric):
            before = {k: v for s in theirs for k, v in s.leaks.get(metric, {}).items()}
            after = sample.leaks.get(metric, {})
            for name, old, new in _matched(before, after):
                side = Side.WORSE if new > _MEMORY_FACTOR * old else Side.SHARED
                side = Side.BETTER if old > _MEMORY_FACTOR * new else side
                confirmed = not sample.unconfirmed or side == Side.SHARED  # which fails nothing
                yield Difference(
                    Symptom.LEAK, side, sample, "", metric, old, new, name, confirmed=confirmed
                )


def _matched(
    before: Mapping[str, float], after: Mapping[str, float]
) -> Iterator[tuple[str, float, float]]:
    """A leak that has only moved to another context, and is as large there, is the same leak."""
    gone = {name: size for name, size in before.items() if name not in after}
    for name, size in after.items():
        alike = (k for k, old in gone.items() if abs(size - old) <= _SAME_LEAK * old)
        moved = None if name in before else next(alike, None)
        yield name, gone.pop(moved) if moved else before.get(name, 0), size
    yield from ((name, size, 0) for name, size in gone.items())


def _apart(
    symptom: Symptom,
    metric: str,
    samples: tuple[Sequence[Sample], Sequence[Sample]],
    factor: float,
    least: tuple[float, float] = (0, 0),
) -> Iterator[Difference]:
    """If every round shows it."""
    own, theirs = (_having(each, metric) for each in samples)
    pairs = [
        (a.values[metric], b.values[metric]) for a in own for b in theirs if a.round == b.round
    ]
    if not pairs:
        return
    new, old = zip(*pairs, strict=True)
    gap = max(least[0], least[1] / own[0].transactions)
    for side, ordered in ((Side.WORSE, pairs), (Side.BETTER, [pair[::-1] for pair in pairs])):
        if all(high >= factor * low and high - low > gap for high, low in ordered):
            causes = _causes(metric, own[0], theirs[0], 1 if side == Side.WORSE else -1)
            figures = median(old), median(new)
            confirmed = not own[0].unconfirmed
            yield Difference(
                symptom, side, own[0], "", metric, *figures, causes=causes, confirmed=confirmed
            )


def _causes(metric: str, own: Sample, other: Sample, sign: int) -> tuple[tuple[str, float], ...]:
    kinds = {"instructions": "functions", "syscalls": "syscalls"}
    key = kinds.get(metric.partition("_")[2])
    if not key:
        return ()
    new, old = getattr(own, key), getattr(other, key)
    changes = {name: new.get(name, 0) - old.get(name, 0) for name in old | new if old and new}
    leading = sorted(changes.items(), key=lambda item: -sign * item[1])[:_LEADING_FUNCTIONS]
    return tuple((name, change) for name, change in leading if sign * change > 0)


def _memory(own: Sequence[Sample], theirs: Sequence[Sample]) -> Iterator[Difference]:
    """Each parallel worker has memory of its own, so only arms that are alike compare."""
    for arm in dict.fromkeys((s.workers, s.workers_started > 0) for s in own):
        new, old = (
            [s for s in each if (s.workers, s.workers_started > 0) == arm] for each in (own, theirs)
        )
        for role in _ROLES:
            least = (_MEMORY_MB, 0)
            yield from _apart(Symptom.MEMORY, f"{role}_memory", (new, old), _MEMORY_FACTOR, least)


def _counts(own: Sequence[Sample], theirs: Sequence[Sample]) -> Iterator[Difference]:
    both = own, theirs
    for role in _ROLES:
        yield from _apart(
            Symptom.INSTRUCTIONS,
            f"{role}_instructions",
            both,
            _SMALLEST_CHANGE,
            _FEWEST_INSTRUCTIONS,
        )
    for metric, least in _TRADES.items():
        yield from _apart(Symptom.TRADE, metric, both, _SMALLEST_TRADE, least)
    yield from _apart(Symptom.SLEEP, "asleep", both, _SLEEP_FACTOR, _SLEEP_MS)


def by_cause(differences: Iterable[Difference]) -> list[list[Difference]]:
    """Each group begins with one that was confirmed, a shrunk one if any. Others are left out."""
    groups: list[list[Difference]] = []
    for difference in sorted(
        differences, key=lambda each: (not each.confirmed, _simplest_first(each.cell))
    ):
        if group := next((g for g in groups if difference.has_the_cause_of(g[0])), None):
            group.append(difference)
        elif difference.confirmed:
            groups.append([difference])
    return groups


def told_once(groups: Iterable[list[Difference]]) -> list[list[list[Difference]]]:
    """The gravest first, each with the groups that show only where its features meet."""
    found: list[list[list[Difference]]] = []
    for group in sorted(groups, key=lambda group: _gravity(group[0])):
        if home := next((each for each in found if _comes_with(group, each[0][0])), None):
            home.append(group)
        else:
            found.append([group])
    return found


def _gravity(difference: Difference) -> tuple[float, bool]:
    """Blocks that are kept alive look like a leak by malloc, but the peak says more."""
    rank = [*Symptom].index(difference.symptom) + 1.5 * (difference.name == MALLOC)
    return rank, not difference.is_shrunk


def _comes_with(group: list[Difference], first: Difference) -> bool:
    def features(difference: Difference) -> set[str]:
        return set(re.sub(r"\d", "", difference.cell.workload).split("+")) - {"insert"}

    alike = (group[0].side, group[0].cell.build) == (first.side, first.cell.build)
    needed = features(first) if first.is_shrunk and alike else None
    return bool(needed and all(needed <= features(each) for each in group if each.confirmed))
