"""The places in which a candidate differs, and which of them a profile has run."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property

from msgspec.structs import replace

from ..postgres import valgrind
from ..record import Change, Place, Record


@dataclass(frozen=True)
class Target:
    """A function or a line. It ran if one of `symbols` ran at one of `addresses`."""

    place: Place
    symbols: frozenset[str]
    addresses: Collection[int]


@dataclass(frozen=True)
class Changes:
    label: str
    facts: Change
    targets: list[Target] = field(default_factory=list)
    by_address: bool = False  # whether a function's name is not enough
    against: str = ""  # the build that it differs from
    # Every function that differs, if nothing else does. Otherwise no work may be skipped.
    only_functions: frozenset[str] | None = None

    @property
    def touch_parallel_apply(self) -> bool:
        """By the names alone, which is good enough to choose what is run first."""
        names = (f"{each.place.function} {each.place.file}" for each in self.targets)
        return any(re.search(r"^pa_|[Pp]arallel_?[Aa]pply|applyparallel", name) for name in names)

    @property
    def share_that_waits(self) -> float:
        """Of the changed functions, those that wait or wake others. This too goes by the names."""
        names = [each.place.function for each in self.targets]
        waiting = [name for name in names if re.search(r"(?i)launcher|walsnd|wake|latch", name)]
        return len(waiting) / max(1, len(names))

    def misses(self, functions: Collection[str]) -> bool:
        """Whether a run of these functions is sure to be the same on both builds."""
        return self.only_functions is not None and self.only_functions.isdisjoint(functions)

    @cached_property
    def _by_symbol(self) -> dict[str, list[int]]:
        found = defaultdict(list)
        for number, target in enumerate(self.targets):
            for symbol in target.symbols:
                found[symbol].append(number)
        return found

    def ran(self, profile: str) -> Counter[int]:
        """The instructions in each target that ran, by its number."""
        found: Counter[int] = Counter()
        for symbol, counts in valgrind.executed(profile, self._by_symbol).items():
            for number in self._by_symbol[symbol]:
                within = self.targets[number].addresses
                hits = counts.keys() & within if self.by_address else counts
                found[number] += sum(counts[address] for address in hits)
        return +found

    def before_any_run(self) -> Record:
        places = [target.place for target in self.targets]
        return Record(changes={self.label: self.facts}, reach={self.label: places})

    def after(
        self, workload: str, ran: Iterable[int], spent: float = 0, with_workers: bool = False
    ) -> Record:
        """`spent` is the share of the workload's instructions that were in the targets."""
        places = [replace(self.targets[number].place, workloads=[workload]) for number in ran]
        facts = Change(traced={workload: spent}, with_workers=[workload] if with_workers else [])
        return Record(changes={self.label: facts}, reach={self.label: places})
