"""Whether any of a run's builds hands small transactions to parallel workers."""

from functools import partial

from ..errors import InvalidDrain, ServerError
from ..replication import probe
from ..replication.demands import Demands
from ..replication.pool import Pool


def applies_all_in_parallel(pool: Pool) -> bool:
    """A build that fails in the probe may do so."""
    untried = [each for each in pool.builds if each.label not in pool.abilities]
    try:
        with pool.guard():
            pairs = pool.pairs(untried, Demands())
            pool.together({pair: partial(probe.ability, pool, pair) for pair in pairs})
    except (InvalidDrain, ServerError):
        return True
    return any(pool.abilities[build.label] == "all" for build in pool.builds)
