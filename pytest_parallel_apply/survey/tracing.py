"""Running both nodes under Callgrind, only to see which code their processes run."""

import math
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..errors import InvalidDrain
from ..postgres import valgrind
from ..postgres.build import Build
from ..postgres.pair import Pair
from ..reach.changes import Changes
from ..replication import backlog
from ..replication.pool import Demands, Pool
from ..replication.subscription import Subscription
from ..replication.template import Template
from ..replication.watchdog import Watchdog
from ..workloads.recipe import Recipe
from . import life_cycle, sizes

_SLOWER = 10  # times, for whatever is waited for
_FEWEST = 8  # transactions for each worker
_REPLICATES = re.compile(r"WorkerMain|ApplyLauncherMain|exec_replication_command")
_COPIED = """SELECT count(*) FILTER (WHERE srsubstate = 'r') >= least(8, count(*))
             FROM pg_subscription_rel"""
Ran = tuple[set[int], float]  # the changed places, and their share of the instructions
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


def of_copy(
    pool: Pool, build: Build, program: Path, changes: Changes, recipe: Recipe, load: str
) -> Ran:
    def prepare(pair: Pair) -> Drive:
        template = Template(pair, recipe, load, copy=False)
        subscription = Subscription(pair, "trace", template.name)
        later = {"copy_data": "true", "enabled": "false"}
        subscription.create(template.name, template.publications, options=later)
        subscription.enable_at_next_start()

        def drive() -> None:
            """Each table takes two processes, so a few tables have to stand for all."""
            subscription.connect()
            watchdog, began = Watchdog(pair, math.inf), time.monotonic()
            while not subscription.target.value(_COPIED):
                watchdog.look(waited := time.monotonic() - began)
                if waited > _SLOWER * pool.settings.hang_time:
                    raise InvalidDrain("the copy did not finish under Callgrind")
                time.sleep(0.1)

        return drive

    demands = Demands(settings={"max_locks_per_transaction": "256"})
    return _ran(_traced(pool, build, demands, program, changes, prepare), changes)


def of_workload(
    pool: Pool, build: Build, program: Path, changes: Changes, recipe: Recipe, workers: int
) -> Ran:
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

    return _ran(_traced(pool, build, Demands(workers), program, changes, prepare), changes)


def _ran(profiles: Iterator[str], changes: Changes) -> Ran:
    """In the walsenders, the workers and the launcher."""
    ran, total = Counter[int](), 1
    for profile in filter(_REPLICATES.search, profiles):
        ran += changes.ran(profile)
        total += valgrind.functions(profile).total()
    return set(ran), ran.total() / total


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
