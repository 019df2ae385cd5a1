"""Causes in words: why a gate or a check stands as it does, and what to try next."""

from msgspec.structs import replace

from ..judging.evidence import disagreement
from ..judging.pairing import ENGAGED_SHARE
from ..judging.question import taken_apart
from ..judging.signtest import below, is_gross
from ..judging.slices import are_contradicted
from ..record import BLOCKING, Cause, Gate, OracleRun, Record, Standing

NOT_ENGAGED = "parallel workers did not do the work"
NO_TIME = "the time budget ran out"
STOPPED = "the run was stopped"
SPARED = {
    Cause.CLEARED: "not timed at length: counts or a short look showed no change",
    Cause.UNTOUCHED: "not timed: none of the changed code runs there",
    Cause.CANNOT_PARALLEL: "not timed: no build starts a worker here, so it is serial apply",
    Cause.FEW_TABLES: "not timed: fewer sync workers already gave each table its own",
}

_FIXED = {
    Cause.NO_SECOND_BUILD: "there is no second build to compare",
    Cause.NO_FEWER_WORKERS: "measured, but not judged: add a second --pa-bin to compare with",
    Cause.NO_FLOOR_SET: (
        "in a comparison, floors apply only to parallel cells that you set one for"
    ),
    Cause.TURNED_OFF: "the threshold is turned off",
    Cause.UNCHECKED: "every drain was cut short, so no content was checked",
    Cause.NO_TIME: NO_TIME,
    Cause.ROUNDS_MISSING: "it has no rounds",
    Cause.SUSPECT_LEFT_OUT: f"{NO_TIME}, though the survey points at it",
    Cause.WRONG_REFERENCE: (
        "the speedup is above what the workers and the walsender allow, so serial apply is too slow"
    ),
}
_STANDING = {
    Cause.LEANS_BADLY: "leaning to the wrong side",
    Cause.NOISY: "mostly on the wrong side, but within this machine's noise",
    Cause.UNCLEAR: "not clear yet",
    Cause.JUDGED_AGAIN: "not clear from the saved rounds",
    Cause.ROUNDS_MISSING: "some of its rounds are missing",
    Cause.IDLE_WORKERS: NOT_ENGAGED,
}
_NEXT = {
    Cause.NO_TIME: "give it more time with --pa-time-budget, or run it alone with -k",
    Cause.SUSPECT_LEFT_OUT: "give it more time with --pa-time-budget, or run it alone with -k",
    Cause.BOTH_BROKE: "compare builds that can run this cell",
    Cause.UNLIKE_ROUNDS: "see the log for why a build gives up",
    Cause.WRONG_REFERENCE: "see where serial apply spends its time, with --pa-explain",
    Cause.BUILD_BROKE: "see the test's error",
    Cause.WORKLOAD_BROKE: "see the test's error",
    Cause.BASELINE_BROKE: "compare with a build that can run this cell",
    Cause.UNMEASURABLE: "mend that, or leave the gate out",
    Cause.UNSUPPORTED: "leave the cell out, or narrow the threshold to other cells",
    Cause.IDLE_WORKERS: "see why with --pa-explain; --pa-require-parallel would fail it",
    Cause.UNCHECKED: "run it with --pa-cut=0",
    Cause.JUDGED_AGAIN: "run it again with that threshold",
    Cause.ROUNDS_MISSING: "run it again",
}


def worded(record: Record) -> Record:
    """`record` with the key `reason` filled in, for those who read the file."""
    return replace(
        record,
        gates=[replace(gate, reason=of_gate(gate)) for gate in record.gates],
        oracles=[replace(run, reason=of_oracle(run)) for run in record.oracles],
    )


def of_oracle(run: OracleRun) -> str:
    idle = run.worker_share is not None and run.worker_share < ENGAGED_SHARE
    return run.reason or ("the rows are right, but no parallel worker took part" if idle else "")


def of_gate(gate: Gate) -> str:
    cause, measured = gate.cause, bool(gate.rounds) and gate.cause not in BLOCKING
    if cause is None or (gate.reason and not measured and not gate.detail):
        return gate.reason  # as it was saved
    if cause in (Cause.TURNED_OFF, Cause.UNCHECKED, Cause.WRONG_REFERENCE):
        return _FIXED[cause]
    if gate.gave_up + gate.reference_gave_up > len(gate.whole + gate.sliced):
        return unlike(gate)
    if measured:
        return (f"{NO_TIME}; " if gate.obstacle == Cause.NO_TIME else "") + _of_rounds(gate)
    if cause == Cause.BASELINE_BROKE:
        return f"the baseline {gate.against_build} is at fault: {gate.detail}"
    if cause == Cause.BUILD_BROKE:
        return f"{gate.detail} broke"
    if cause == Cause.WORKLOAD_BROKE:
        return f"the workload {gate.workload} broke"
    if cause == Cause.BOTH_BROKE:
        return f"both builds fail in it: {gate.detail}"
    if cause == Cause.UNMEASURABLE:
        return gate.detail or f"{gate.metric} cannot be measured on this system"
    return gate.detail or _FIXED.get(cause, cause.replace("_", " "))


def unlike(gate: Gate) -> str:
    """For a gate in most of whose rounds only one build gave up on parallel apply."""
    every = gate.gave_up + gate.reference_gave_up + len(gate.whole + gate.sliced)
    (most, first), (fewer, second) = sorted(
        [(gate.gave_up, gate.build), (gate.reference_gave_up, gate.against_build)], reverse=True
    )
    text = f"{first} suspended parallel apply in {most} of {every} rounds and {second} did not"
    return f"{text}; in {fewer} it was the reverse" if fewer else text


def _of_rounds(gate: Gate) -> str:
    rounds = gate.rounds

    def of_all(count: int) -> str:
        return f"in {count} of {len(rounds)} rounds"

    flawed = sum(r.standing != Standing.COUNTS for r in rounds)
    misses = sum(below(r, gate.threshold) for r in rounds)
    flaw = f"{gate.shortfall or NOT_ENGAGED} {of_all(flawed or len(rounds))}"
    is_a_limit = gate.kind == "cost" or (gate.kind == "regression" and gate.agreement)
    side, good_side = ("over", "within") if is_a_limit else ("below", "above")
    if gate.cause == Cause.FELL_SHORT:
        return flaw
    if gate.cause == Cause.NOT_ENGAGED:
        forfeited = any(r.standing in (Standing.MISS, Standing.GROSS_MISS) for r in rounds)
        return f"{flaw}, unlike on {gate.against_build}" if forfeited else flaw
    if gate.cause == Cause.TOO_SMALL:
        return "beyond the limit, but the difference is too small to count"
    every = gate.whole + gate.sliced
    gross = sum(is_gross(r, gate.threshold) for r in every)
    if gate.cause == Cause.ERRATIC:
        return f"more than 3 times {side} it in {gross} of {len(every)} rounds, though not in most"
    if gate.verdict == "pass":
        return f"{good_side} it {of_all(len(rounds) - misses)}{_aside(gate)}"
    aside = f", and {flaw}" if flawed else _aside(gate)
    sliced = gate.method == "sliced" and gate.feels_waiting and gate.verdict == "inconclusive"
    if not aside and sliced and are_contradicted(*taken_apart(gate)):
        slow = sum(below(r, gate.threshold) for r in gate.whole)
        aside = f", but in {slow} of {len(gate.whole)} without time slices"
    return f"{side} it {of_all(misses)}{aside}"


def _aside(gate: Gate) -> str:
    spread = disagreement(gate.whole) if gate.agreement else 0
    return (
        f", and the repeated counts disagree by {spread:.2%}"
        if spread > (gate.agreement or 0)
        else ""
    )


def in_brief(gate: Gate) -> str:
    """Without its figures, so that like gates can be told together."""
    if gate.agreement and len(gate.rounds) == gate.least_rounds == 1:
        return "beyond its limit in the survey's first pass, and not counted again on its own"
    if not gate.rounds or gate.cause not in _STANDING:
        return of_gate(gate).partition("\n")[0] or "no reason recorded"
    idle = not gate.shortfall and any(r.standing == Standing.NO_PASS for r in gate.rounds)
    second = (
        f", and in some rounds {NOT_ENGAGED}" if idle and gate.cause != Cause.IDLE_WORKERS else ""
    )
    return _STANDING[gate.cause] + second + _aside(gate)


def next_step(gate: Gate) -> str:
    """For a gate that is undecided."""
    if gate.obstacle == Cause.NO_TIME:
        return _NEXT[Cause.NO_TIME]
    if gate.cause in _NEXT:
        return _NEXT[gate.cause]
    if gate.agreement:
        return "allow more, or use a workload that does the same work each time"
    if gate.max_rounds < 30:
        return "allow 30 rounds or more, with --pa-max-rounds"
    return "it is close or noisy, so try --pa-max-rounds=100, longer runs or a quieter machine"
