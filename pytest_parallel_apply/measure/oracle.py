"""The correctness oracle: the same WAL into a serial and a parallel subscriber."""

import math
import random
import re
import time
from dataclasses import replace
from itertools import pairwise

from ..errors import CheckFailed, InvalidDrain, UsageError
from ..parsing import bounded, choice
from ..postgres.build import Build
from ..record import OracleRun
from ..settings import MAX_WORKERS
from ..workloads.scenarios import INVARIANTS, SCENARIOS, TOTAL_BALANCE, Scenario
from . import backlog, probe
from .context import Context
from .drain import Drain
from .watchdog import describe_standstill

_TRANSACTIONS_PER_CRASH = 300
_CRAWL_FACTOR = 300
_FLUSH = "SET synchronous_commit = on; SELECT pg_logical_emit_message(true, 'flush', '')"
_RECOVERY = re.compile(r"automatic recovery in progress.*?(redo starts at \S+)", re.DOTALL)


def consult(
    context: Context, name: str, workers: int | None, subscriber_sql: str
) -> list[OracleRun]:
    """Run a scenario on every build. Raises after the last if any of them diverged."""
    if workers is not None:
        bounded(workers, 1, MAX_WORKERS, "workers")
    try:
        scenario = SCENARIOS[choice(name, list(SCENARIOS))]
    except UsageError as error:
        raise UsageError(f"scenario {error}") from None
    scenario = replace(scenario, on_subscriber=f"{scenario.on_subscriber}\n{subscriber_sql}")
    context.record.workloads[scenario.name] = scenario.description
    runs = []
    for build in context.builds(None, scenario.subscription)[0]:
        run = OracleRun(
            test=context.test,
            build=build.label,
            scenario=scenario.name,
            workers=workers or 0,
            verdict="pass",
        )
        try:
            with context.lab.guard():
                _examine(context, build, scenario, run)
        except InvalidDrain as error:
            run.verdict, run.reason = "fail", str(error)
        runs.append(run)
        context.record.oracles.append(run)
    strict = context.lab.settings.strict
    if failed := [
        r for r in runs if r.verdict == "fail" or (strict and r.verdict == "inconclusive")
    ]:
        lines = [f"oracle {run.scenario} on {run.build}: {run.reason}" for run in failed]
        seed = f"  seed: {context.lab.settings.seed}"
        raise CheckFailed("\n".join([*lines, seed, f"  rerun: {context.rerun}"]))
    return runs


def _examine(context: Context, build: Build, scenario: Scenario, run: OracleRun) -> None:
    lab, settings = context.lab, context.lab.settings
    lab.shelf(None)
    plain = next(b for b in lab.builds if b.label == build.label)
    ability = probe.ability(lab, lab.pair(plain, run.workers))
    run.forced_streaming = ability == "streamed" or settings.force_streaming
    # A release keeps only half its workers between transactions, and starting one takes long.
    run.workers = run.workers or (2 * backlog.CLIENTS if ability == "streamed" else 4)
    crashes = (settings.crashes or settings.profile.crashes) if scenario.name == "crash" else 0
    size = settings.profile.oracle_transactions + crashes * _TRANSACTIONS_PER_CRASH
    context.say(f"recording {size:,} transactions on {build.label}")
    recorded = backlog.record(lab.pair(build, run.workers), scenario, size, 1, settings.seed)
    run.transactions = recorded.transactions
    limit = math.inf
    for workers in (0, run.workers):
        arm = f"{workers} workers" if workers else "serial apply"
        context.say(f"checking {arm} on {build.label}")
        # The last fifth is left alone, so that apply cannot end before the last stop.
        candidates = range(size // 20, size * 4 // 5)
        points = sorted(random.Random(settings.seed).sample(candidates, crashes if workers else 0))
        try:
            with Drain(recorded, workers, run.forced_streaming, settings.hang_time) as drain:
                _follow(drain, points, limit, run)
                limit = max(settings.hang_time, _CRAWL_FACTOR * drain.seconds) + 2 * crashes
        except InvalidDrain as error:
            raise InvalidDrain(f"with {arm}, {error}") from None
    recorded.drop()
    if not run.workers_started:
        exempt = settings.comparing and build.label == lab.builds[0].label
        run.verdict = "fail" if settings.require_parallel and not exempt else "skipped"
        run.reason = "the rows are right, but no parallel worker took part"
    elif len(run.recoveries) < crashes:
        run.verdict = "inconclusive"
        run.reason = f"apply ended after {len(run.recoveries)} of {crashes} crashes"


def _follow(drain: Drain, crash_points: list[int], limit: float, run: OracleRun) -> None:
    # Halfway to each crash the WAL is flushed, so that recovery has both work to redo and to lose.
    flush_points = [(a + b) // 2 for a, b in pairwise([0, *crash_points])]
    drain.start()
    while not drain.wait(0):
        applied = _check_invariants(drain, run)
        if drain.seconds > limit:
            done = f"{applied:,} of {drain.backlog.transactions:,} transactions"
            slow = (
                f"apply crawls, over {_CRAWL_FACTOR}x slower than serial: {done} in {limit:.0f} s"
            )
            raise InvalidDrain(describe_standstill(drain.pair, slow))
        if crash_points and len(flush_points) == len(crash_points) and flush_points[0] <= applied:
            flush_points.pop(0)
            drain.target.execute(_FLUSH)
        if crash_points and crash_points[0] <= applied < drain.backlog.transactions:
            crash_points.pop(0)
            run.workers_started += drain.workers_started
            run.recoveries.append(_crash(drain))
    drain.check_logs()
    run.workers_started += drain.workers_started
    if found := drain.divergence(list(drain.backlog.digests)):
        raise InvalidDrain(found)
    drain.check()
    _check_invariants(drain, run)
    if drain.pair.subscription.get("two_phase") == "on":
        state = drain.target.value("SELECT subtwophasestate FROM pg_subscription")
        if state != "e":
            raise InvalidDrain(f"two_phase never came into force (subtwophasestate is {state})")


def _check_invariants(drain: Drain, run: OracleRun) -> int:
    """In one snapshot. Returns the number of transactions that it shows."""
    count, newest, balance = drain.target.execute(INVARIANTS)[0]
    run.live_checks += 1
    if count < newest:
        raise InvalidDrain(
            f"commit order is broken: table commits showed transaction {newest} "
            f"while {newest - count} before it were missing{_odd_commits(drain, '= 0')}"
        )
    if count > newest:
        raise InvalidDrain(
            f"a transaction was applied twice: table commits showed {count} rows "
            f"for {newest} transactions{_odd_commits(drain, '> 1')}"
        )
    if balance != TOTAL_BALANCE:
        raise InvalidDrain(
            f"atomicity is broken: table accounts summed to {balance}, not {TOTAL_BALANCE}, "
            f"after transaction {newest}"
        )
    return int(count)


def _odd_commits(drain: Drain, how_often: str) -> str:
    """The first transactions that are there so often, if a moment later they still are."""
    rows = drain.target.execute(
        f"""SELECT i FROM generate_series(1, (SELECT max(n) FROM commits)) i
            LEFT JOIN commits ON n = i GROUP BY i HAVING count(n) {how_often} ORDER BY i LIMIT 5"""
    )
    return f" (first: {', '.join(str(n) for (n,) in rows)})" if rows else ""


def _crash(drain: Drain) -> str:
    """Stop the subscriber at once and start it again. Returns the log's word on its recovery."""
    pair = drain.pair
    drain.check_logs()
    pair.subscriber.stop("immediate")
    deadline = time.monotonic() + 30
    while pair.publisher.roles():  # the slot is not free until the walsender has noticed
        if time.monotonic() > deadline:
            raise InvalidDrain("the walsender outlived the subscriber by 30 s")
        time.sleep(0.002)
    pair.mark_logs()
    with pair.publisher.connect(drain.backlog.database) as brake:
        # pgoutput reads this catalog first, so nothing is applied before we are watching again.
        brake.execute("BEGIN; LOCK pg_catalog.pg_publication")
        pair.subscriber.start()
        drain.connect()
        recovery = _RECOVERY.search(pair.subscriber_log())
    if not recovery:
        raise InvalidDrain("the subscriber's log shows no recovery after an immediate stop")
    return f"automatic recovery in progress; {recovery[1]}"
