"""A cell's backlogs: sizing them, recording them, and renewing them when drains show the need."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import combinations, starmap

from ..judging.pairing import gave_up_alone
from ..postgres.pair import Pair
from ..record import Arm, Method, Sample
from ..replication import backlog, pipeline, sizing
from ..replication.backlog import Backlog
from ..replication.backlog_cache import BacklogCache
from ..replication.template import Template
from ..workloads.recipe import Recipe
from .base import Trial
from .drainer import Drainer


class Backlogs:
    def __init__(self, trial: Trial, recipe: Recipe, pipelined: bool) -> None:
        self._pipelined = pipelined
        self._trial = trial
        self._recipe = recipe
        self._pool = trial.pool
        self._settings = settings = trial.settings
        self._fixed_size = settings.transactions or recipe.needs.transactions
        self._most_workers = max(trial.workers, settings.most_workers)
        # Its text is not all of a workload: it may read files, or have code of its own.
        identity = recipe.name, recipe.needs.home, type(recipe.workload), recipe.fingerprint
        self._key = identity, trial.setup.variant, self._most_workers, pipelined
        self.seconds = settings.drain_time or settings.drain_seconds * recipe.needs.drain_share
        self.drainer = Drainer(trial, recipe, self.seconds)
        self._wanted_size = 0
        self._outgrown = 0
        self._was_cut = self._were_unlike = False
        self.used_pipelines = False

    def lengthen(self, times: float, variant: str) -> None:
        """For longer backlogs, which all trials with that variant of the settings share."""
        self.seconds *= times
        self.drainer = Drainer(self._trial, self._recipe, self.seconds)
        self._key = (self._key[0], f"{variant} x{times}", *self._key[2:])

    @property
    def cache(self) -> BacklogCache:
        return self._pool.backlog_cache(self._key)

    def pairs(self, labels: Sequence[str]) -> list[Pair]:
        self.cache  # noqa: B018 (another workload's is dropped first)
        return self._trial.pairs(labels)

    def template(self, pair: Pair, transactions: int) -> Template:
        found = self.cache.template(pair, self._recipe, transactions)
        self._trial.notes += found.notes
        return found

    def record(self, pair: Pair, size: int, seconds: float = math.inf) -> Backlog:
        clients, workers = self._recipe.clients, self.cache.heavy_workers
        workers = self._most_workers if workers is None else max(self._fewest(), workers)
        template = self.template(pair, backlog.rows_needed_for(size, workers, clients))
        seed = self._settings.seed
        found = backlog.record(template, size, workers, clients, seed, seconds, self._pipelined)
        self.cache.commit_rates[pair.build.label] = found.commit_rate
        return found

    def of(self, labels: Sequence[str]) -> list[Backlog]:
        self.pairs(labels)  # new clusters would come with a new cache
        cache = self.cache
        if not cache.size:
            cache.size = self._fixed_size or self._pilot(labels)
        if cache.heavy_workers is not None:
            self._fit_heavy()
        pairs = [p for p in self.pairs(labels) if p.build.label not in cache.backlogs]
        recorded = self._pool.together({p: partial(self.record, p, cache.size) for p in pairs})
        self.used_pipelines |= self._pipelined and cache.size >= pipeline.FEWEST
        cache.backlogs |= {found.pair.build.label: found for found in recorded}
        self._trial.notes += [
            f"{found.failed:,} of the {found.size:,} transactions of {self._recipe.name} failed on "
            "the publisher, in deadlocks or serialization failures; the figures are of the rest"
            for found in recorded[:1]
            if found.failed
        ]
        return [cache.backlogs[label] for label in labels]

    def _pilot(self, labels: Sequence[str]) -> int:
        """The size that will last long enough, from a small serial drain of each build."""
        cache, recipe = self.cache, self._recipe
        size = sizing.pilot_size(recipe.workload.rows_per_transaction)
        tasks = {p: partial(self.record, p, size, self.seconds) for p in self.pairs(labels)}
        pilots = self._pool.together(tasks)
        arms = [Arm(label, 0) for label in labels]
        samples = self.drainer.drain(pilots, arms, "whole", cache.serial_rates, patient=False)
        slowest = min(pilot.commit_rate for pilot in pilots)
        cache.most_useful_size = slowest * self.seconds * recipe.needs.recording_limit
        cache.backlogs = dict(zip(labels, pilots, strict=True))
        if all(sample.shortfall for sample in samples):
            cache.drop_backlogs()
            cache.serial_rates.clear()
            cache.heavy_workers = 0
            return self._fewest()
        for sample in samples:
            cache.serial_rates[sample.build] *= sizing.warming_gain(sample)
        sizes, rate = [p.size for p in pilots], max(cache.serial_rates[label] for label in labels)
        size = sizing.after_pilots(sizes, rate, self._bounds())
        if set(sizes) != {size}:
            cache.drop_backlogs()
        return size

    def _fit_heavy(self) -> None:
        """No build got through the pilot's warm-up, so a cell gets no more than it must have."""
        cache, workers = self.cache, self._trial.workers
        if workers > (cache.heavy_workers or 0):
            cache.drop_backlogs()
            cache.heavy_workers = workers
            cache.size = max(cache.size, self._fewest())

    def _fewest(self) -> int:
        recipe = self._recipe
        alike = recipe.is_uniform and not recipe.chosen_clients
        return sizing.fewest(recipe.clients, self.cache.heavy_workers, alike)

    def _bounds(self) -> sizing.Bounds:
        most, heavy = self.cache.most_useful_size, self.cache.heavy_workers is not None
        return sizing.Bounds(self.seconds, self._recipe.clients, self._fewest(), most, heavy)

    def serial_rate(self, label: str) -> float:
        """How many of the publisher's transactions this build's serial apply takes per second."""
        self.pairs([label])
        if not self.cache.size and not self._fixed_size:
            self.cache.size = self._pilot([label])
        if label not in self.cache.serial_rates:
            self.drain([Arm(label, 0)], "whole")
        return self.cache.serial_rates[label]

    def commit_rate(self, label: str) -> float:
        """How many transactions this build's publisher committed per second, with no subscriber."""
        self.serial_rate(label)
        return self.cache.commit_rates[label]

    def renew(self, number: int) -> None:
        """Before a round, drop backlogs that are too short, or whose recording may be lucky."""
        cache = self.cache
        self._grow()
        # What is streamed or spilled depends on how the clients' transactions interleaved.
        lucky = self._recipe.clients > 1 and any(b.overflows for b in cache.backlogs.values())
        lucky &= not self._was_cut
        # So does whether a build gives up on parallel apply.
        if number > 1 and self._settings.comparing and (lucky or self._were_unlike):
            cache.drop_backlogs()

    def _grow(self) -> bool:
        cache = self.cache
        if growing := self._wanted_size > cache.size:
            self._outgrown = max((b.transactions for b in cache.backlogs.values()), default=0)
            cache.drop_backlogs()
            cache.size = self._wanted_size
        return growing

    def drain(self, arms: Sequence[Arm], method: Method) -> list[Sample]:
        """The arms must be of different builds."""
        samples = self._drain(arms, method)
        # No pilot has sized a backlog of heavy transactions, so a short drain does not count.
        while self.cache.heavy_workers is not None and self._grow():
            samples = self._drain(arms, method)
        if self.cache.size < self._recipe.clients and not self._fixed_size:
            self._trial.notes.append(
                f"the transactions of {self._recipe.name} take so long to apply that its backlog "
                f"has only {self.cache.size}; for more at once, set clients in workload.toml"
            )
        return samples

    def _drain(self, arms: Sequence[Arm], method: Method) -> list[Sample]:
        labels = [arm.build for arm in arms]
        self.of(labels)
        if self.drainer.cut and not self.cache.serial_rates and any(arm.workers for arm in arms):
            self.serial_rate(arms[0].build)
        samples = self.drainer.drain(self.of(labels), arms, method, self.cache.serial_rates)
        self._were_unlike = any(starmap(gave_up_alone, combinations(samples, 2)))
        self._was_cut = any(sample.cut for sample in samples)
        if not self._fixed_size:
            wanted = sizing.after_drains(self.cache.size, samples, self._bounds(), self._outgrown)
            self._wanted_size = max(self._wanted_size, wanted)
        return samples
