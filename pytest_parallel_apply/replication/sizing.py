"""How many transactions a backlog gets, from the drains so far. Pure: nothing here measures."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from ..record import Sample
from ..settings.model import MAX_TRANSACTIONS

_PILOT_ROWS = 2000
_PILOT_TRANSACTIONS = 8
_MARGIN = 1.1  # a drain is planned so much longer than it must be
_PILOT_WILL_DO = (0.8, 1.4)  # times the wanted size; recording again would gain little
_TOO_SHORT = 0.55  # of the drain time
_WORTH_GROWING = 1.2
_STILL_GROWS = 1.1  # with fewer more transactions, the workload has run out of rows to change
_HEAVY_GROWTH = 8  # the few heavy transactions that were timed may have been light ones
_STEADY_COMMITS = 10  # in each part of a drain's course, for its median to be a rate


@dataclass(frozen=True)
class Bounds:
    seconds: float  # that the fastest drain should last
    clients: int
    fewest: int
    most: float = math.inf  # what can be recorded in good time
    heavy: bool = False  # whether no build got through the pilot's warm-up


def rounded(transactions: int, clients: int) -> int:
    """Every client commits the same number."""
    count = min(clients, transactions)
    return count * math.ceil(transactions / count)


def pilot_size(rows_per_transaction: int) -> int:
    return max(_PILOT_TRANSACTIONS, _PILOT_ROWS // max(1, rows_per_transaction))


def warming_gain(pilot: Sample) -> float:
    """How much faster a longer drain will be: a pilot spends much of its time on cold caches."""
    steady = pilot.transactions >= _STEADY_COMMITS * len(pilot.course) > 0
    return max(1, median(pilot.course) / pilot.rate) if steady else 1


def fewest(clients: int, heavy_workers: int | None, one_stands_for_all: bool) -> int:
    return 1 if heavy_workers == 0 and one_stands_for_all else max(clients, heavy_workers or 0)


def size_for(rate: float, bounds: Bounds, size: int = 0) -> int:
    """The size that lasts long enough at `rate`. `size` is the present one."""
    wanted = min(_MARGIN * bounds.seconds * rate, bounds.most, MAX_TRANSACTIONS)
    if bounds.heavy:
        wanted = min(wanted, _HEAVY_GROWTH * size)
    return rounded(max(bounds.fewest, math.ceil(wanted)), bounds.clients)


def after_pilots(sizes: Sequence[int], rate: float, bounds: Bounds) -> int:
    """The pilots' own size, if they all have it and it will do."""
    wanted, (low, high) = size_for(rate, bounds), _PILOT_WILL_DO
    will_do = len(set(sizes)) == 1 and low * wanted <= sizes[0] <= high * wanted
    return sizes[0] if will_do else wanted


def after_drains(size: int, drains: Sequence[Sample], bounds: Bounds, outgrown: int = 0) -> int:
    """The next size. `outgrown` is the number of transactions that the size before this gave."""
    wanted = [
        size_for(size / drain.seconds, bounds, size)
        for drain in drains
        if not drain.cut and drain.seconds < _TOO_SHORT * bounds.seconds
        if drain.transactions > _STILL_GROWS * outgrown
    ]
    return max([size, *(each for each in wanted if each > _WORTH_GROWING * size)])
