"""What a build can apply in parallel, found by trying."""

from collections.abc import Mapping
from typing import Literal

from ..postgres.pair import Pair
from ..workloads.base import Workload
from . import backlog
from .drain import Drain
from .lab import Lab


class _Probe(Workload):
    def schema(self) -> str:
        return "CREATE TABLE probe (n int)"

    def scripts(self) -> Mapping[str, str]:
        return {"insert": "INSERT INTO probe VALUES (1)"}


def ability(lab: Lab, pair: Pair, variant: str = "") -> Literal["all", "streamed", "none"]:
    """Which transactions the pair's build hands to parallel workers. Each build is tried once."""
    key = f"{pair.build.label} [{variant}]" if variant else pair.build.label
    if key not in lab.abilities:
        lab.abilities[key] = _try(lab, pair) if pair.build.has_parallel_apply else "none"
    return lab.abilities[key]


def _try(lab: Lab, pair: Pair) -> Literal["all", "streamed", "none"]:
    small = backlog.record(pair, _Probe(), 32, workers=1, seed=1)

    def starts_workers(forced: bool) -> bool:
        with Drain(small, 4, forced, lab.settings.hang_time) as drain:
            drain.run()
            drain.check()
            return drain.workers_started > 0

    found: Literal["all", "streamed", "none"]
    found = "all" if starts_workers(False) else "streamed" if starts_workers(True) else "none"
    small.drop()
    return found
