"""What a build can apply in parallel, found by trying."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

from ..postgres.pair import Pair
from ..record import Cell
from ..settings.model import Profile
from ..workloads.base import Needs, Workload
from ..workloads.recipe import Recipe
from . import backlog
from .pool import Pool
from .replay import Replay
from .template import Template

Ability = Literal["all", "streamed", "none"]


class _Probe(Workload):
    def schema(self) -> str:
        return "CREATE TABLE probe (id serial PRIMARY KEY)"

    def scripts(self) -> Mapping[str, str]:
        return {"insert": "INSERT INTO probe DEFAULT VALUES"}

    def _pa_needs(self, profile: Profile) -> Needs:
        return Needs(plain_sql=True)


def ability(pool: Pool, pair: Pair) -> Ability:
    """Which small inserts the pair's build hands to parallel workers. Each build is tried once."""
    build = pair.build
    key = build.label if replace(build, lane=0) in pool.builds else ascii(build)
    if key not in pool.abilities:
        pool.abilities[key] = _try(pool, pair) if build.has_parallel_apply else "none"
    return pool.abilities[key]


def _try(pool: Pool, pair: Pair) -> Ability:
    template = Template(pair, Recipe(_Probe(), pool.settings.profile), "")
    small = backlog.record(template, 4, workers=4, clients=1, seed=1)

    def starts_workers(forced: bool) -> bool:
        replay = Replay(small, 4, forced, pool.settings.hang_time)
        replay.open()
        replay.run()
        return replay.close(Cell(build="", workload="probe", workers=4)).workers_started > 0

    found: Ability
    found = "all" if starts_workers(False) else "streamed" if starts_workers(True) else "none"
    small.drop()
    template.drop()
    return found
