"""From a judged record to the exit status of its run."""

from collections import defaultdict

from ..record import Gate, OracleRun, Record, Sample
from .evidence import looks_bad
from .pairing import engaged

PASSED, FAILED, INTERRUPTED, UNDECIDED = 0, 1, 2, 5
CANNOT_TELL = 125  # to git bisect


def fails(gate: Gate, strict: bool) -> bool:
    return gate.verdict == "fail" or (strict and gate.verdict == "inconclusive")


def failed_oracles(record: Record) -> list[OracleRun]:
    """Those that fail the run. A baseline that diverges leaves it undecided."""
    baseline = record.baseline
    return [
        run
        for run in record.oracles
        if (run.verdict == "fail" and run.build != baseline)
        or (record.strict and run.verdict in ("fail", "inconclusive"))
    ]


def unengaged(record: Record) -> list[Sample]:
    """A sample of each parallel arm that has no gate, and whose workers never did the work."""
    spoken_for = {(gate.test, gate.title) for gate in record.gates}
    parallel = {f for f in {s.family for s in record.samples} if record.facts(f).parallel_apply}
    arms: dict[tuple[str, str, str], list[Sample]] = defaultdict(list)
    for s in record.samples:
        if s.family in parallel and s.workers and (s.test, s.title) not in spoken_for:
            arms[s.test, s.title, s.build].append(s)
    # A sample that was not timed by us, such as a figure from a mail, has no start and no share.
    return [each[0] for each in arms.values() if all(s.started and not engaged(s) for s in each)]


def failed_arms(record: Record) -> list[Sample]:
    """The ungated arms that `require_parallel` fails. As in gates, a baseline is exempt."""
    baseline = record.baseline
    return [s for s in unengaged(record) if s.build != baseline] if record.require_parallel else []


def doubtful(record: Record) -> list[Gate]:
    """The inconclusive gates that keep a run from being green."""
    return [
        gate
        for gate in record.gates
        if gate.verdict == "inconclusive"
        and not gate.expected
        and (gate.blocked or gate.kind in ("gain", "cost") or _leans_badly(gate))
    ]


def _leans_badly(gate: Gate) -> bool:
    """Falling short is no better because the reference does too."""
    return bool(gate.rounds) and (looks_bad(gate) or bool(gate.shortfall and not gate.engaged))


def _something_passed(record: Record) -> bool:
    """Nothing makes up for essential gates that were all skipped, undecided or out of time."""
    main = [
        gate for gate in record.gates if record.facts(gate.family).essential and gate.kind != "cost"
    ]
    missed = any(
        test.outcome == "not run" and (test.essential or test.test.startswith("pa/test_drain.py"))
        for test in record.tests
    )
    if main or missed:
        return any(gate.verdict == "pass" for gate in main)
    if any(gate.kind == "cost" for gate in record.gates):
        return any(gate.verdict == "pass" for gate in record.gates)
    judged = {gate.test for gate in record.gates} | {run.test for run in record.oracles}
    verdicts = [gate.verdict for gate in record.gates] + [run.verdict for run in record.oracles]
    plain = any(test.outcome == "passed" and test.test not in judged for test in record.tests)
    return plain or "pass" in verdicts


def exit_status(record: Record) -> int:
    outcomes = {test.outcome for test in record.tests}
    if (
        any(fails(gate, record.strict) and not gate.expected for gate in record.gates)
        or any(not run.expected for run in failed_oracles(record))
        or failed_arms(record)
        or "error" in outcomes
    ):
        return FAILED
    if record.state != "finished":
        return INTERRUPTED
    if record.strict and "not run" in outcomes:
        return FAILED
    diverged = any(run.verdict == "fail" and not run.expected for run in record.oracles)
    unproven = any(
        t.startswith(("--pa-min-gain", "--pa-max-cost")) for t in record.unused_thresholds
    )
    green = _something_passed(record) and not (doubtful(record) or diverged or unproven)
    return PASSED if green else UNDECIDED


def bisect_status(record: Record) -> int:
    """As `git bisect run` wants it. Only evidence against the candidate makes a commit bad."""
    faults = {test.fault for test in record.tests if test.outcome == "error"}
    if "machine" in faults:
        return CANNOT_TELL
    diverged: dict[bool, set[str]] = defaultdict(set)
    baseline = record.baseline
    for run in record.oracles:
        if run.verdict == "fail" and not run.expected:
            diverged[run.build == baseline].add(run.scenario)
    if (
        any(gate.verdict == "fail" and not gate.expected for gate in record.gates)
        or diverged[False] - diverged[True]
        or failed_arms(record)
        or "candidate" in faults
    ):
        return FAILED
    return PASSED if exit_status(record) == PASSED else CANNOT_TELL
