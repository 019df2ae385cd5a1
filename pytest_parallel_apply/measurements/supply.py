"""A cell's backlogs: sizing them, recording them, and draining them without waiting on the slow."""

import math
from collections.abc import Sequence
from functools import partial
from statistics import median

from ..postgres.pair import Pair
from ..postgres.runner import usable_cpus
from ..record import Arm, Method, Sample
from ..replication import backlog, turns
from ..replication.backlog import Backlog
from ..replication.committer import rounded
from ..replication.replay import Replay
from ..replication.stock import Stock
from ..replication.template import Template
from ..settings.model import MAX_TRANSACTIONS
from ..workloads.recipe import Recipe
from .base import Trial

_PILOT_ROWS = 2000
_PILOT_TRANSACTIONS = 8


class Supply:
    def __init__(self, trial: Trial, recipe: Recipe) -> None:
        self._trial = trial
        self._recipe = recipe
        self._pool = trial.pool
        self._settings = settings = trial.settings
        self._fixed_size = settings.transactions or recipe.footprint.transactions
        self._most_workers = max(trial.workers, settings.most_workers)
        # Its text is not all of a workload: it may read files, or have code of its own.
        identity = recipe.name, recipe.workload._home(), type(recipe.workload), recipe.fingerprint
        self._key = identity, trial.setup.variant, self._most_workers
        self.seconds = settings.drain_time or settings.drain_seconds * recipe.footprint.drain_share
        self.cut = settings.cut
        self._wanted_size = 0
        self._outgrown = 0
        self._was_cut = False

    @property
    def stock(self) -> Stock:
        return self._pool.stock(self._key)

    def pairs(self, labels: Sequence[str]) -> list[Pair]:
        self.stock  # noqa: B018 (another workload's is dropped first)
        return self._trial.pairs(labels)

    def template(self, pair: Pair, transactions: int) -> Template:
        found = self.stock.template(pair, self._recipe, transactions)
        self._trial.notes += found.notes
        return found

    def record(
        self, pair: Pair, size: int, seconds: float = math.inf, clients: int | None = None
    ) -> Backlog:
        clients, workers = clients or self._recipe.clients, self._most_workers
        template = self.template(pair, backlog.rows_needed_for(size, workers, clients))
        found = backlog.record(template, size, workers, clients, self._settings.seed, seconds)
        self.stock.commit_rates[pair.build.label] = found.commit_rate
        return found

    def backlogs(self, labels: Sequence[str]) -> list[Backlog]:
        self.pairs(labels)  # new clusters would come with a new stock
        stock = self.stock
        if not stock.size:
            stock.size = self._fixed_size or self._pilot(labels)
        pairs = [p for p in self.pairs(labels) if p.build.label not in stock.backlogs]
        recorded = self._pool.together({p: partial(self.record, p, stock.size) for p in pairs})
        stock.backlogs |= {found.pair.build.label: found for found in recorded}
        self._trial.notes += [
            f"{found.failed:,} of the {found.size:,} transactions of {self._recipe.name} failed on "
            "the publisher, in deadlocks or serialization failures; the figures are of the rest"
            for found in recorded[:1]
            if found.failed
        ]
        return [stock.backlogs[label] for label in labels]

    def _pilot(self, labels: Sequence[str]) -> int:
        """The size that will last long enough, from a small serial drain of each build."""
        stock, recipe = self.stock, self._recipe
        size = max(_PILOT_TRANSACTIONS, _PILOT_ROWS // max(1, recipe.workload.rows_per_transaction))
        tasks = {p: partial(self.record, p, size, self.seconds) for p in self.pairs(labels)}
        pilots = self._pool.together(tasks)
        samples = self._replay(pilots, [Arm(label, 0) for label in labels], "whole", patient=False)
        for sample in samples:  # so short a drain spends much of its time on cold caches
            if sample.transactions >= 10 * len(sample.course) > 0:
                stock.serial_rates[sample.build] *= max(1, median(sample.course) / sample.rate)
        slowest = min(pilot.commit_rate for pilot in pilots)
        stock.most_useful_size = slowest * self.seconds * recipe.footprint.recording_limit
        wanted = self._size_for(max(stock.serial_rates[label] for label in labels))
        stock.backlogs = dict(zip(labels, pilots, strict=True))
        sizes = {pilot.size for pilot in pilots}
        if len(sizes) == 1 and 0.8 * wanted <= pilots[0].size <= 1.4 * wanted:
            return pilots[0].size
        stock.drop_backlogs()
        return wanted

    def _size_for(self, rate: float) -> int:
        wanted = min(1.1 * self.seconds * rate, self.stock.most_useful_size, MAX_TRANSACTIONS)
        return rounded(max(self._recipe.clients, math.ceil(wanted)), self._recipe.clients)

    def serial_rate(self, label: str) -> float:
        """How many of the publisher's transactions this build's serial apply takes per second."""
        self.pairs([label])
        if not self.stock.size and not self._fixed_size:
            self.stock.size = self._pilot([label])
        if label not in self.stock.serial_rates:
            self.drain([Arm(label, 0)], "whole")
        return self.stock.serial_rates[label]

    def commit_rate(self, label: str) -> float:
        """How many transactions this build's publisher committed per second, with no subscriber."""
        self.serial_rate(label)
        return self.stock.commit_rates[label]

    def renew(self, number: int) -> None:
        """Before a round, drop backlogs that are too short, or whose recording may be lucky."""
        stock = self.stock
        if self._wanted_size > 1.2 * stock.size:
            self._outgrown = max((b.transactions for b in stock.backlogs.values()), default=0)
            stock.drop_backlogs()
            stock.size = self._wanted_size
        # What is streamed or spilled depends on how the clients' transactions interleaved.
        lucky = self._recipe.clients > 1 and any(b.overflows for b in stock.backlogs.values())
        if number > 1 and self._settings.comparing and lucky and not self._was_cut:
            stock.drop_backlogs()

    def drain(self, arms: Sequence[Arm], method: Method) -> list[Sample]:
        """The arms must be of different builds."""
        backlogs = self.backlogs([arm.build for arm in arms])
        if self.cut and not self.stock.serial_rates and any(arm.workers for arm in arms):
            self.serial_rate(arms[0].build)
        samples = self._replay(backlogs, arms, method)
        self._was_cut = any(sample.cut for sample in samples)
        for sample in samples:
            too_short = not sample.cut and sample.seconds < 0.55 * self.seconds
            # A workload can run out of rows to change, and then a larger backlog is no longer.
            if too_short and not self._fixed_size and sample.transactions > 1.1 * self._outgrown:
                wanted = self._size_for(self.stock.size / sample.seconds)
                self._wanted_size = max(self._wanted_size, wanted)
        return samples

    def open(self, backlogs: Sequence[Backlog], arms: Sequence[Arm]) -> list[Replay]:
        forced, patience = self._settings.force_streaming, self._settings.hang_time
        replays = [
            Replay(b, a.workers, forced, patience) for b, a in zip(backlogs, arms, strict=True)
        ]

        def warm_up_limit(own: Replay) -> float:
            others = min((r.warm_up_seconds for r in replays if r is not own), default=math.inf)
            return max(patience / 10, self.cut * others) if self.cut else math.inf

        self._pool.together({r.pair: partial(r.open, partial(warm_up_limit, r)) for r in replays})
        return replays

    def close(self, replays: Sequence[Replay], arms: Sequence[Arm]) -> list[Sample]:
        cells = map(self._trial.cell, arms)
        tasks = {r.pair: partial(r.close, cell) for r, cell in zip(replays, cells, strict=True)}
        samples = self._pool.together(tasks)
        if self._recipe.workload._is_ours():
            for sample in samples:
                sample.rows_per_transaction = self._recipe.workload.rows_per_transaction
        return samples

    def _replay(
        self, backlogs: Sequence[Backlog], arms: Sequence[Arm], method: Method, patient: bool = True
    ) -> list[Sample]:
        replays, rates = self.open(backlogs, arms), self.stock.serial_rates

        def expected_seconds(replay: Replay) -> float:
            """Of the fastest serial apply. No build's serial arm is cut by its own time."""
            if not patient:
                return self.seconds
            own = None if replay.workers else replay.pair.build.label
            done = [r for r in replays if r.finished and not r.cut and not r.workers]
            known = [replay.backlog.size / rate for label, rate in rates.items() if label != own]
            known += [other.clock.seconds for other in done]
            return max(self.seconds, min(known, default=math.inf))

        def limits(replay: Replay) -> tuple[float, float]:
            cut = self.cut if patient else self._settings.cut
            expected = expected_seconds(replay) if cut else math.inf
            return (cut or 1) * expected, expected

        if method == "sliced":
            cpus = self._settings.cpus or usable_cpus()
            self._trial.notes += turns.in_slices(replays, limits, cpus)
        else:
            turns.one_by_one(replays, limits)
        samples = self.close(replays, arms)
        for sample, of in zip(samples, backlogs, strict=True):
            sample.method = method
            if not sample.workers:
                rates[sample.build] = of.size / sample.full_seconds
        return samples
