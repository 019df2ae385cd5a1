"""Committing a workload's transactions on the publisher."""

import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from ..errors import Error, QueryError, WorkloadError
from ..postgres.clients import Pgbench, Summary
from ..postgres.pair import Pair
from ..workloads.recipe import Recipe
from . import pipeline
from .sizing import rounded

# Scripts that lock random rows deadlock often, and by default each deadlock would cost a second.
# Nothing that is timed runs with these.
_RECORDING = "-c synchronous_commit=off -c deadlock_timeout=5ms -c log_lock_waits=off"
_CHOOSING = threading.Lock()
_committing: set[Pair] = set()


@contextmanager
def _turn(pair: Pair) -> Iterator[None]:
    """Builds record at once, but commit() need not be thread-safe.

    One that never returns loses its turn when its servers are stopped.
    """
    with _CHOOSING:
        while any(other.publisher.running for other in list(_committing)):
            time.sleep(0.005)
        _committing.add(pair)
    try:
        yield
    finally:
        _committing.discard(pair)


class Committer:
    """Numbers the transactions of one database, so that scripts can choose disjoint keys."""

    def __init__(
        self,
        pair: Pair,
        database: str,
        recipe: Recipe,
        clients: int,
        seed: int,
        settings: Sequence[str] = (),
    ) -> None:
        self._settings = settings  # of its sessions
        self._pair = pair
        self._database = database
        self._recipe = recipe
        self._seed = seed
        self.clients = clients
        self.tried = 0
        self.failed = 0
        self.rate = math.inf  # of the last call, in transactions per second

    def commit(self, transactions: int, pipelined: bool = False) -> None:
        """Every client commits the same number. The first call is the warm-up."""
        recipe, count = self._recipe, rounded(transactions, self.clients)
        text = f"recording {count:,} transactions of {recipe.name}"
        if recipe.uses_pgbench:
            clients = min(self.clients, count)
            with self._pair.doing(text, 1, recipe.transactions_source):
                if pipelined and count >= pipeline.FEWEST:
                    summary = self._in_pipelines(clients, count // clients)
                else:
                    summary = self.pgbench(clients, [f"--transactions={count // clients}"])
            self.rate = summary.tps * count / max(1, summary.transactions) or math.inf
        else:
            with _turn(self._pair), self._pair.doing(text, 1, recipe.transactions_source):
                began = time.monotonic()
                self._call(count)
                self.rate = count / (time.monotonic() - began)
            self.tried += count

    def commit_with(self, transactions: int, ending: str) -> None:
        """Commit with one client, and with `ending` at the end of each script."""
        recipe = self._recipe
        scripts = {name: (f"{text}\n{ending}", n) for name, (text, n) in recipe.scripts.items()}
        options = [f"--transactions={transactions}", "-Dpa_done=0"]
        with self._pair.doing(f"recording {recipe.name}", 1, recipe.transactions_source):
            summary = self._run(Pgbench(scripts, recipe.pgbench_options), 1, options)
        self.tried += transactions
        self.rate = summary.tps or math.inf

    def _in_pipelines(self, clients: int, each: int) -> Summary:
        script = {
            self._recipe.transactions_source: (pipeline.script(self._recipe.needs.pipelined), 1)
        }
        options = [f"--transactions={math.ceil(each / pipeline.DEPTH)}", f"-Dpa_left={each}"]
        summary = self._run(Pgbench(script, ["--protocol=prepared"]), clients, options)
        self.tried += clients * each
        return summary

    def pgbench(
        self,
        clients: int,
        options: Sequence[str],
        settings: str = _RECORDING,
        watch: Callable[[], None] = lambda: None,
    ) -> Summary:
        program = Pgbench(self._recipe.scripts, self._recipe.pgbench_options)
        summary = self._run(program, clients, options, settings, watch)
        self.tried += summary.transactions + summary.failed
        self.failed += summary.failed
        return summary

    def _run(
        self,
        program: Pgbench,
        clients: int,
        options: Sequence[str],
        settings: str = _RECORDING,
        watch: Callable[[], None] = lambda: None,
    ) -> Summary:
        variables = {
            "pa_first": self.tried,
            "pa_clients": clients,
            "pa_warm_up": int(not self.tried),
        }
        options = [
            *(
                f"--client={clients}",
                f"--jobs={clients}",
                f"--random-seed={self._seed + self.tried}",
            ),
            *(f"-D{name}={value}" for name, value in variables.items()),
            *options,
        ]
        try:
            return program.run(
                self._pair.publisher,
                self._database,
                options,
                " ".join([settings, *(f"-c {each}" for each in self._settings)]),
                watch,
                self._pair.own_cpus,
            )
        except WorkloadError as error:
            hints = self._recipe.variable_hints()
            if "pipeline mode" in str(error):
                hints.append('put protocol = "extended" in workload.toml')
            error.reword("\n  ".join([str(error), *hints]))
            raise

    def _call(self, count: int) -> None:
        workload, source = self._recipe.workload, self._recipe.transactions_source
        publisher = self._pair.publisher
        with publisher.connect_as_user(
            self._database, ["synchronous_commit=off", *self._settings]
        ) as session:
            try:
                (workload.commit if self.tried else workload._pa_warm_up)(session, count)
            except QueryError as error:
                if session.connection.broken:
                    raise
                closed = (
                    ", which `with publisher:` or close() does" if session.connection.closed else ""
                )
                raise WorkloadError(f"{source}: {error}{closed}") from None
            except Error:
                raise
            except Exception as error:
                raise WorkloadError(f"{source}: {type(error).__name__}: {error}") from error
            if not session.connection.closed and session.connection.info.transaction_status:
                raise WorkloadError(f"{source} left a transaction open")
