"""The drains of one cell: sizing its backlog, replaying it, and cutting slow arms short."""

import math
from collections.abc import Sequence
from contextlib import ExitStack

from msgspec.structs import replace

from ..parsing import bounded
from ..postgres.build import Build
from ..postgres.runner import usable_cpus
from ..record import Attribution, Round, Sample
from ..settings import MAX_TRANSACTIONS, MAX_WORKERS
from ..verdicts import ENGAGED_SHARE
from ..workloads.base import Workload
from ..workloads.builtin import Tpcb, fitted
from . import backlog, probe, slices, waits
from .backlog import CLIENTS, Backlog
from .context import Context
from .drain import Drain
from .lab import Shelf
from .trial import Arm, Trial

_PILOT_ROWS = 2000
_RENEW_EVERY = 5  # rounds; fewer than a pass takes, so that one cluster's luck cannot decide


class DrainTrial(Trial):
    family = "drain"

    def __init__(
        self, context: Context, workload: Workload, workers: int, builds: list[Build], variant: str
    ) -> None:
        bounded(workers, 0, MAX_WORKERS, "workers")
        super().__init__(context, workload.name, workers, builds, variant)
        self._workload, full_size = fitted(workload, self.settings.profile)
        self._fixed_size = self.settings.transactions or full_size
        self._most_workers = max(workers, self.settings.most_workers)
        self._wanted_size = 0
        self._outgrown = 0
        self.can_slice = slices.available() and not (
            self.settings.durable or self.settings.whole_drains or _commits_wait(builds)
        )
        large = self.settings.profile.full and isinstance(self._workload, Tpcb)
        self.describe(self._workload.description, self.lab.large_buffers() if large else {})

    def _record(self, label: str, size: int) -> Backlog:
        self.context.say(f"recording {size:,} transactions of {self.name} on {label}")
        pair, seed = self.pair(label), self.settings.seed
        return backlog.record(pair, self._workload, size, self._most_workers, seed)

    def _shelf(self) -> Shelf:
        shelf = self.lab.shelf((self._workload, self.variant, self._most_workers))
        if not shelf.size:
            self._calibrate(shelf)
        return shelf

    def _calibrate(self, shelf: Shelf) -> None:
        """Size the backlog from a small serial drain of the baseline."""
        if self._fixed_size:
            shelf.size = self._fixed_size
            return
        size = max(CLIENTS, _PILOT_ROWS // self._workload.rows_per_transaction)
        pilot = self._record(self.baseline, size)
        with self._drain(pilot, 0) as drain:
            drain.run()
            drain.check()
        shelf.size = self._size_for(size, drain.seconds)
        shelf.serial_seconds = drain.seconds * shelf.size / size
        if shelf.size == size:
            shelf.backlogs[self.baseline] = pilot
        else:
            pilot.drop()

    def _size_for(self, size: int, seconds: float) -> int:
        """The size that would last long enough, if `size` transactions took `seconds`."""
        wanted = size * 1.1 * self.settings.drain_seconds / seconds
        return min(MAX_TRANSACTIONS, CLIENTS * math.ceil(wanted / CLIENTS))

    def _backlog(self, label: str) -> Backlog:
        shelf = self._shelf()
        self.pair(label)
        if label not in shelf.backlogs:
            shelf.backlogs[label] = self._record(label, shelf.size)
        return shelf.backlogs[label]

    def _drain(self, of: Backlog, workers: int) -> Drain:
        return Drain(of, workers, self.settings.force_streaming, self.settings.hang_time)

    def _limit(self, arm: Arm) -> float:
        """When an arm is cut: after some multiple of the baseline's serial time."""
        if not self.settings.cut or arm == Arm(self.baseline, 0):
            return math.inf
        shelf = self._shelf()
        if not shelf.serial_seconds:
            self.run(Arm(self.baseline, 0))
        return self.settings.cut * max(shelf.serial_seconds, self.settings.drain_seconds)

    def prepare(self, round_number: int) -> None:
        shelf = self._shelf()
        if self._wanted_size > shelf.size:
            self._outgrown = max((b.transactions for b in shelf.backlogs.values()), default=0)
            shelf.drop()
            shelf.serial_seconds *= self._wanted_size / shelf.size
            shelf.size = self._wanted_size
        if round_number == 1:
            return
        renew = round_number % _RENEW_EVERY == 1
        # Each build has its own recording, and how the clients' streams interleave in it is luck.
        streams = any(b.streamed for b in shelf.backlogs.values())
        if self.settings.comparing and (renew or streams):
            shelf.drop()
        if renew if self.settings.comparing else round_number % (2 * _RENEW_EVERY) == 1:
            for label in self.builds:
                self.pair(label).restart()

    def _noted(self, arm: Arm, drain: Drain) -> Sample:
        sample = drain.sample(self.cell(arm))
        shelf = self._shelf()
        if arm == Arm(self.baseline, 0):
            shelf.serial_seconds = sample.seconds
        too_short = sample.seconds < 0.6 * self.settings.drain_seconds
        # A workload can run out of rows to change, and then a larger backlog is no longer.
        if too_short and not self._fixed_size and sample.transactions > 1.2 * self._outgrown:
            self._wanted_size = max(self._wanted_size, self._size_for(shelf.size, sample.seconds))
        return sample

    def run(self, arm: Arm) -> Sample:
        limit = self._limit(arm)
        with self._drain(self._backlog(arm.build), arm.workers) as drain:
            drain.run(limit)
            return self._noted(arm, drain)

    def run_sliced(self, arms: Sequence[Arm]) -> list[Sample]:
        limits = [self._limit(arm) for arm in arms]
        backlogs = [self._backlog(arm.build) for arm in arms]
        with ExitStack() as stack:
            drains = [stack.enter_context(self._drain(b, self.workers)) for b in backlogs]
            idle = slices.interleave(drains, limits, self.settings.cpus or usable_cpus())
            return [
                replace(self._noted(arm, drain), method="sliced", idle_share=share)
                for arm, drain, share in zip(arms, drains, idle, strict=True)
            ]

    def compare(self, sample: Sample, reference: Sample) -> Round:
        ratio, idle = sample.rate / reference.rate, max(sample.idle_share, reference.idle_share)
        if not sample.workers or sample.worker_share >= ENGAGED_SHARE:
            return Round(ratio, "full", idle)
        # Half, so that two builds on either side of the bar do not count as a loss.
        lost = reference.worker_share >= max(ENGAGED_SHARE, 2 * sample.worker_share)
        if not lost:
            return Round(ratio, "weak", idle)
        return Round(ratio, "lost" if sample.workers_started else "void", idle)

    def obstacle(self, label: str) -> str | None:
        found = probe.ability(self.lab, self.pair(label), self.variant)
        if found == "none":
            return f"{label} applies nothing in parallel"
        if found == "all" or self.settings.force_streaming or self._backlog(label).streamed:
            return None
        return (
            f"{label} applies only streamed transactions in parallel; "
            "use streamK5000 or --pa-force-streaming"
        )

    def check(self, arm: Arm, rate: float) -> bool:
        small = self._record(arm.build, max(CLIENTS, int(rate * self.settings.drain_seconds)))
        with self._drain(small, arm.workers) as drain:
            drain.run()
            drain.check()
        small.drop()
        return True

    def explain(self, arm: Arm) -> Attribution:
        self.context.say(f"finding where the time goes on {arm.build}")
        perf = self.settings.out if self.settings.perf else None
        with self._drain(self._backlog(arm.build), arm.workers) as drain:
            return waits.attribute(drain, self.cell(arm), 2 * self.settings.drain_seconds, perf)


def _commits_wait(builds: list[Build]) -> bool:
    """Whether the user made commits durable by hand. The disk works on while a drain is stopped."""
    return any(b.subscriber_settings.get("fsync", "off") not in ("off", "false") for b in builds)
