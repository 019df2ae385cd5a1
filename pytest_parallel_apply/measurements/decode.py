"""The rate of decoding alone, with no subscriber."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from ..errors import WrongRows
from ..postgres import processes
from ..postgres.processes import WALSENDER
from ..record import RUNNING, Arm, Attribution, MeasurementFacts, Method, Metric, Role, Sample
from ..replication import costs, messages
from ..replication.backlog import Backlog
from ..replication.readers import Output, Readers
from ..settings.model import MAX_READERS, Settings
from ..settings.parsing import Plugin, bounded
from ..workloads.base import Workload
from ..workloads.script_modes import Mode, decoding
from .base import GridCell, Setup
from .workload_trial import WorkloadTrial

_LONGER = 6  # times a drain's backlog, since decoding is far quicker than apply
_COSTS = ("decode_cpu", "decode_memory", "spill_bytes", "log_messages")
_ALLOWED_PLUGINS = "output_plugin_libraries"


class DecodeTrial(WorkloadTrial):
    module, position, by_default = "decode", 2, False
    facts = MeasurementFacts(
        family="decode",
        title="decoding",
        metrics=(
            Metric(name="decode_rate", title="rate", unit="txn/s", better="higher"),
            *(metric for metric in costs.METRICS if metric.name in _COSTS),
            *costs.OF_THE_PUBLISHER,
            costs.REPLAY_RATE,
        ),
        main="decode_rate",
        beside=("decode_cpu", "sent_bytes", "replay_rate"),
        method=(
            "For decoding, each reader has its own copy of one slot, and reads the whole backlog: "
            "with pg_recvlogical into /dev/null, or by SQL. The rate is the backlog over the time "
            "from the first reader's start to the last one's end."
        ),
        essential=True,
    )

    def __init__(
        self, setup: Setup, workload: Workload, readers: int, by_sql: bool, plugin: Plugin
    ) -> None:
        self._readers = bounded(readers, 1, MAX_READERS, "readers")
        self._by_sql, self._plugin = by_sql, plugin
        how = [
            plugin.name,
            *map("=".join, plugin.options),
            f"r{readers}",
            "by SQL" if by_sql else "",
        ]
        super().__init__(
            replace(setup, variant=" ".join(filter(None, [*how, setup.variant]))), workload, 0
        )
        for label, build in self.builds.items():
            build.publisher.require_plugin(plugin.name, label)
            if _ALLOWED_PLUGINS in build.publisher.settings:
                allowed = {_ALLOWED_PLUGINS: f"pgoutput, {plugin.name}"}
                self.builds[label] = replace(
                    build, publisher_settings=allowed | {**build.publisher_settings}
                )
        most = max(readers, *self.settings.readers, 1)
        self.demands = replace(
            self.demands, workers=most, settings={"max_connections": "150", **self.demands.settings}
        )
        self.backlogs.lengthen(1 if self.settings.drain_time else _LONGER, setup.variant)
        self._outputs: dict[Backlog, Output] = {}

    @classmethod
    def is_named(cls, settings: Settings) -> bool:
        return settings.decode is not None

    @classmethod
    def grid(
        cls, settings: Settings, workloads: Mapping[Workload, Sequence[int]]
    ) -> list[GridCell]:
        plugin = settings.decode or Plugin("pgoutput")
        return [
            GridCell(
                f"{cell.id.removesuffix('-w0')}-r{readers}{'-sql' if by_sql else ''}",
                {
                    "workload": cell.arguments["workload"],
                    "readers": readers,
                    "by_sql": by_sql,
                    "plugin": plugin,
                },
                _LONGER * cell.file_bytes,
                cell.large_buffers,
            )
            for cell in super().grid(settings, dict.fromkeys(workloads, (0,)))
            for readers in settings.readers or (1,)
            for by_sql in (False, True)
        ]

    def script_mode(self) -> Mode:
        options = self._plugin.options_for(["repro", *self.recipe.publications])
        return decoding(self._plugin.name, options, self._readers, self._by_sql)

    def run_round(self, arms: Sequence[Arm], method: Method, number: int) -> list[Sample]:
        self.backlogs.renew(number)
        self.restart_if_due(arms, number)
        return super().run_round(arms, method, number)

    def _checked(self, label: str) -> Backlog:
        """A drain checks the rows that pgoutput sends, and counts the transactions with any."""
        (backlog,) = self.backlogs.of([label])
        if not backlog.transactions:
            self.backlogs.drainer.cut = 0
            self.backlogs.drainer.drain([backlog], [Arm(label, 0)], "whole", {})
        if backlog not in self._outputs:
            self._outputs[backlog] = self.pool.together(
                {backlog.pair: partial(self._output, backlog)}
            )[0]
        return backlog

    def _output(self, backlog: Backlog) -> Output:
        found = Readers(backlog, self._plugin, 1, by_sql=True).output()
        if not self._plugin.options and found.messages < backlog.transactions:  # options may filter
            raise WrongRows(
                f"{self._plugin.name} gave {found.messages:,} messages for "
                f"{backlog.transactions:,} transactions"
            )
        return found

    def _read(self, arm: Arm, sample_waits: bool = False) -> tuple[Sample, Readers]:
        backlog, patience = self._checked(arm.build), self.settings.hang_time
        pair, output = backlog.pair, self._outputs[backlog]
        with pair.answering():
            readers = Readers(backlog, self._plugin, self._readers, self._by_sql)
            pair.mark_logs()
            started, before = time.time(), processes.server_cpu(pair.sender.pid)
            seconds = readers.run(patience, sample_waits)
            spilled = readers.finish(output, patience)
            cpu = processes.server_cpu(pair.sender.pid) - before
        count = backlog.warm_up + backlog.size
        logged = messages.read(pair, count, clients=True)
        values = {
            "decode_rate": count / seconds,
            "decode_cpu": 1e6 * cpu / count / self._readers,
            "spill_bytes": spilled / count,
            "sent_bytes": output.bytes / count,
            "publisher_wal_bytes": (backlog.end - backlog.start) / backlog.size,
            "log_messages": messages.rate(logged, count),
        }
        if readers.peak_bytes:
            values["decode_memory"] = readers.peak_bytes / 2**20
        if backlog.replay_seconds:
            values["replay_rate"] = backlog.size / backlog.replay_seconds
        sample = Sample(
            **self.cell(arm).where,
            round=0,
            seconds=seconds,
            transactions=count,
            started=started,
            values=values,
            messages=[each for each in logged if each.is_warning or each.count > 2 * self._readers],
        )
        return sample, readers

    def run(self, arm: Arm) -> Sample:
        return self._read(arm)[0]

    def explain(self, arm: Arm) -> Attribution:
        sample, readers = self._read(arm, sample_waits=True)
        total = readers.waits.total()
        states = {wait or RUNNING: count / total for wait, count in readers.waits.most_common()}
        cpu = sample.values["decode_cpu"] * sample.transactions * self._readers / 1e6
        role = Role("session" if self._by_sql else WALSENDER, states, cpu, readers.peak_bytes)
        return Attribution(
            **self.cell(arm).where,
            roles=[role],
            seconds=sample.seconds,
            worker_share=0,
            transactions=sample.transactions,
        )
