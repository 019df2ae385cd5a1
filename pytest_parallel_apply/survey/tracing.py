"""Running both nodes under Callgrind, only to see which code their processes run."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..postgres import valgrind
from ..postgres.build import Build
from ..postgres.pair import Pair
from ..reach.changes import Changes
from ..replication import backlog
from ..replication.pool import Demands, Pool
from ..replication.subscription import Subscription
from ..replication.template import Template
from ..workloads.recipe import Recipe
from . import life_cycle, sizes

_SLOWER = 10  # times, for whatever is waited for
_FEWEST = 8  # transactions for each worker
_REPLICATES = re.compile(r"WorkerMain|ApplyLauncherMain|exec_replication_command")
Drive = Callable[[], None]


def of_life_cycle(
    pool: Pool, build: Build, program: Path, changes: Changes, only_copy: bool = False
) -> set[int]:
    """The changed places that ran. The sessions that give its commands count too."""

    def prepare(pair: Pair) -> Drive:
        tour = life_cycle.Tour(pair, _SLOWER * pool.settings.hang_time)
        tour.prepare()
        return partial(tour.take, only_copy)

    demands = Demands(settings=life_cycle.SETTINGS)
    profiles = _traced(pool, build, demands, program, changes, prepare)
    return {number for profile in profiles for number in changes.ran(profile)}


def of_workload(
    pool: Pool, build: Build, program: Path, changes: Changes, recipe: Recipe, workers: int
) -> set[int]:
    """The changed places that ran in the walsender, the workers or the launcher."""
    settings = pool.settings
    count = max(_FEWEST * workers, sum(sizes.counted(recipe.work, 0, False)))

    def prepare(pair: Pair) -> Drive:
        load = recipe.workload.load(backlog.rows_needed_for(count, workers + 1, recipe.clients))
        template = Template(pair, recipe, load)
        recorded = backlog.record(template, count, workers + 1, recipe.clients, settings.seed)
        subscription = Subscription(pair, "trace", template.name)
        subscription.read_from(recorded.source, recorded.database)
        later = {"create_slot": "false", "enabled": "false"}
        publications, forced = recorded.publications, settings.force_streaming
        subscription.create(recorded.database, publications, workers, forced, later)
        subscription.enable_at_next_start()

        def drive() -> None:
            subscription.wait_for_catchup(recorded.end, _SLOWER * settings.hang_time)

        return drive

    profiles = _traced(pool, build, Demands(workers), program, changes, prepare)
    return {n for each in profiles if _REPLICATES.search(each) for n in changes.ran(each)}


def _traced(
    pool: Pool,
    build: Build,
    demands: Demands,
    program: Path,
    changes: Changes,
    prepare: Callable[[Pair], Drive],
) -> Iterator[str]:
    """The profile of each process of the build's own. A process writes it when it ends."""
    wrapped = replace(
        demands,
        wrapper=lambda _, node: valgrind.wrapper(
            program, node.folder, addresses=changes.by_address
        ),
    )
    with pool.guard():
        (pair,) = pool.pairs([build], demands)
        (drive,) = pool.together({pair: partial(prepare, pair)})
        pool.pairs([build], wrapped)

        def run() -> None:
            with pair.doing("seeing which of the changed code runs", math.inf):
                drive()
                for node in reversed(pair.nodes):
                    node.stop()

        pool.together({pair: run})
        own = (node for node in pair.nodes if node.install is build.subscriber)
        for path in (path for node in own for path in node.folder.glob("[0-9]*")):
            yield path.read_text(errors="replace")
    pool.discard()
