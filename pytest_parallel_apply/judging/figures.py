"""The figures of a record. Every report takes them from here, so that one thing has one figure.

An arm that is compared with another gets that arm's figure times their ratio. The ratio comes from
rounds in which the two met the same noise, which makes it far surer than either one's own median.
The first release showed each arm's own median, and its records still do.
"""

import re
from collections import defaultdict
from functools import cached_property
from itertools import pairwise
from statistics import median

from ..record import (
    Arm,
    Attribution,
    Finding,
    Gate,
    MeasurementFacts,
    Metric,
    Record,
    Round,
    Sample,
    unique,
)
from ..record.migration import parameters_of
from . import pairing
from .ratios import Ratio, Row
from .signtest import estimate

TAILS = ("lag_p99",)  # a median hides these, so each is a finding of its own
_WORST_FIRST = ("fail", "inconclusive", "pass", "skipped")


def severity(gate: Gate) -> int:
    return _WORST_FIRST.index(gate.verdict)


class Figures:
    def __init__(self, record: Record) -> None:
        self.record = record
        self.labels = record.labels
        self._samples: dict[tuple[Row, Arm], list[Sample]] = defaultdict(list)
        self._workers: dict[Row, set[int]] = defaultdict(set)
        self._gates: dict[tuple[Row, Arm, str], list[Gate]] = defaultdict(list)
        self._attributions: dict[tuple[Row, Arm], Attribution] = {}
        self._defining: dict[tuple[Row, Arm, str], Ratio | None] = {}
        # What the survey measured with a workload alone takes the place of its first pass.
        alone = {(Row.of(s), s.arm, s.instrument) for s in record.samples if not s.unconfirmed}
        for sample in record.samples:
            replaced = (
                sample.unconfirmed and (Row.of(sample), sample.arm, sample.instrument) in alone
            )
            if replaced and sample.instrument:
                continue
            self._workers[Row.of(sample)].add(sample.workers)
            self._samples[Row.of(sample), sample.arm].append(sample)
        for gate in sorted(record.gates, key=lambda g: (g.kind != "regression", severity(g))):
            self._workers[Row.of(gate)].add(gate.workers)
            self._gates[Row.of(gate), gate.arm, gate.metric].append(gate)
        for found in record.attributions:
            self._attributions.setdefault((Row.of(found), found.arm), found)
        self.facts: dict[str, MeasurementFacts] = {
            row.family: record.facts(row.family) for row in self._workers
        }
        self._timed = max(1, sum(bool(g.ratio and not g.agreement) for g in record.gates))
        self._parameters = {
            Row.of(cell): cell.parameters or parameters_of(cell.workload)
            for cell in (*record.gates, *record.samples)
        }
        # Sorted, so that a run under xdist reads like a plain one.
        self._rows = sorted(self._workers, key=self._order)
        self._places = {row: number for number, row in enumerate(self._rows)}

    def _order(self, row: Row) -> tuple[object, ...]:
        stem = re.split(r"\d", row.workload)[0]
        return stem, [*self._parameters[row].values()], _natural_order(row)

    def k(self, row: Row) -> int | None:
        """Its place on the axis of rows per transaction, if it has one."""
        return None if row.variant else self._parameters[row].get("K")

    def place(self, row: Row) -> int:
        return self._places.get(row, len(self._rows))

    @property
    def was_surveyed(self) -> bool:
        return any(facts.screening for facts in self.facts.values())

    @property
    def families(self) -> list[str]:
        shown = (family for family, facts in self.facts.items() if not facts.screening)
        return sorted(shown, key=lambda family: (not self.facts[family].essential, family))

    def rows(self, family: str) -> list[Row]:
        return [row for row in self._rows if row.family == family]

    def workers(self, *rows: Row) -> list[int]:
        return sorted(unique(count for row in rows for count in self._workers[row]))

    def metric(self, row: Row, name: str = "") -> Metric:
        """By default the main one."""
        facts = self.facts[row.family]
        name = name or facts.main or facts.metrics[0].name
        return facts.metric(name) or Metric(name=name, title=name, unit="")

    def samples(self, row: Row, arm: Arm) -> list[Sample]:
        return self._samples.get((row, arm), [])

    def attribution(self, row: Row, arm: Arm) -> Attribution | None:
        return self._attributions.get((row, arm))

    def gates(self, row: Row, arm: Arm, metric: Metric) -> list[Gate]:
        return self._gates.get((row, arm, metric.name), [])

    def was_cut(self, row: Row, arm: Arm) -> bool:
        """Whether its figure comes from runs that were cut short."""
        samples = self._counting(row, arm, self.metric(row))
        return 2 * sum(sample.cut for sample in samples) > len(samples)

    def backlog(self, row: Row) -> int:
        arms = (Arm(build, workers) for build in self.labels for workers in self._workers[row])
        return max(
            (s.backlog or s.transactions for a in arms for s in self.samples(row, a)), default=0
        )

    def comparable(self, row: Row, arm: Arm) -> list[Sample]:
        """Its samples from the rounds that count for a ratio between builds, or else all of them.

        One build's figure is the other's times that ratio, so both must be from such rounds.
        """
        own, reference = self.samples(row, arm), self.record.reference
        builds = (b for b in self.labels if arm.build == reference(b) or b == reference(arm.build))
        others = [s for build in builds for s in self.samples(row, Arm(build, arm.workers))]
        return pairing.in_like_rounds(own, others) or own

    def _counting(self, row: Row, arm: Arm, metric: Metric) -> list[Sample]:
        """Of the first test that ran the arm, so that no later test changes a message's figure."""
        samples = [s for s in self.comparable(row, arm) if s.value(metric.name) is not None]
        samples = [s for s in samples if not s.discounted]
        if arm.workers and self.is_derived(row, arm):
            samples = pairing.of_the_usual_kind(samples)
        whole = [s for s in samples if s.method == "whole"] or samples  # slices bias rates
        return [s for s in whole if s.test == whole[0].test or not s.values]

    def is_derived(self, row: Row, arm: Arm) -> bool:
        return any(sample.values for sample in self.samples(row, arm))

    def value(self, row: Row, arm: Arm, metric: Metric | None = None) -> float | None:
        metric = metric or self.metric(row)
        values = [s.value(metric.name) or 0.0 for s in self._counting(row, arm, metric)]
        own, change = median(values) if values else None, self.change(row, arm, metric)
        if not change or own == 0 or not self.is_derived(row, arm):
            return own
        ours, theirs = (self._counting(row, each, metric) for each in (arm, change.against))
        if ours and theirs and pairing.gave_up_alone(ours[0], theirs[0]):
            return own  # the ratio is of rounds that are not the usual ones of both
        other = self.value(row, change.against, metric)
        return other * change.factor if other else own

    def rows_per_second(self, row: Row, arm: Arm) -> float | None:
        metric, rate = self.metric(row), self.value(row, arm)
        samples = (
            s
            for build in self.labels
            for w in self._workers[row]
            for s in self.samples(row, Arm(build, w))
        )
        each = next((s.rows_per_transaction for s in samples if s.rows_per_transaction), None)
        return rate * each if rate and each and metric.unit == "txn/s" else None

    def of_gate(self, gate: Gate) -> Ratio | None:
        if not gate.ratio or gate.reference == gate.arm:
            return None
        row = Row.of(gate)
        figures = gate.ratio, gate.low, gate.high, tuple(gate.rounds), gate, self._timed
        return Ratio(row, self.metric(row, gate.metric), gate.arm, gate.reference, *figures)

    def change(self, row: Row, arm: Arm, metric: Metric | None = None) -> Ratio | None:
        """The comparison that gives `arm` its figure: a gate's, or else one of shared rounds."""
        metric = metric or self.metric(row)
        key = row, arm, metric.name
        if key not in self._defining:
            gated = filter(None, map(self.of_gate, self.gates(row, arm, metric)))
            self._defining[key] = next(gated, None) or self._ungated(row, arm, metric)
        return self._defining[key]

    def _ungated(self, row: Row, arm: Arm, metric: Metric) -> Ratio | None:
        if not (build := self.record.reference(arm.build)):
            return None
        against = Arm(build, arm.workers)
        every = self.samples(row, arm) + self.samples(row, against)
        both = pairing.together(
            (s for s in every if s.value(metric.name) is not None), arm, against
        )
        paired = (pairing.paired(a, b, metric, False) for a, b in pairing.alike(both))
        rounds = tuple(filter(None, paired))
        if not rounds:
            return None
        ratio, low, high = estimate([r.ratio for r in rounds], 30)
        return Ratio(row, metric, arm, against, ratio, low, high, rounds, among=10 * self._timed)

    def between(self, row: Row, arm: Arm, against: Arm) -> Ratio | None:
        """What the two arms' figures give, for arms that were not compared directly."""
        metric, values = self.metric(row), (self.value(row, arm), self.value(row, against))
        if not values[0] or not values[1]:
            return None
        ratio, spread = metric.ratio(values[0], values[1]), [1.0, 1.0]
        rounds: list[Round] = []
        for each, up in ((arm, True), (against, False)):
            if (found := self.change(row, each)) and found.low and found.high:
                ends = found.low / found.ratio, found.high / found.ratio
                spread[0] *= ends[0] if up else 1 / ends[1]
                spread[1] *= ends[1] if up else 1 / ends[0]
                rounds = min(rounds or list(found.rounds), list(found.rounds), key=len)
        tie = abs(values[0] - values[1]) < metric.noise
        alike = (Round(1, within_noise=tie),) * max(1, len(rounds))
        ends = ratio * spread[0], ratio * spread[1]
        return Ratio(row, metric, arm, against, ratio, *ends, alike, among=2 ** len(alike))

    def speedup(self, row: Row, arm: Arm) -> Ratio | None:
        """A gate's ratio or, where there is none, the ratio of the figures."""
        gates = [g for g in self.gates(row, arm, self.metric(row)) if g.kind == "speedup"]
        if found := next(filter(None, map(self.of_gate, gates)), None):
            return found
        fewest = 0 if self.facts[row.family].parallel_apply else min(self._workers[row])
        found = self.between(row, arm, Arm(arm.build, fewest)) if arm.workers > fewest else None
        return found and Ratio(row, found.metric, arm, found.against, found.ratio)

    def _arms(self) -> list[tuple[Row, Arm]]:
        rows = (row for row in self._rows if not self.facts[row.family].screening)
        return [(r, Arm(b, w)) for r in rows for w in self.workers(r) for b in self.labels]

    @cached_property
    def changes(self) -> list[Ratio]:
        """Of the main metrics, the largest first. Of like gates on a cell, the worst stands."""
        found: list[Ratio] = []
        for row, arm in self._arms():
            if self.facts[row.family].main:
                gated = list(
                    filter(None, map(self.of_gate, self.gates(row, arm, self.metric(row))))
                )
                gated = list({(c.gate and c.gate.kind, c.against): c for c in gated[::-1]}.values())
                found += gated[::-1] or filter(None, [self.change(row, arm)])
        return sorted(
            found, key=lambda c: (not c.is_real, c.is_quiet, 0 if c.is_quiet else -c.size)
        )

    @cached_property
    def costs(self) -> list[Ratio]:
        """Of the other metrics: those that were gated or that differ, the largest first."""
        found = []
        for row, arm in self._arms():
            facts = self.facts[row.family]
            for metric in facts.metrics:
                change = self.change(row, arm, metric) if metric.name != facts.main else None
                is_told = metric.name in TAILS or metric.name not in facts.beside
                unasked = change and is_told and change.is_real
                if change and (change.gate or unasked or metric.agreement):
                    found.append(change)
        return sorted(found, key=lambda change: (not change.is_real, -change.size))

    @cached_property
    def against_previous(self) -> list[Ratio]:
        """With three or more builds, what each has brought, even where it was gated otherwise."""
        earlier = {later: before for before, later in pairwise(self.labels)}
        found = {}
        for change in self.changes:
            before = Arm(earlier.get(change.arm.build, ""), change.arm.workers)
            if change.against.build not in (before.build, change.arm.build) and not change.is_idle:
                found[change.row, change.arm] = self.between(change.row, change.arm, before)
        return list(filter(None, found.values()))

    def of_finding(self, finding: Finding) -> Ratio | None:
        """The ratio that a finding of a timed run rests on."""
        if finding.gate is not None:
            return self.of_gate(self.record.gates[finding.gate])
        row = Row.of(finding)
        ungated = self.change(row, finding.arm, self.metric(row, finding.metric))
        if ungated and ungated.against == finding.reference:
            return ungated
        return self.between(row, finding.arm, finding.reference)

    def functions(self, change: Ratio) -> list[tuple[str, float, float]]:
        """Those whose counts changed most, each with the reference's and the arm's."""
        before, after = (
            next(
                (
                    s.functions
                    for s in self.samples(change.row, arm)
                    if change.metric.name in s.values
                ),
                {},
            )
            for arm in (change.against, change.arm)
        )
        if not before or not after:  # a build without symbols
            return []
        every = [(name, before.get(name, 0), after.get(name, 0)) for name in before | after]
        least = 2e-4 * sum(before.values())
        changed = [item for item in every if abs(item[2] - item[1]) > least]
        return sorted(changed, key=lambda item: -abs(item[2] - item[1]))


def _natural_order(row: Row) -> list[tuple[str, int]]:
    """Numbers sort by their value, and a name before any longer one that it begins."""
    parts = re.findall(r"(\D*)(\d{0,18})", row.title())
    return [(text, int(n or -1)) for text, n in parts if text or n]
