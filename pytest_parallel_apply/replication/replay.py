"""One replay of a backlog into a fresh copy of the subscriber's database, under the clock."""

import math
import signal
import time
from bisect import bisect_right
from collections.abc import Callable

from msgspec.structs import asdict

from ..errors import InvalidDrain, WorkloadError
from ..postgres import processes, wal
from ..postgres.pair import Pair
from ..record import Cell, Sample
from . import costs, dividing, markers, messages, validity
from .backlog import Backlog
from .clock import Clock
from .cutting import Cutter
from .local_load import LocalLoad
from .meter import Meter, worker_share
from .watchdog import Watchdog

POLL_SECONDS = 0.02
_ROWS_CHANGED = """SELECT sum(n_tup_ins + n_tup_upd + n_tup_del) FROM pg_stat_user_tables
                   WHERE schemaname <> %s"""


class Replay:
    """`open` applies the warm-up and holds the rest, `resume` lets it run, `close` checks it."""

    def __init__(
        self,
        backlog: Backlog,
        workers: int,
        forced: bool,
        patience: float,
        local: Callable[[Pair, str], LocalLoad] | None = None,
    ) -> None:
        """`local` starts the subscriber's own clients in a database."""
        self._start_local = local
        self._local: LocalLoad | None = None
        self.backlog = backlog
        self.pair = backlog.pair
        self.workers = workers
        self.clock = Clock()
        self.finished = False
        self.cut = False
        self.idle_share = 0.0
        self.own_cpu_seconds = 0.0
        self.warm_up_seconds = math.inf
        self._forced = forced
        self._patience = patience
        self._stopped: list[int] = []
        self._warm = False
        self._withheld = False  # whether the walsender kept back the end of the warm-up

    def open(self, limit: Callable[[], float] = lambda: math.inf) -> None:
        """`limit` gives the seconds after which the warm-up is cut, and the drain with it."""
        pair, backlog = self.pair, self.backlog
        with pair.doing("warming up"):
            self.link = dividing.link(pair, "drain", backlog.template, backlog.parts)
            self._watchdog = Watchdog(self.link, self._patience, backlog.end)
            self._cutter = Cutter(self.link)
            self.link.read_from(backlog.at_the_slot, backlog.database)
            self._hold = markers.hold(pair.publisher, backlog.database)
            began = time.monotonic()
            self.link.create(
                backlog.database,
                backlog.publications,
                self.workers,
                self._forced,
                {"create_slot": "false"},
            )
            cutter, standstill = Cutter(self.link), markers.Standstill(pair)

            def give_up(applied: int, waited: float) -> bool:
                self._withheld = standstill.is_reached(applied, waited)
                return self._withheld or (waited > limit() and cutter.may_cut(applied, waited))

            caught_up = self.link.wait_for_catchup(backlog.ready, self._patience, give_up)
            self._warm = caught_up or self._withheld
            self.warm_up_seconds = time.monotonic() - began
            self.meter = Meter(self.link)
            self._counters_before = self._counters()
            if not self._warm:
                self._finish(cut=True)

    def _counters(self) -> tuple[int, ...]:
        return wal.position(self.pair.subscriber), *self.link.decoding()

    def resume(self) -> None:
        if not self._hold.connection.closed:
            self._local = self._start_local and self._start_local(self.pair, self.link.name)
            self.pair.relay.begin()
        self.clock.resume()
        if self._hold.connection.closed:
            self.let_go()
        else:
            self._hold.execute("COMMIT")  # which a standby hears of at once
            self._hold.close()

    def pause(self) -> None:
        """Stop the walsender and the apply processes. A postmaster is never stopped."""
        self._stop_processes()
        if self.workers:  # the leader may have started some since the last turn
            self.meter.look_for_workers()
            self._stop_processes()
        self.clock.pause()

    def _stop_processes(self) -> None:
        pids = [pid for pid in self.meter.roles if pid not in self._stopped]
        self._stopped += pids  # noted first, so that an interrupt cannot leave one behind
        processes.send(pids, signal.SIGSTOP)

    def let_go(self) -> None:
        processes.send(self._stopped, signal.SIGCONT)
        self._stopped = []

    def poll(self, limit: float = math.inf, early: float = math.inf) -> bool:
        """Has it finished? It is cut after `limit` seconds, or `early` if it has barely begun.

        Only while it runs: a stopped process may hold a lock that our queries need.
        """
        applied, seconds, backlog = self.link.applied(), self.clock.seconds, self.backlog
        if self.workers:
            self.meter.look_for_workers()
        self.meter.glance()
        done = (applied - backlog.start) / (backlog.end - backlog.start)
        hopeless = seconds > early and done * backlog.size >= 50 and seconds > 3 * limit * done
        if applied > backlog.end:
            self._finish(cut=False)
        elif (seconds > limit or hopeless) and self._cutter.may_cut(applied, seconds):
            self._finish(cut=True)
        else:
            self._watchdog.look(seconds)
        return self.finished

    def _finish(self, cut: bool) -> None:
        self.finished, self.cut = True, cut
        self.usage = self.meter.usage(self.link.workers_started > 0)
        self.pair.relay.end()
        if self._local:
            self._local.stop()
        if cut:
            self.pause()
        else:
            self._counters_after = self._counters()
            self.clock.pause()

    def run(self, limit: float = math.inf, early: float = math.inf) -> None:
        """Drain to the end, or until it is cut. When we notice does not affect the figure."""
        if self.finished:
            return
        before = time.process_time()
        self.resume()
        time.sleep(POLL_SECONDS)
        while not self.poll(limit, early):
            time.sleep(min(0.25, max(POLL_SECONDS, self.clock.seconds / 20)))
        self.own_cpu_seconds = time.process_time() - before

    def close(self, cell: Cell, keep_database: bool = False) -> Sample:
        """Raise unless the drain counts: no error, the publisher's order, and the right rows."""
        link, backlog = self.link, self.backlog
        with self.pair.doing("checking the drain"):
            self.let_go()
            if self._local:
                self._local.wait()
            wanted = self._local.loosened(backlog.wanted) if self._local else backlog.wanted
            commits = validity.validate(link, backlog.source, wanted, not self.cut)
            self._check_forced_streaming()
            sample = self._sample(cell, commits)
            if self._warm:
                self.pair.relay.add_to(sample)
            if self._local:
                self._local.add_to(sample)
            link.stop(self._patience)
            self._hold.close()
            if not (self.cut or self._local) and not backlog.rows_per_transaction:
                changed = int(link.target.value(_ROWS_CHANGED, [markers.OWN_NAME]) or 0)
                timed = max(0, changed - backlog.rows_of_the_warm_up())
                backlog.rows_per_transaction = timed / backlog.transactions
            sample.rows_per_transaction = round(backlog.rows_per_transaction, 3)
            if keep_database:
                link.target.close()
            else:
                link.drop_database()
        return sample

    def _check_forced_streaming(self) -> None:
        streams = self.link.forced and self.pair.subscription["streaming"] != "off"
        if streams and self._warm and not self.link.decoding()[2]:
            raise InvalidDrain("streaming was forced, but the publisher streamed nothing")

    def _timed(self, commits: wal.Commits) -> tuple[int, float, list[float]]:
        """The transactions, their seconds, and the rate through them."""
        backlog, clock = self.backlog, self.clock
        if not self._warm:
            return len(commits.times) + 1, self.warm_up_seconds, []
        marker = bisect_right(commits.remote_lsns, backlog.start)
        if any(moment < clock.started for moment in commits.times[marker : marker + 1]):
            raise InvalidDrain("the hold failed: the backlog was applied before the clock started")
        # What was left of the warm-up is not part of the drain.
        late = commits.times[marker : marker + 1] if self._withheld else []
        lead = sum(map(clock.seconds_at, late))
        if self.cut:
            times = commits.times[marker + 1 : bisect_right(commits.times, clock.stopped)]
            if not times or not self._cutter.at_a_commit:  # at most this fast
                return len(times) + 1, clock.seconds, clock.course(times, clock.seconds)
            seconds = clock.seconds_at(times[-1])
        else:
            end = bisect_right(commits.remote_lsns, backlog.end)
            if end == len(commits.times):
                raise InvalidDrain("the subscriber's WAL has no commit record that we can read")
            times, seconds = commits.times[marker + 1 : end], clock.seconds_at(commits.times[end])
            if not times:
                raise WorkloadError(
                    f"{backlog.origin}: no replicated change in {backlog.size:,} transactions; "
                    "a script must insert, update or delete rows of a published table"
                )
            backlog.transactions = len(times)
        return len(times), seconds - lead, clock.course(times, seconds)

    def _of_the_publisher(self, transactions: int) -> dict[str, float]:
        backlog = self.backlog
        found = {
            "publisher_wal_bytes": (backlog.end - backlog.start) / transactions,
            "sent_bytes": backlog.sent_bytes / transactions,
        }
        if backlog.replay_seconds:
            found["replay_rate"] = transactions / backlog.replay_seconds
        return found

    def _sample(self, cell: Cell, commits: wal.Commits) -> Sample:
        transactions, seconds, course = self._timed(commits)
        logged = messages.read(self.pair, transactions)
        values = {
            "rate": transactions / seconds,
            "log_messages": messages.rate(logged, transactions),
        }
        if self._warm:
            values |= costs.of_cpu(self.usage, transactions)
        if not self.cut:  # of a part, these say little
            pairs = zip(self._counters_before, self._counters_after, strict=True)
            written, spilled, streamed, _ = ((b - a) / transactions for a, b in pairs)
            values |= {"wal_bytes": written, "spill_bytes": spilled, "stream_bytes": streamed}
            values |= costs.of_memory(self.meter) | self._of_the_publisher(transactions)
            self.backlog.overflows |= bool(spilled or streamed) and not self.link.forced
        elif self._warm:  # no gate reads this, but it may say why the drain was slow
            values["spilled_when_cut"] = self.link.decoding()[0] - self._counters_before[1]
        busiest = max(usage.cpu + usage.waited_for_cpu for usage in self.usage.values())
        return Sample(
            **asdict(cell),
            round=0,
            seconds=seconds,
            transactions=transactions,
            backlog=max(transactions, self.backlog.transactions or self.backlog.size),
            cut=self.cut,
            workers_started=self.link.workers_started,
            worker_share=worker_share(self.usage),
            idle_share=self.idle_share,
            startup_seconds=self.warm_up_seconds,
            harness_cpu_seconds=self.own_cpu_seconds,
            started=self.clock.started if self._warm else time.time() - seconds,
            remark=self.link.suspension,
            values=values,
            busy_share=min(1.0, busiest / seconds) if processes.HAS_PROCFS and self._warm else 0.0,
            course=course,
            messages=logged,
            shortfall="" if self._warm else "the warm-up did not finish",
        )
