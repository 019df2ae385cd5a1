"""Running both nodes under Callgrind: to see which code runs, and to count a table sync.

Each function here prepares a fresh pair natively, and returns what to do under Callgrind.
"""

import math
import re
import time
from collections import Counter
from collections.abc import Callable, Sequence

from ..errors import InstrumentError, InvalidDrain
from ..postgres import valgrind
from ..postgres.pair import Pair
from ..reach.changes import Changes
from ..record import Sample
from ..replication import backlog
from ..replication.link import Link
from ..replication.template import Template
from ..settings.model import Settings
from ..workloads.recipe import Recipe
from . import counting, life_cycle, sizes
from .facts import Instrument
from .runs import Reading

SLOWER = 10  # times, for whatever is waited for
MOST_WORKERS = 2  # each costs seconds, and more of them run no other code
_MOST_TABLES = 4  # each takes two processes, so a few have to stand for all
_REPLICATES = re.compile(r"WorkerMain|ApplyLauncherMain|exec_replication_command")
_SYNCED = re.compile(rb"synchronization worker for [^\n]* has finished")
_OF_A_SYNC = ("LogicalRepSyncTableStart", "DoCopyTo")  # its worker, and its walsender

Drive = Callable[[], None]


def the_life_cycle(pair: Pair, settings: Settings, recipe: Recipe) -> Drive:
    tour = life_cycle.Tour(pair, SLOWER * settings.hang_time, recipe.workload)
    tour.prepare()
    return tour.take


def a_copy(pair: Pair, settings: Settings, recipe: Recipe, load: str) -> Drive:
    template = Template(pair, recipe, load, copy=False)
    link = Link(pair, "trace", template.name)
    later = {"copy_data": "true", "enabled": "false"}
    link.create(template.name, recipe.publications or template.publications, options=later)
    link.target.execute("DELETE FROM pg_subscription_rel WHERE srrelid::regclass::text ~ 'marker$'")
    tables = min(_MOST_TABLES, link.target.value("SELECT count(*) FROM pg_subscription_rel"))
    link.enable_at_next_start()

    def drive() -> None:
        deadline = time.monotonic() + SLOWER * settings.hang_time
        while link.receiver.log.count(_SYNCED) < tables:
            if trouble := pair.trouble():
                raise InvalidDrain(f"the copy failed under Callgrind; {trouble}")
            if time.monotonic() > deadline:
                raise InstrumentError("the copy did not finish under Callgrind")
            time.sleep(0.05)

    return drive


def a_drain(pair: Pair, settings: Settings, recipe: Recipe, workers: int) -> Drive:
    workers = min(workers, MOST_WORKERS)
    count = sizes.traced(recipe.work, workers)
    load = recipe.workload.load(backlog.rows_needed_for(count, workers + 1, recipe.clients))
    template = Template(pair, recipe, load)
    recorded = backlog.record(template, count, workers + 1, recipe.clients, settings.seed)
    link = Link(pair, "trace", template.name)
    link.read_from(recorded.source, recorded.database)
    later = {"create_slot": "false", "enabled": "false"}
    link.create(recorded.database, recorded.publications, workers, settings.force_streaming, later)
    link.enable_at_next_start()

    def drive() -> None:
        link.wait_for_catchup(recorded.end, SLOWER * settings.hang_time)

    return drive


def profiles(pair: Pair, drive: Drive) -> list[str]:
    """Those of the processes that run the build's own code. Each writes its own when it ends."""
    with pair.doing("seeing which code runs", math.inf):
        drive()
        for node in reversed(pair.nodes):
            node.stop()
    own = (node for node in pair.nodes if node.install is pair.build.subscriber)
    return [path.read_text(errors="replace") for n in own for path in n.folder.glob("[0-9]*")]


def reading(texts: Sequence[str], changes: Changes | None, with_sessions: bool) -> Reading:
    """Of the walsenders, the workers and the launcher, and perhaps of the sessions too."""
    texts = texts if with_sessions else list(filter(_REPLICATES.search, texts))
    found = Reading(functions=set().union(*map(valgrind.names, texts)))
    if changes:
        ran = sum(map(changes.ran, texts), Counter[int]())
        found.places = set(ran)
        if ran and not with_sessions:
            found.share = ran.total() / sum(valgrind.read(t).instructions.total() for t in texts)
    return found


def of_one_table(texts: Sequence[str], named: bool) -> Sample:
    """The cheapest sync worker and the cheapest walsender, each from its start to its end."""
    cheapest = []
    for function in _OF_A_SYNC:
        found = [valgrind.read(text) for text in texts if f") {function}\n" in text]
        cheapest += sorted(found, key=lambda profile: profile.instructions.total())[:1]
    if not cheapest:
        raise InstrumentError(f"no profile has the function {_OF_A_SYNC[0]}")
    return counting.counted(cheapest, Instrument.SYNC, 1, 1, named)
