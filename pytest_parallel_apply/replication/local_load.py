"""The subscriber's own clients, which run for as long as a drain or a live run does."""

import re
import signal
import time
from collections import Counter
from dataclasses import replace

from ..errors import WorkloadError
from ..postgres.clients import Pgbench
from ..postgres.pair import Pair
from ..record import Metric, Sample
from ..workloads.recipe import Recipe
from .expectation import Expectation

SUBSCRIBER_TPS = Metric(
    name="subscriber_tps", title="subscriber's own throughput", unit="txn/s", better="higher"
)
METRICS = (
    SUBSCRIBER_TPS,
    Metric(name="conflicts", title="conflicts", unit="per txn", noise=1e-3, may_be_zero=True),
)
_CONNECTED = """SELECT count(*) FROM pg_stat_activity
                WHERE datname = %s AND application_name = 'pgbench' AND query <> ''"""
_CONFLICT = re.compile(r"LOG:  conflict detected on .* conflict=(\w+)")
# It tries again after a deadlock or a serialization failure.
_ABORTED = re.compile(r"client backend \[\d+] (FATAL|ERROR):  (?!deadlock|could not serialize)")
_WRITERS = "the subscriber's own clients may change rows, which `check` in workload.toml allows"
_LONGEST = 7 * 86_400
_PATIENCE = 60


class LocalLoad:
    """It starts them, and returns once each has begun."""

    def __init__(self, pair: Pair, database: str, recipe: Recipe, seed: int) -> None:
        self._node, clients = pair.subscriber, recipe.subscriber_clients
        self._program = Pgbench(recipe.subscriber_scripts, recipe.pgbench_options)
        variables = {"pa_first": 0, "pa_clients": clients, "pa_warm_up": 0}
        options = [f"--client={clients}", f"--jobs={clients}", f"--time={_LONGEST}"]
        options += [f"--random-seed={seed}", *(f"-D{k}={v}" for k, v in variables.items())]
        self._early, self._is_ours = False, recipe.needs.listed
        self._offset = self._node.log.size()
        self._process = self._program.start(self._node, database, options, "")
        pair.clients[:] = [*(each for each in pair.clients if each.poll() is None), self._process]
        deadline = time.monotonic() + _PATIENCE
        while self._node.admin.value(_CONNECTED, [database]) < clients:
            if (
                self._process.poll() is not None
                or time.monotonic() > deadline
                or self._has_lost_one()
            ):
                self._early = True
                self._process.send_signal(signal.SIGALRM)
                self.wait()
            time.sleep(0.001)

    def _has_lost_one(self) -> bool:
        """pgbench goes on with its other clients."""
        return bool(_ABORTED.search(self._node.log.text(self._offset)))

    def stop(self) -> None:
        """pgbench takes this signal for the end of its time."""
        self._early = self._process.poll() is not None
        self._process.send_signal(signal.SIGALRM)
        if self._early:
            self.wait()

    def wait(self) -> None:
        """After `stop`. Raises if a client died, since fewer clients would look like a gain."""
        deadline = time.monotonic() + _PATIENCE
        source = ", ".join(self._program.scripts)

        def watch() -> None:
            if time.monotonic() > deadline:
                raise WorkloadError(f"{source}: a client of the subscriber does not end")

        summary = self._program.finish(self._node, self._process, watch)
        if self._early:
            raise WorkloadError(f"{source}: the subscriber's clients ended before the run did")
        self._tps = summary.tps

    def loosened(self, wanted: Expectation) -> Expectation:
        """Beside these clients, the workload's check takes the place of comparing the rows."""
        start = wanted.start
        suspicion = start.suspicion or ("" if start.check or self._is_ours else _WRITERS)
        start = replace(start, suspicion=suspicion, only_check=bool(start.check))
        return replace(wanted, start=start)

    def add_to(self, sample: Sample) -> None:
        sample.values[SUBSCRIBER_TPS.name] = self._tps
        sample.conflicts = dict(Counter(_CONFLICT.findall(self._node.log.text(self._offset))))
        sample.values["conflicts"] = sum(sample.conflicts.values()) / sample.transactions
        sample.messages = [m for m in sample.messages if not m.text.startswith("conflict detected")]
