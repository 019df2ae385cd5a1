"""Verdicts for gates and oracle runs, under a policy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace

from ..record import Cause, Gate, Kind, Known, Metric, OracleRun, Record, Round, Sample, Standing
from ..settings.parsing import THRESHOLDS, Threshold, lookup
from . import known
from .pairing import ENGAGED_SHARE
from .question import Ruling, taken_apart
from .ruling import rule_on
from .signtest import estimate

Given = tuple[str, Threshold]  # with the option that it was given by


@dataclass(frozen=True)
class Policy:
    floors: tuple[Threshold, ...] = ()
    tolerances: tuple[Threshold, ...] = ()
    gains: tuple[Threshold, ...] = ()
    costs: tuple[Threshold, ...] = ()
    against: Literal["first", "previous"] = "first"
    strict: bool = False
    require_parallel: bool = False

    def thresholds(self, gate: Gate) -> tuple[Threshold, ...]:
        """Those of the kind that `gate` takes."""
        if gate.by_floor:
            return self.floors
        if gate.kind == "cost":
            return tuple(cost for cost in self.costs if cost.metric == gate.metric)
        return self.gains if gate.kind == "gain" else self.tolerances

    def unused(self, gates: list[Gate]) -> list[Given]:
        """The thresholds that reach no gate. A gain of 0 asks for none."""
        live = [gate for gate in gates if gate.rounds or gate.verdict != "skipped" or gate.unable]
        reached = self._reaching([gate for gate in live if not gate.own_threshold])
        return [
            (option, threshold)
            for option, threshold in self._given()
            if (option, threshold) not in reached and (threshold.value or option != "min_gain")
        ]

    def lost(self, gates: list[Gate]) -> list[Given]:
        """The thresholds in whose place some test gave its own number."""
        return self._reaching([gate for gate in gates if gate.own_threshold and gate.rounds])

    def _given(self) -> list[Given]:
        kinds = (self.floors, self.tolerances, self.gains, self.costs)
        return [(name, t) for name, given in zip(THRESHOLDS, kinds, strict=True) for t in given]

    def _reaching(self, gates: list[Gate]) -> list[Given]:
        return [
            (option, threshold)
            for option, threshold in self._given()
            if any(
                threshold.matches(gate.id) and any(t is threshold for t in self.thresholds(gate))
                for gate in gates
            )
        ]


def threshold_for(kind: Kind, value: float) -> float:
    """The lowest good ratio, from a tolerance, a largest extra cost, a floor or a gain."""
    return round({"regression": 1 - value, "cost": 1 / (1 + value)}.get(kind, value), 12)


def with_verdicts(record: Record, policy: Policy) -> Record:
    """`record` with the verdicts that its evidence gives. `policy` adds to the record's own."""
    required = record.require_parallel or policy.require_parallel
    gates = [
        judge_gate(
            _held_to(
                policy, record.known, _as_read(gate, record.facts(gate.family).metric(gate.metric))
            ),
            required,
        )
        for gate in record.gates
    ]
    baseline = record.baseline
    return replace(
        record,
        gates=gates,
        oracles=[judge_oracle(run, required and run.build != baseline) for run in record.oracles],
        strict=record.strict or policy.strict,
        require_parallel=required,
    )


def _as_read(gate: Gate, metric: Metric | None) -> Gate:
    """With all the rounds that its file has, and none in which a meter failed."""
    if not gate.whole and not gate.sliced:
        return replace(
            gate, whole=[Round(ratio) for ratio in gate.ratios] if not gate.cause else []
        )

    def sound(rounds: list[Round]) -> list[Round]:
        return [
            r for r in rounds if 0 not in (r.value, r.reference) or r.standing != Standing.COUNTS
        ]

    if metric is None or metric.may_be_zero:
        return gate
    return replace(gate, whole=sound(gate.whole), sliced=sound(gate.sliced))


def _held_to(policy: Policy, accepted: Sequence[Known], gate: Gate) -> Gate:
    chosen = lookup(policy.thresholds(gate), gate.id, gate.metric if gate.kind == "cost" else "")
    asked = gate
    if gate.accepted:  # the entries may be others by now
        usual = gate.usual_threshold or gate.threshold
        asked = replace(gate, threshold=usual, usual_threshold=None, accepted="", any_verdict=False)
    if chosen is not None and not gate.own_threshold:
        threshold = threshold_for("speedup" if gate.by_floor else gate.kind, chosen)
        asked = replace(asked, threshold=threshold)
    asked = known.held_to(accepted, asked)
    if asked.threshold == gate.threshold:
        return asked
    obstacle = gate.obstacle or Cause.JUDGED_AGAIN  # a saved run cannot draw more rounds
    least = min(1, gate.least_rounds)
    return replace(asked, obstacle=obstacle, verdict="inconclusive", least_rounds=least)


def judge_oracle(run: OracleRun, require_parallel: bool) -> OracleRun:
    if run.verdict != "fail" and run.worker_share is not None and run.worker_share < ENGAGED_SHARE:
        run = replace(run, verdict="skipped")
    return replace(run, verdict="fail") if require_parallel and run.verdict == "skipped" else run


def mostly_fell_short(samples: list[Sample]) -> bool:
    """An arm with nothing to compare it with still fails if it mostly did not finish."""
    return 2 * sum(bool(sample.shortfall) for sample in samples) > len(samples)


def judge_gate(gate: Gate, require_parallel: bool) -> Gate:
    """`gate` with the verdict and the figures that its rounds and its threshold give."""
    ruling = rule_on(*taken_apart(gate), require_parallel)
    if gate.obstacle == Cause.JUDGED_AGAIN:
        ruling = _with_earlier_verdict(gate, ruling)
    gate = replace(gate, verdict=ruling.verdict, cause=ruling.cause, method=ruling.method)
    ratios = [r.ratio for r in gate.rounds]
    ratio, low, high = estimate(ratios, gate.max_rounds) if ratios else (None, None, None)
    return replace(gate, ratios=ratios, ratio=ratio, low=low, high=high)


def _with_earlier_verdict(gate: Gate, ruling: Ruling) -> Ruling:
    """An earlier release drew fewer rounds than we would. Its verdict stands if they lean to it."""
    earlier = {
        ("pass", Cause.JUDGED_AGAIN): Ruling("pass", Cause.MET, ruling.method),
        ("fail", Cause.LEANS_BADLY): Ruling("fail", Cause.MISSED, ruling.method),
    }
    return earlier.get((gate.verdict, ruling.cause), ruling)
