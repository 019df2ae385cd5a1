"""Instructions per transaction, counted by Valgrind. They do not feel a busy machine."""

import shutil
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import ClassVar

from ..errors import MachineError, ServerError
from ..postgres import processes, valgrind
from ..postgres.cluster import Cluster
from ..postgres.pair import Pair
from ..postgres.processes import LEADER, WALSENDER
from ..record import Arm, MeasurementFacts, Method, Metric, Sample
from ..replication import markers
from ..replication.pool import file_name
from ..replication.replay import Replay
from ..workloads.base import Workload
from .base import Setup
from .workload_trial import WorkloadTrial

_ROWS = 1500
_NATIVE_SECONDS = 0.03
_SLOWDOWN = 10  # more patience, under Valgrind
_SMALLEST_SHARE = 2e-5  # of the total, for a function to be kept in the record


class _CountTrial(WorkloadTrial):
    """Only one node runs under Valgrind. It then sets the pace, and never waits or spins."""

    facts = MeasurementFacts(
        family="instructions",
        title="instruction count",
        metrics=(
            Metric(
                name="apply_instructions",
                title="apply instructions",
                unit="per txn",
                agreement=0.002,
            ),
            Metric(
                name="decode_instructions",
                title="walsender instructions",
                unit="per txn",
                agreement=0.004,
            ),
        ),
        method=(
            "Instructions are counted by Valgrind's Callgrind, in the serial apply worker or in "
            "the walsender, from the first transaction after a warm-up to the last. Each count is "
            "repeated, and must agree."
        ),
    )
    metric: ClassVar[str]
    role: ClassVar[str]

    def __init__(self, setup: Setup, workload: Workload) -> None:
        super().__init__(setup, workload, 0)
        self._program = valgrind.find(self.pool.workspace.runner)
        self._native = self.demands
        self._size = 0

    def _node(self, pair: Pair) -> Cluster:
        return pair.publisher if self.role == WALSENDER else pair.subscriber

    def _wrapper(self, pair: Pair, node: Cluster) -> Sequence[str]:
        at_marker = markers.SENT_BY if self.role == WALSENDER else markers.RECEIVED_BY
        counted = node is self._node(pair)
        return valgrind.wrapper(self._program, node.folder, at_marker) if counted else ()

    def run(self, arm: Arm) -> Sample:
        return self.run_round([arm], "whole", 1)[0]

    def run_round(self, arms: Sequence[Arm], method: Method, number: int) -> list[Sample]:
        """Counts are not disturbed by each other, so all builds run at once."""
        labels = [arm.build for arm in arms]
        self._record(labels)
        # How often the subscriber would report back depends on the time that it has to spare.
        settings = {**self._native.settings, "wal_receiver_status_interval": "0"}
        self.demands = replace(self._native, wrapper=self._wrapper, settings=settings)
        try:
            pairs = self.pairs(labels)
        except ServerError as error:
            raise MachineError(f"Valgrind cannot run this build: {error}") from None
        finally:
            self.demands = self._native
        try:
            return self.pool.together({pair: partial(self._count, pair) for pair in pairs})
        except ServerError as error:
            if "valgrind:" in str(error) or "Illegal instruction" in str(error):
                raise MachineError(f"Valgrind cannot run this build: {error}") from None
            raise

    def _record(self, labels: Sequence[str]) -> None:
        """With one client, every build gets the very same transactions."""
        if not self._size:
            self.supply.pairs(labels)
        stock = self.supply.stock
        if not self._size:
            by_rows = _ROWS // max(1, self.recipe.workload.rows_per_transaction)
            by_time = int(self.supply.serial_rate(labels[0]) * _NATIVE_SECONDS)
            self._size = max(2, min(by_rows, self.settings.transactions or by_rows, 4 * by_time))
        if missing := [label for label in labels if label not in stock.counted]:
            record = partial(self.supply.record, clients=self.recipe.chosen_clients or 1)
            tasks = {pair: partial(record, pair, self._size) for pair in self.supply.pairs(missing)}
            stock.counted |= dict(zip(missing, self.pool.together(tasks), strict=True))

    def _count(self, pair: Pair) -> Sample:
        label = pair.build.label
        replay = Replay(
            self.supply.stock.counted[label], 0, False, _SLOWDOWN * self.settings.hang_time
        )
        replay.open()
        pid = next(pid for pid, role in replay.meter.roles.items() if role == self.role)
        folder = self._node(pair).folder
        profile = folder / f"{pid}.2"  # from the start marker to the end marker
        with pair.doing("counting instructions", 20 * _SLOWDOWN):
            replay.resume()
            # A query of ours would hold a snapshot, which changes what apply can prune.
            _wait_while_it_works(pid, profile)
            while not replay.poll():
                time.sleep(0.05)
        sample = replay.close(self.cell(Arm(label, 0)))
        counts = self._read(profile, label)
        for leftover in folder.glob("[0-9]*"):
            leftover.unlink(missing_ok=True)
        total, each = counts.total(), sample.transactions
        sample.values, sample.course, sample.busy_share = {self.metric: total / each}, [], 0.0
        sample.functions = {
            name: round(count / each, 2)
            for name, count in counts.most_common()
            if count >= _SMALLEST_SHARE * total and self._node(pair).install.has_symbols
        }
        if not sample.functions:
            self.notes.append(f"{label} has no symbols, so its functions cannot be named")
        return sample

    def _read(self, profile: Path, label: str) -> Counter[str]:
        if not profile.exists():
            raise MachineError(
                f"Valgrind wrote no profile for {label}: it must find the symbols "
                f"{markers.SENT_BY} and {markers.RECEIVED_BY} in the server's program"
            )
        if out := self.settings.out:
            (out / "profiles").mkdir(exist_ok=True)
            name = file_name(f"{self.cell(Arm(label, 0)).title}-{label}-{self.metric}")
            shutil.copyfile(profile, out / "profiles" / f"callgrind.out.{name}")
        return valgrind.functions(profile.read_text(errors="replace"))


def _wait_while_it_works(pid: int, profile: Path) -> None:
    """Until the profile is there, or the process has been idle for a second."""
    used, idle = None, 0
    while not profile.exists() and idle < 20:
        time.sleep(0.05)
        before, used = used, processes.usage(pid)
        idle = idle + 1 if used == before else 0


class _ApplyCount(_CountTrial):
    metric, role = "apply_instructions", LEADER


class _DecodeCount(_CountTrial):
    metric, role = "decode_instructions", WALSENDER


COUNTERS: dict[str, type[_CountTrial]] = {kind.metric: kind for kind in (_ApplyCount, _DecodeCount)}
