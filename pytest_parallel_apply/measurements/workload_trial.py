"""What the measurements of a workload's transactions share: drains, counts and live load."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from ..errors import UsageError
from ..judging.comparisons import Inability
from ..postgres.build import refuse_setting
from ..record import Arm, Method, Record, unique
from ..replication import probe
from ..replication.demands import Demands
from ..replication.local_load import SUBSCRIBER_TPS
from ..settings.model import MAX_WORKERS, Settings
from ..settings.parsing import bounded
from ..workloads import export
from ..workloads.base import Workload
from ..workloads.recipe import Recipe
from ..workloads.script_modes import DRAIN, Mode
from .backlogs import Backlogs
from .base import GridCell, Setup, Trial

_ROWS_PER_SECOND = 300_000
_BYTES_PER_CHANGE = 500  # the new row, its index entry and its WAL, on both nodes


class WorkloadTrial(Trial):
    pipelined = True  # whether its backlogs may be recorded in pipelines

    def __init__(self, setup: Setup, workload: Workload, workers: int) -> None:
        bounded(workers, 0, MAX_WORKERS, "workers")
        self.recipe = recipe = Recipe(workload, setup.pool.settings.profile)
        super().__init__(setup, recipe.name, workers)
        self.own_sql = not recipe.needs.listed
        try:
            for name, value in recipe.publisher_settings.items():
                refuse_setting(name, value)
            for label, build in self.builds.items():
                if not self.unsupported(label):
                    self.builds[label] = build.with_defaults(recipe.subscription)
        except UsageError as error:
            raise UsageError(f"{recipe.source('options')}: {error}") from None
        large = self.pool.large_buffers() if recipe.needs.large_buffers else {}
        self.demands = Demands(
            workers, large, on_subscriber=recipe.subscriber_settings, standby=self.setup.standby
        )
        # Streamed transactions overlap in the workers only where they interleave, and at another
        # isolation level they may fail.
        plain = self.settings.force_streaming or any(
            "default_transaction_isolation" in build.publisher_settings for build in setup.builds
        )
        self.backlogs = Backlogs(
            self, recipe, self.pipelined and bool(recipe.needs.pipelined) and not plain
        )
        self.other_rates = [SUBSCRIBER_TPS] if recipe.subscriber_scripts else []
        self.parameters = dict(recipe.needs.parameters)
        self.description = recipe.description + self._in_force()
        self._inabilities: dict[str, Inability | None] = {}

    @classmethod
    def grid(
        cls, settings: Settings, workloads: Mapping[Workload, Sequence[int]]
    ) -> list[GridCell]:
        cells = []
        for workload, counts in workloads.items():
            needs = workload._pa_fitted(settings.profile)._pa_needs(settings.profile)
            rows = (
                settings.transactions or needs.transactions or 0
            ) * workload.rows_per_transaction
            changes = rows or int(settings.drain_seconds * _ROWS_PER_SECOND)
            # A template and a copy on each node, and the WAL of the load and of a first change to
            # every page.
            files = needs.table_bytes * 9 + changes * _BYTES_PER_CHANGE
            cells += [
                GridCell(
                    f"{workload.name}-w{workers}",
                    {"workload": workload, "workers": workers},
                    files,
                    needs.large_buffers,
                )
                for workers in counts
            ]
        return cells

    def _in_force(self) -> str:
        """The workload's own settings, or the user's where those replace them."""
        builds, recipe = self.builds.values(), self.recipe
        found = [
            f"{name}={' or '.join(unique(b.publisher_settings.get(name, value) for b in builds))}"
            for name, value in recipe.publisher_settings.items()
            if not (recipe.needs.listed and name in ("enable_seqscan", "plan_cache_mode"))
        ]
        found += [
            f"{name}={' or '.join(unique(b.subscription.get(name, value) for b in builds))}"
            for name, value in recipe.subscription.items()
        ]
        return f" It runs with {', '.join(found)}." if found else ""

    def attachments(self) -> dict[str, dict[str, str]]:
        mode = replace(
            self.script_mode(),
            standby=self.setup.standby,
            divided=any(build.subscriptions > 1 for build in self.builds.values()),
        )
        title = self.name if mode == DRAIN else self.title_with_variant
        return export.attachments(self.recipe, mode, title)

    def script_mode(self) -> Mode:
        """What its repro.sh measures."""
        return DRAIN

    def about(self) -> Record:
        record, recipe = super().about(), self.recipe
        if self.backlogs.used_pipelines:
            record.workloads[self.name] += " Its writes were sent in pipelines."
        record.fingerprints = {self.name: {self.setup.variant: recipe.fingerprint}}
        record.sources = {} if recipe.needs.listed else {self.name: recipe.shown_files}
        return record

    def unsupported(self, label: str) -> str | None:
        if self.setup.standby and (why := self.builds[label].why_no_standby):
            return why
        return None if self.recipe.runs_on(self.builds[label]) else self.recipe.too_old(label)

    def inability(self, label: str) -> Inability | None:
        if label not in self._inabilities:
            # Two builds are tried together, which takes no longer than one.
            together = len(self.builds) == 2 and self.can_slice and not self._inabilities
            labels = [each for each in self.builds if together or each == label]
            labels = [each for each in labels if each not in self.broken]
            self._try_in_parallel([each for each in labels if not self.unsupported(each)])
        return self._inabilities[label]

    def _try_in_parallel(self, labels: list[str]) -> None:
        """A build that passes over the probe's inserts may yet take this workload's."""
        pairs = self.backlogs.pairs(labels)
        abilities = self.pool.together({p: partial(probe.ability, self.pool, p) for p in pairs})
        found: dict[str, Inability | None] = {}
        doubtful = []
        for label, ability in zip(labels, abilities, strict=True):
            streaming = self.builds[label].subscription.get("streaming", "parallel")
            because = "" if streaming == "parallel" else f" with streaming={streaming}"
            found[label] = Inability(f"{label} applies nothing in parallel{because}")
            if ability == "all" or (ability == "streamed" and self.settings.force_streaming):
                found[label] = None
            elif ability == "streamed":
                found[label] = Inability(
                    f"{label} applies only streamed transactions in parallel; "
                    "use streamK5000 or --pa-force-streaming"
                )
            if found[label] and self.builds[label].has_parallel_apply:
                doubtful.append(Arm(label, self.workers))
        method: Method = "sliced" if len(doubtful) > 1 else "whole"
        for sample in self.backlogs.drain(doubtful, method) if doubtful else []:
            if sample.workers_started:
                found[sample.build] = None
        self._inabilities |= found
