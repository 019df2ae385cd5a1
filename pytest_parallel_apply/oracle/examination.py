"""The correctness oracle: the same WAL into a serial and a parallel subscriber."""

import math
import operator
import random
import re
from collections import Counter
from functools import partial
from itertools import pairwise

from ..errors import Hang, InvalidDrain, WrongRows
from ..postgres.build import Build
from ..postgres.pair import Pair
from ..postgres.processes import LEADER, WORKERS
from ..record import Cell, OracleRun
from ..replication import backlog, probe
from ..replication.demands import Demands
from ..replication.meter import Meter
from ..replication.pool import Pool
from ..replication.replay import Replay
from ..replication.steps import Stage
from ..replication.template import Template
from ..replication.watchdog import check_health, describe_standstill
from ..workloads.recipe import CLIENTS, Recipe
from ..workloads.scenarios import INVARIANTS, TOTAL_BALANCE, Scenario

_TRANSACTIONS_PER_CRASH = 300
_CRAWL_FACTOR = 300
_CRASH_PATIENCE = 30  # seconds
_EARLY_LOOK = 10  # at a tenth of the limit, a crawl may already be plain
_FLUSH = "SET synchronous_commit = on; SELECT pg_logical_emit_message(true, 'flush', '')"
_RECOVERY = re.compile(rb"automatic recovery in progress")


def demands(workers: int) -> Demands:
    """Nothing is timed here, and a crash then leaves its shared memory in our own folder."""
    return Demands(max(workers, 2 * CLIENTS), {"dynamic_shared_memory_type": "mmap"})


def examine(pool: Pool, pair: Pair, build: Build, scenario: Scenario, run: OracleRun) -> None:
    """Fill `run` in. A divergence raises InvalidDrain. All builds can be examined at once.

    `build` is that of the pair, with the scenario's subscription options.
    """
    settings, wanted = pool.settings, demands(run.workers)
    pool.equip(pair, wanted)
    ability = probe.ability(pool, pair)
    run.forced_streaming = ability == "streamed" or settings.force_streaming
    # A release keeps only half its workers between transactions, and starting one takes long.
    run.workers = run.workers or (2 * CLIENTS if ability == "streamed" else 4)
    crashes = (settings.crashes or settings.profile.crashes) if scenario.name == "crash" else 0
    size = settings.profile.oracle_transactions + crashes * _TRANSACTIONS_PER_CRASH
    pair.build = build
    pool.equip(pair, wanted)
    template = Template(pair, Recipe(scenario, settings.profile), scenario.load(size))
    pair.chores.append(template.drop)
    recorded = backlog.record(template, size, 1, CLIENTS, settings.seed)
    pair.chores.append(recorded.drop)
    limit = math.inf
    for workers in (0, run.workers):
        arm = f"{workers} workers" if workers else "serial apply"
        # The last fifth is left alone, so that apply cannot end before the last stop.
        candidates = range(size // 20, size * 4 // 5)
        points = sorted(random.Random(settings.seed).sample(candidates, crashes if workers else 0))
        replay = Replay(recorded, workers, run.forced_streaming, settings.hang_time)
        try:
            replay.open(partial(operator.truediv, limit, _EARLY_LOOK))
            if replay.cut:
                replay.let_go()
                raise _crawling(replay, f"{limit / _EARLY_LOOK:.0f} s")
            with pair.doing(f"checking {arm}", math.inf):
                _follow(replay, points, limit, run)
            cell = Cell(build=build.label, workload=scenario.name, workers=workers)
            sample = replay.close(cell)
            run.transactions = sample.transactions
            run.messages = run.messages + sample.messages
        except InvalidDrain as error:
            error.reword(f"with {arm}, {error}")
            raise
        limit = max(settings.hang_time, _CRAWL_FACTOR * replay.clock.seconds) + 2 * crashes
    if len(run.recoveries) < crashes:
        run.verdict = "inconclusive"
        run.reason = f"apply ended after {len(run.recoveries)} of {crashes} crashes"


def _follow(replay: Replay, crash_points: list[int], limit: float, run: OracleRun) -> None:
    # Halfway to each crash the WAL is flushed, so that recovery has both work to redo and to lose.
    flush_points = [(a + b) // 2 for a, b in pairwise([0, *crash_points])]
    link, total = replay.link, run.transactions or replay.backlog.size
    cpu: Counter[str] = Counter()

    def count_workers() -> None:
        run.workers_started += link.workers_started
        usage = replay.meter.usage(link.workers_started > 0)
        cpu.update({role: int(1e6 * usage[role].cpu) for role in (LEADER, WORKERS)})
        run.worker_share = cpu[WORKERS] / max(1, cpu.total())

    replay.resume()
    while not replay.poll():
        applied = _check_invariants(replay, run)
        seconds = replay.clock.seconds
        # It need not reach the limit to show that it will miss it by far.
        hopeless = seconds > limit / _EARLY_LOOK and 0 < applied < total * seconds / limit / 2
        if seconds > limit or hopeless:
            raise _crawling(replay, f"{seconds:.0f} s, at {applied:,} of {total:,} transactions")
        if crash_points and len(flush_points) == len(crash_points) and flush_points[0] <= applied:
            flush_points.pop(0)
            link.target.execute(_FLUSH)
        if crash_points and crash_points[0] <= applied < total:
            crash_points.pop(0)
            count_workers()
            run.recoveries.append(_crash(replay))
    check_health(replay.link)
    count_workers()
    _check_invariants(replay, run)
    if replay.pair.subscription.get("two_phase") == "on":
        state = link.target.value("SELECT subtwophasestate FROM pg_subscription")
        if state != "e":
            raise InvalidDrain(f"two_phase never came into force (subtwophasestate is {state})")


def _crawling(replay: Replay, progress: str) -> Hang:
    slow = (
        f"apply was over {_CRAWL_FACTOR}x slower than serial apply. It was stopped after "
        f"{progress}, so its rows were not checked"
    )
    return Hang(describe_standstill(replay.link, slow))


def _check_invariants(replay: Replay, run: OracleRun) -> int:
    """In one snapshot. Returns the number of transactions that it shows."""
    count, newest, balance = replay.link.target.execute(INVARIANTS)[0]
    run.live_checks += 1
    if count < newest:
        raise WrongRows(
            f"commit order is broken: table commits showed transaction {newest} "
            f"while {newest - count} before it were missing{_odd_commits(replay, '= 0')}"
        )
    if count > newest:
        raise WrongRows(
            f"a transaction was applied twice: table commits showed {count} rows "
            f"for {newest} transactions{_odd_commits(replay, '> 1')}"
        )
    if balance != TOTAL_BALANCE:
        raise WrongRows(
            f"atomicity is broken: table accounts summed to {balance}, not {TOTAL_BALANCE}, "
            f"after transaction {newest}"
        )
    return int(count)


def _odd_commits(replay: Replay, how_often: str) -> str:
    """The first transactions that are there so often, if a moment later they still are."""
    rows = replay.link.target.execute(
        f"""SELECT i FROM generate_series(1, (SELECT max(n) FROM commits)) i
            LEFT JOIN commits ON n = i GROUP BY i HAVING count(n) {how_often} ORDER BY i LIMIT 5"""
    )
    return f" (first: {', '.join(str(n) for (n,) in rows)})" if rows else ""


def _crash(replay: Replay) -> str:
    """Stop the subscriber at once and start it again. Returns the log's word on its recovery."""
    pair = replay.pair
    s = Stage(pair, replay.backlog.database, _CRASH_PATIENCE)
    check_health(replay.link)
    s.stop("sub", "immediate")
    s.wait("the walsender to end", "pub", "SELECT count(*) = 0 FROM pg_stat_replication")
    pair.mark_logs()
    # pgoutput reads this catalog first, so nothing is applied before we are watching again.
    s.sql("pub", "BEGIN; LOCK pg_catalog.pg_publication", session="brake")
    s.start("sub")
    replay.link.connect()
    s.until("apply to start again", lambda: pair.trouble() or replay.link.walsenders())
    replay.meter = Meter(replay.link)
    s.close()
    redo = re.search(r"redo starts at \S+", "\n".join(pair.subscriber.log.first(_RECOVERY)))
    if not redo:
        raise InvalidDrain("the subscriber's log shows no recovery after an immediate stop")
    return f"automatic recovery in progress; {redo[0]}"
