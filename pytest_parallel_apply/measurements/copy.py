"""The initial copy of a workload's starting rows."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from msgspec.structs import asdict

from ..errors import Hang, WorkloadError
from ..postgres import processes, wal
from ..postgres.pair import Pair
from ..record import (
    RUNNING,
    Arm,
    Attribution,
    MeasurementFacts,
    Method,
    Metric,
    Record,
    Role,
    Sample,
)
from ..replication import markers, messages, rows, validity
from ..replication.demands import Demands
from ..replication.link import Link
from ..replication.template import Template
from ..replication.watchdog import Watchdog, describe_standstill
from ..settings.model import MAX_TABLES, MAX_WORKERS, Settings
from ..settings.parsing import bounded
from ..workloads import export
from ..workloads.base import Workload
from ..workloads.recipe import Recipe
from ..workloads.script_modes import SYNC_WORKERS, Mode
from .base import GridCell, Setup, Trial

_ROWS = 200_000  # where the starting rows are made for a number of transactions
_WAITING = "SELECT count(*) FROM pg_subscription_rel WHERE srsubstate <> 'r'"
_BYTES = """
    SELECT sum(pg_table_size(leaf)) FROM unnest(%s::text[], %s::text[]) t (home, name),
        CAST(format('%%I.%%I', home, name) AS regclass) root,
        LATERAL (SELECT relid FROM pg_partition_tree(root) UNION SELECT root) leaves (leaf)
"""
_STATES = """
    SELECT CASE WHEN backend_type = 'walsender' THEN 'walsenders'
                WHEN pid IN (SELECT pid FROM pg_stat_subscription WHERE relid IS NULL) THEN 'leader'
                ELSE 'sync workers' END, wait_event_type || '/' || wait_event
    FROM pg_stat_activity WHERE backend_type ~ '^(walsender|logical replication .*worker)$'
"""
States = dict[str, Counter[str]]


class CopyTrial(Trial):
    module, position, by_default = "copy", 2, False
    facts = MeasurementFacts(
        family="copy",
        title="initial copy",
        metrics=(
            Metric(name="copy_rate", title="rate", unit="MB/s", better="higher"),
            Metric(name="copy_rows", title="rows", unit="rows/s", better="higher"),
            Metric(name="copy_time", title="time", unit="s"),
            Metric(name="apply_cpu", title="subscriber CPU", unit="ms/MB", noise=0.05),
            Metric(name="decode_cpu", title="publisher CPU", unit="ms/MB", noise=0.05),
            Metric(name="apply_memory", title="subscriber memory", unit="MB", noise=8),
            Metric(name="wal_bytes", title="subscriber WAL", unit="bytes/row", noise=1),
        ),
        main="copy_rate",
        beside=("copy_rows", "copy_time"),
        method=(
            "An initial copy is timed from CREATE SUBSCRIPTION until every table is ready, and its "
            "rows are then compared. Its size is that of the publisher's tables without their "
            "indexes, and its workers are max_sync_workers_per_subscription."
        ),
    )

    def __init__(self, setup: Setup, workload: Workload, workers: int) -> None:
        bounded(workers, 1, MAX_WORKERS, "workers")
        self.recipe = recipe = Recipe(workload, setup.pool.settings.profile, only_rows=True)
        super().__init__(setup, recipe.name, workers)
        self.own_sql = not recipe.needs.listed
        for label, build in self.builds.items():
            if not self.unsupported(label):
                self.builds[label] = build.with_defaults(recipe.subscription)
        self._key = "copy", recipe.name, recipe.needs.home, recipe.fingerprint, setup.variant
        self._transactions = self.settings.transactions or max(1, _ROWS // recipe.work)
        self.load = recipe.workload.load(self._transactions)
        if recipe.subscriber_scripts or (recipe.check and not recipe.needs.listed):
            self.notes.append(f"the copy of {recipe.name} runs no subscriber_scripts and no check")
        self.reference_workers = min(self.settings.copy_workers)
        self.description, self.parameters = recipe.description, dict(recipe.needs.parameters)
        # CREATE SUBSCRIPTION locks all the tables. On 15 each may keep an origin for a while.
        self.demands = Demands(workers, {"max_locks_per_transaction": "256"}, MAX_TABLES // 5)

    @classmethod
    def is_named(cls, settings: Settings) -> bool:
        return settings.copy

    @classmethod
    def grid(
        cls, settings: Settings, workloads: Mapping[Workload, Sequence[int]]
    ) -> list[GridCell]:
        profile = settings.profile
        return [
            GridCell(
                f"{workload.name}-w{workers}",
                {"workload": workload, "workers": workers},
                workload._pa_fitted(profile)._pa_needs(profile).table_bytes * 6,
            )
            for workload in workloads
            for workers in settings.copy_workers
        ]

    def unsupported(self, label: str) -> str | None:
        too_old = not self.recipe.runs_on(self.builds[label])
        return self.recipe.too_old(label) if too_old else None

    def about(self) -> Record:
        record, recipe = super().about(), self.recipe
        record.sources = {} if recipe.needs.listed else {self.name: recipe.shown_files}
        return record

    def attachments(self) -> dict[str, dict[str, str]]:
        does = "loads the rows, and then times their initial copy"
        mode = Mode("copy", does, [SYNC_WORKERS], transactions=self._transactions, commits=False)
        return export.attachments(self.recipe, mode, self.title_with_variant)

    def run_round(self, arms: Sequence[Arm], method: Method, number: int) -> list[Sample]:
        self.restart_if_due(arms, number)
        return super().run_round(arms, method, number)

    def run(self, arm: Arm) -> Sample:
        return self._copied(arm, None)

    def explain(self, arm: Arm) -> Attribution:
        states: States = defaultdict(Counter)
        sample = self._copied(arm, states)
        roles = [
            Role(name, {state: n / seen.total() for state, n in seen.most_common()}, 0, 0)
            for name, seen in sorted(states.items())
        ]
        cell = asdict(self.cell(arm))
        return Attribution(**cell, roles=roles, seconds=sample.seconds, worker_share=0)

    def _template(self, pair: Pair) -> Template:
        recipe, cache = self.recipe, self.pool.backlog_cache(self._key)
        key = pair.build.label, self.load
        if key not in cache.templates:
            cache.templates[key] = Template(pair, recipe, key[1], copy=False)
        return cache.templates[key]

    def _copied(self, arm: Arm, states: States | None) -> Sample:
        self.pool.backlog_cache(self._key)  # another workload's is dropped first
        (pair,) = self.pairs([arm.build])
        (template,) = self.pool.together({pair: partial(self._template, pair)})
        self.pool.say(f"copying {self.name} on {arm.build}")
        with pair.answering():
            return self._copy(template, arm, states)

    def _copy(self, template: Template, arm: Arm, states: States | None) -> Sample:
        pair, patience = template.pair, self.settings.hang_time
        source = pair.publisher.session(template.name)
        with validity.on_users_tables("compared"):
            wanted = template.start.ending(source, template.publications)
        tables = rows.published(source, template.publications)
        if not (count := sum(digest.rows for digest in wanted.digests.values())):
            raise WorkloadError(f"{self.recipe.source('load')}: it has no starting rows to copy")
        size = (
            float(source.value(_BYTES, [*map(list, zip(*(t.key for t in tables), strict=True))]))
            / 2**20
        )
        pair.subscriber.reload_with("max_sync_workers_per_subscription", arm.workers)
        link = Link(pair, "copy", template.name)
        before, position, started = _cpu(link), wal.position(pair.subscriber), time.time()
        pair.relay.begin()
        link.create(template.name, template.publications, options={"copy_data": "true"})
        peak = self._wait(link, states)
        seconds = time.time() - started
        pair.relay.end()
        publisher, subscriber = (
            1000 * (b - a) / size for a, b in zip(before, _cpu(link), strict=True)
        )
        sample = Sample(
            **asdict(self.cell(arm)),
            round=0,
            seconds=seconds,
            transactions=len(tables),
            started=started,
            messages=[message for message in messages.read(pair, 0) if message.is_warning],
            values={
                "copy_rate": size / seconds,
                "copy_rows": count / seconds,
                "copy_time": seconds,
                "apply_cpu": subscriber,
                "decode_cpu": publisher,
                "apply_memory": peak / 2**20,
                "wal_bytes": (wal.position(pair.subscriber) - position) / count,
            },
        )
        pair.relay.add_to(sample)
        link.wait_for_catchup(markers.commit(source), patience)
        validity.validate(link, source, replace(wanted, start=replace(wanted.start, check="")))
        markers.remove(source)
        link.stop(patience)
        link.drop_database()
        return sample

    def _wait(self, link: Link, states: States | None) -> int:
        """Until every table is ready. Returns the most private memory that its workers had."""
        pair, began, peak = link.pair, time.monotonic(), 0
        watchdog, progress, moved = Watchdog(link, math.inf), (0, 0), began
        while left := link.target.value(_WAITING):
            now = time.monotonic()
            watchdog.look(now - began)
            if (reached := (left, wal.position(pair.subscriber) >> 16)) != progress:
                progress, moved = reached, now
            elif now - moved > self.settings.hang_time:
                raise Hang(
                    describe_standstill(link, f"the copy stands still, with {left:,} tables left")
                )
            peak = max(peak, sum(processes.private_bytes(p) or 0 for p in link.workers()))
            if states is not None:
                for role, event in (row for n in pair.nodes for row in n.admin.execute(_STATES)):
                    states[role][event or RUNNING] += 1
            time.sleep(min(0.1, max(0.005, (now - began) / 100)))
        return peak


def _cpu(link: Link) -> list[float]:
    """On each node, of its replication processes and of all that have ended."""
    return [
        processes.reaped_usage(node.pid).cpu
        + sum(usage.cpu for usage in map(processes.usage, pids) if usage)
        for node, pids in ((link.sender, link.walsenders()), (link.receiver, link.workers()))
    ]
