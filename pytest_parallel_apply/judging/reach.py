"""How much of each candidate's change ran."""

from dataclasses import dataclass

from ..record import Change, Place, Record

_MOST_SPENDERS = 3


@dataclass(frozen=True)
class Reach:
    label: str
    change: Change
    places: list[Place]

    @property
    def by_line(self) -> bool:
        return bool(self.change.hunks)

    @property
    def is_known(self) -> bool:
        return bool(self.places and self.change.traced)

    @property
    def counted(self) -> list[Place]:
        """Lines that only raise an error are left out, unless there are no others."""
        return [place for place in self.places if not place.only_raises] or self.places

    @property
    def total(self) -> int:
        return size(self.counted)

    @property
    def ran(self) -> int:
        return size([place for place in self.counted if place.workloads])

    @property
    def spenders(self) -> list[str]:
        """The workloads that spend the largest part of their instructions in the change."""
        shares = self.change.traced
        return sorted(filter(shares.get, shares), key=lambda name: -shares[name])[:_MOST_SPENDERS]

    def meets(self, least: float) -> bool:
        return self.is_known and not self.change.patch_unused and self.ran >= least * self.total


def size(places: list[Place]) -> int:
    return sum(len(place.lines) or 1 for place in places)


def of_record(record: Record) -> list[Reach]:
    return [Reach(b, change, record.reach.get(b, [])) for b, change in record.changes.items()]


def falls_short(record: Record) -> bool:
    least, found = record.min_reach, of_record(record)
    return least is not None and not (found and all(each.meets(least) for each in found))
