"""Whether any of a run's builds hands small transactions to parallel workers."""

from contextlib import suppress
from functools import partial

from ..errors import InvalidDrain, ServerError
from ..replication import probe
from ..replication.demands import Demands
from ..replication.pool import Pool


def probe_all(pool: Pool) -> None:
    """Fill `pool.abilities`. A build that fails in the probe stays out of it."""
    untried = [each for each in pool.builds if each.label not in pool.abilities]
    with suppress(InvalidDrain, ServerError), pool.guard():
        pairs = pool.pairs(untried, Demands())
        pool.together({pair: partial(probe.ability, pool, pair) for pair in pairs})


def applies_all_in_parallel(pool: Pool) -> bool:
    """A build that fails in the probe may do so."""
    probe_all(pool)
    return any(pool.abilities.get(build.label, "all") == "all" for build in pool.builds)
