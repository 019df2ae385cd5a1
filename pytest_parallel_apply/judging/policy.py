"""Verdicts for gates and oracle runs, under a policy."""

from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace

from ..record import Gate, Kind, OracleRun, Record, Round, Sample, Standing, Verdict
from ..settings.parsing import Threshold, lookup
from .evidence import disagreement, idles, looks_bad, weigh
from .pairing import ENGAGED_SHARE, NOT_ENGAGED
from .signtest import below, estimate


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

    def unused(self, gates: list[Gate]) -> list[tuple[str, Threshold]]:
        """The thresholds that reach no gate, each with the option that it was given by."""
        live = [gate for gate in gates if gate.rounds or gate.verdict != "skipped" or gate.unable]
        given = {
            "min_speedup": self.floors,
            "tolerance": self.tolerances,
            "min_gain": self.gains,
            "max_cost": self.costs,
        }
        return [
            (option, threshold)
            for option, thresholds in given.items()
            for threshold in thresholds
            if not any(
                threshold.matches(gate.id) and any(t is threshold for t in self.thresholds(gate))
                for gate in live
            )
        ]


def threshold_for(kind: Kind, value: float) -> float:
    """The lowest good ratio, from a tolerance, a largest extra cost, a floor or a gain."""
    return round({"regression": 1 - value, "cost": 1 / (1 + value)}.get(kind, value), 12)


def judge(record: Record, policy: Policy | None = None) -> Record:
    """`record` with the verdicts that its evidence gives. `policy` adds to the record's own."""
    policy = policy or Policy()
    required = record.require_parallel or policy.require_parallel
    gates = []
    for gate in record.gates:
        metric = gate.metric if gate.kind == "cost" else ""
        if (chosen := lookup(policy.thresholds(gate), gate.id, metric)) is not None:
            kind = "speedup" if gate.by_floor else gate.kind
            gate = replace(gate, threshold=threshold_for(kind, chosen))
        judged = judge_gate(gate, required)
        # The first release drew only three whole rounds. Its passes stand unless they look bad.
        old = gate.sliced and gate.sliced[0].value is None
        short = old and chosen is None and gate.verdict == "pass"
        stands = short and judged.verdict == "inconclusive" and not looks_bad(judged)
        gates.append(gate if stands else judged)
    baseline = record.baseline
    return replace(
        record,
        gates=gates,
        oracles=[judge_oracle(run, required and run.build != baseline) for run in record.oracles],
        strict=record.strict or policy.strict,
        require_parallel=required,
    )


def judge_oracle(run: OracleRun, require_parallel: bool) -> OracleRun:
    idle = run.worker_share is not None and run.worker_share < ENGAGED_SHARE
    if run.verdict != "fail" and idle:
        reason = "the rows are right, but no parallel worker took part"
        run = replace(run, verdict="skipped", reason=reason)
    return replace(run, verdict="fail") if require_parallel and run.verdict == "skipped" else run


def judge_alone(gate: Gate, samples: list[Sample]) -> Gate:
    """An arm with nothing to compare it with still fails if it mostly did not finish."""
    short = [sample.shortfall for sample in samples if sample.shortfall]
    if 2 * len(short) <= len(samples):
        return gate
    reason = f"{short[0]} in {len(short)} of {len(samples)} rounds"
    return replace(gate, verdict="fail", reason=reason)


def judge_gate(gate: Gate, require_parallel: bool) -> Gate:
    """`gate` with the verdict and the figures that its rounds and its threshold give."""
    if not gate.whole and not gate.sliced:
        gate = replace(gate, whole=[Round(ratio) for ratio in gate.ratios])
    if not gate.whole and not gate.sliced:
        return replace(gate, verdict="fail") if require_parallel and gate.unable else gate
    found, method = weigh(gate, sliced=bool(gate.sliced))
    if gate.sliced and (not gate.whole or (found is None and not idles(gate.sliced))):
        method = "sliced"
    gate = replace(gate, method=method)
    verdict, reason = _explained(gate, found or "inconclusive", require_parallel)
    ratios = [r.ratio for r in gate.rounds]
    ratio, low, high = estimate(ratios, gate.max_rounds)
    figures = {"ratios": ratios, "ratio": ratio, "low": low, "high": high}
    return replace(gate, verdict=verdict, reason=reason, **figures)


def _explained(gate: Gate, verdict: Verdict, require_parallel: bool) -> tuple[Verdict, str]:
    rounds = gate.rounds

    def of_all(count: int) -> str:
        return f"in {count} of {len(rounds)} rounds"

    shortfall = gate.shortfall or ("the sync did not finish" if gate.family == "tablesync" else "")
    forfeited = sum(r.standing in (Standing.MISS, Standing.GROSS_MISS) for r in rounds)
    flawed = sum(r.standing != Standing.COUNTS for r in rounds)
    misses = sum(below(r, gate.threshold) for r in rounds)
    cause = f"{shortfall or NOT_ENGAGED} {of_all(flawed)}"
    side, good_side = ("over", "within") if gate.kind == "cost" else ("below", "above")
    aside = ""
    if gate.agreement and (spread := disagreement(gate)) > gate.agreement:
        aside = f", and the repeated counts disagree by {spread:.2%}"
    if verdict == "fail" and gate.threshold:
        if forfeited * 2 >= misses:
            return "fail", cause if shortfall else f"{cause}, unlike on {gate.against_build}"
        return "fail", f"{side} it {of_all(misses)}{aside}"
    if require_parallel and (gate.unable or not (gate.engaged or shortfall)):
        return "fail", f"{NOT_ENGAGED} {of_all(flawed or len(rounds))}"
    if not gate.threshold:
        return "skipped", "the threshold is turned off"
    if verdict == "pass" and not gate.checked:
        return "inconclusive", "every drain was cut short, so no content was checked"
    if verdict == "pass":
        return "pass", f"{good_side} it {of_all(len(rounds) - misses)}{aside}"
    if flawed:
        aside = f", and {cause}"
    elif gate.method == "sliced" and gate.whole and 2 * misses <= len(rounds) and looks_bad(gate):
        slow = sum(below(r, gate.threshold) for r in gate.whole)
        aside = f", but in {slow} of {len(gate.whole)} without time slices"
    return "inconclusive", f"{side} it {of_all(misses)}{aside}"
