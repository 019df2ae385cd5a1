"""From a gate's rounds to its verdict, and from verdicts to the exit status of a run.

A live run and `pytest-parallel-apply judge` both come through here.
"""

from collections import defaultdict
from statistics import fmean

from msgspec.structs import replace

from .gate import GROSS_FACTOR, GROSS_ROUNDS, Rule, above, below, decide, estimate
from .record import Gate, Method, Record, Round, Sample, Verdict

ENGAGED_SHARE = 0.1  # of the apply CPU time, spent in parallel workers
CONTROL_ROUNDS = 3  # whole drains behind every sliced verdict
MAX_IDLE_SHARE = 0.05
NOT_ENGAGED = "parallel workers did not do the work"


def weigh(gate: Gate, sliced: bool) -> tuple[Verdict | None, Method]:
    """The verdict and the method behind it, or None and the method that needs another round."""
    rule = Rule(gate.fail_budget, gate.max_rounds)
    by_whole = decide(gate.whole, gate.threshold, rule)
    if not sliced or by_whole == "fail" or idles(gate.sliced):
        return by_whole, "whole"
    by_slices = decide(gate.sliced, gate.threshold, rule)
    if by_slices is None:
        return None, "sliced"
    if len(gate.whole) < min(CONTROL_ROUNDS, gate.max_rounds) or _contradicted(gate, by_slices):
        return by_whole, "whole"
    return by_slices, "sliced"


def idles(sliced: list[Round]) -> bool:
    """Whether an arm slept through slices. Its timers then ran during the other arm's turn."""
    return len(sliced) >= GROSS_ROUNDS and fmean(r.idle_share for r in sliced) > MAX_IDLE_SHARE


def _contradicted(gate: Gate, by_slices: Verdict) -> bool:
    if by_slices == "inconclusive":
        return False
    opposes = below if by_slices == "pass" else above
    return sum(opposes(r, gate.threshold) for r in gate.whole) >= 0.8 * len(gate.whole)


def judge(gate: Gate, require_parallel: bool) -> Gate:
    """`gate` with the verdict and the figures that its rounds and its threshold give."""
    if not gate.whole and not gate.sliced:
        gate = replace(gate, whole=[Round(ratio) for ratio in gate.ratios])
    found, method = weigh(gate, sliced=bool(gate.sliced))
    if found is None and gate.sliced and not idles(gate.sliced):
        method = "sliced"
    gate = replace(gate, method=method if gate.whole or not gate.sliced else "sliced")
    if not gate.rounds:
        return gate
    verdict, reason = _explain(gate, found or "inconclusive", require_parallel)
    ratios = [r.ratio for r in gate.rounds]
    ratio, low, high = estimate(ratios, gate.max_rounds)
    figures = {"ratios": ratios, "ratio": ratio, "low": low, "high": high}
    return replace(gate, verdict=verdict, reason=reason, **figures)


def _explain(gate: Gate, verdict: Verdict, require_parallel: bool) -> tuple[Verdict, str]:
    rounds = gate.rounds

    def of_all(count: int) -> str:
        return f"in {count} of {len(rounds)} rounds"

    drain = gate.family == "drain"
    lost = sum(r.standing in ("lost", "void") for r in rounds)
    weak = sum(r.standing != "full" for r in rounds)
    misses = sum(below(r, gate.threshold) for r in rounds)
    cause = f"{NOT_ENGAGED if drain else 'the sync did not finish'} {of_all(weak)}"
    if verdict == "fail" and lost * 2 >= misses and gate.threshold:
        return "fail", f"{cause}, unlike on {gate.against_build}" if drain else cause
    if verdict == "fail" and gate.threshold:
        return "fail", f"below it {of_all(misses)}"
    if not gate.engaged and drain and require_parallel:
        return "fail", cause
    if not gate.threshold:
        return "skipped", "the threshold is turned off"
    if verdict == "pass" and not gate.checked:
        return "inconclusive", "every drain was cut short, so no content was checked"
    if verdict == "pass":
        return "pass", f"above it {of_all(len(rounds) - misses)}"
    return "inconclusive", f"below it {of_all(misses)}" + (f", and {cause}" if weak else "")


def fails(gate: Gate, strict: bool) -> bool:
    return gate.verdict == "fail" or (strict and gate.verdict == "inconclusive")


def exit_status(record: Record) -> int:
    """0: no gate failed. 1: one did, or a test broke. 2: interrupted. 5: nothing was decided."""
    outcomes = {test.outcome for test in record.tests}
    oracles = {run.verdict for run in record.oracles}
    undecided = "not run" in outcomes or "inconclusive" in oracles
    if any(fails(gate, record.strict) for gate in record.gates):
        return 1
    if "error" in outcomes or "fail" in oracles:
        return 1
    if record.state != "finished":
        return 2
    if record.strict and undecided:
        return 1
    return 0 if decided(record) else 5


def suspects(record: Record) -> list[Gate]:
    """Gates that missed their threshold in every round, but had too few rounds to fail."""

    def is_suspect(gate: Gate) -> bool:
        factor = GROSS_FACTOR if len(gate.rounds) < GROSS_ROUNDS else 1  # less would be noise
        return all(below(round_, gate.threshold / factor) for round_ in gate.rounds)

    return [g for g in record.gates if g.verdict == "inconclusive" and g.rounds and is_suspect(g)]


def unengaged(record: Record) -> list[Sample]:
    """A sample of each parallel arm that has no gate, and whose workers never did the work."""
    spoken_for = {(gate.test, gate.title) for gate in record.gates}
    arms: dict[tuple[str, str, str], list[Sample]] = defaultdict(list)
    for s in record.samples:
        if s.family == "drain" and s.workers and (s.test, s.title) not in spoken_for:
            arms[s.test, s.title, s.build].append(s)
    # A sample that was not timed by us, such as a figure from a mail, has no start and no share.
    return [
        samples[0]
        for samples in arms.values()
        if all(s.started and s.worker_share < ENGAGED_SHARE for s in samples)
    ]


def decided(record: Record) -> bool:
    """Whether the run may be green: something passed, and no gate is a suspect.

    Neither the oracle nor a test without a gate makes up for drain gates that all went undecided.
    """
    judged = {gate.test for gate in record.gates} | {run.test for run in record.oracles}
    passes = [gate.verdict == "pass" for gate in record.gates]
    if not any(gate.family == "drain" for gate in record.gates):
        passes += [run.verdict == "pass" for run in record.oracles]
        passes += [test.outcome == "passed" and test.test not in judged for test in record.tests]
    return any(passes) and not suspects(record)
