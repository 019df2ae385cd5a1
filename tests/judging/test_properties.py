"""What must hold of any record, tried on seeded ones that lie around each edge of the policy."""

import random

from msgspec.structs import replace

from pytest_parallel_apply.judging import status
from pytest_parallel_apply.judging.evidence import weigh
from pytest_parallel_apply.judging.judge import judge
from pytest_parallel_apply.judging.policy import Policy
from pytest_parallel_apply.judging.question import taken_apart
from pytest_parallel_apply.record import (
    BLOCKING,
    INAPPLICABLE,
    Break,
    BuildFacts,
    Cause,
    Gate,
    MeasurementFacts,
    Metric,
    OracleRun,
    Outcome,
    Record,
    Round,
    Sample,
    Standing,
)
from pytest_parallel_apply.settings.parsing import Threshold

OBSTACLES = [
    *sorted(INAPPLICABLE | BLOCKING),
    Cause.NO_TIME,
    Cause.FELL_SHORT,
    *[Cause.JUDGED_AGAIN] * 8,
]
RATE = Metric(name="rate", title="", unit="", better="higher")
CPU = Metric(name="cpu", title="", unit="", noise=1)
BYTES = Metric(name="bytes", title="", unit="", may_be_zero=True)
FACTS = {
    "drain": MeasurementFacts(
        family="drain", title="", metrics=(RATE, CPU, BYTES), parallel_apply=True, essential=True
    ),
    "other": MeasurementFacts(family="other", title="", metrics=(RATE, CPU)),
}


def seldom(rng, rare, usual=None, chance=0.15):
    return rng.choice(rare) if rng.random() < chance else usual


def source_of_rounds(rng, threshold):
    """Ratios come from a few values, so that rounds tie with each other and with the edges."""
    bar = threshold or 1
    levels = [bar / 3.1, bar / 3, bar / 2, 0.8 * bar, 0.95 * bar, bar, 1.0, 1.2, 3 * bar, 4.0]
    usual = [*rng.choices(levels[2:8], k=rng.randint(1, 3)), *[1.0] * rng.choice([0, 0, 2])]
    odd, flawed, tied = (rng.choice([0, 0, 0, 0.05, 0.2, 0.6, 1]) for _ in range(3))
    flaws = rng.sample(list(Standing)[1:], rng.randint(1, 2))
    idle, spread = seldom(rng, [0.05, 0.06, 0.3], 0.0), rng.choice([0, 0, 0.05, 0.3])
    busy = rng.choice([[None], [1.0], [0.8, 0.9], [1.05], [1.2, None], [0.9]])

    def draw():
        ratio = seldom(rng, levels, rng.choice(usual), odd) * rng.lognormvariate(0, spread)
        standing = seldom(rng, flaws, Standing.COUNTS, flawed)
        other = rng.choice([1000, 1000, 1001, 1002, 1100])
        tie = rng.random() < tied / 2
        return Round(ratio, standing, idle, rng.choice(busy), tie, other / ratio, other)

    return draw


def some_gate(rng, live):
    kind = rng.choice(["regression"] * 5 + ["speedup", "gain", "cost", "cost"])
    threshold = seldom(rng, [0, 1.0], {"gain": 1.5, "speedup": 0.6}.get(kind, 0.9), 0.08)
    gate = Gate(
        build="b",
        against_build="a",
        workload=rng.choice(["x", "y,z"]),
        workers=rng.choice([0, 4]),
        test=rng.choice("tu"),
        family=seldom(rng, ["other"], "drain"),
        kind=kind,
        metric=rng.choice(["rate", "cpu", "bytes"]) if kind == "cost" else "rate",
        bar=seldom(rng, ["floor"]),
        threshold=threshold,
        fail_budget=rng.choice([0.05, 0.001]),
        max_rounds=rng.choice([1, 2, 3, 5, 12, 29, 30, 30, 30, 30, 31]),
        least_rounds=rng.choice([0, 0, 1, 10, 20]),
        spare_rounds=rng.choice([0, 6]),
        agreement=seldom(rng, [0.001, 0.002, 0.1], chance=0.1),
        checked=rng.random() > 0.1,
        unable=rng.random() < 0.1,
        shortfall=seldom(rng, ["short"], ""),
        obstacle=seldom(rng, OBSTACLES),
        own_threshold=rng.random() < 0.2,
        expected=rng.random() < 0.1,
        verdict=rng.choice(["pass", "fail", "inconclusive", "skipped"]),
        cause=seldom(rng, [Cause.MET]),
        ratios=[1.0] * rng.choice([0, 6]),
        ratio=None,
        low=None,
        high=None,
    )
    draws = {method: source_of_rounds(rng, threshold) for method in ("whole", "sliced")}
    sliced, steps = rng.random() < 0.6, []
    if live and threshold:
        question, evidence = taken_apart(gate)
        while not (step := weigh(question, evidence, sliced))[0] and len(steps) < 99:
            steps.append(step[1][0])
            evidence.of(step[1]).append(draws[step[1]]())
    else:
        counts = [0, 1, 2, 3, 4, 5, 6, 10, 12, 30]
        gate.whole += [draws["whole"]() for _ in range(rng.choice(counts))]
        gate.sliced += [draws["sliced"]() for _ in range(rng.choice(counts) * sliced)]
    return gate, "".join(steps)


def some_sample(rng, **keys):
    usual = {
        "build": rng.choice("ab"),
        "workers": rng.choice([0, 4, 4]),
        "test": rng.choice("tuv"),
        "family": seldom(rng, ["other"], "drain"),
        "round": rng.choice([1, 2]),
        "started": seldom(rng, [0], 1),
        "values": seldom(rng, [{}, {"cpu": 0}], {"cpu": rng.choice([5, 5.5, 6, 20])}),
        "worker_share": rng.choice([0, 0.05, 0.09, 0.1, 0.15, 0.5]),
        "workers_started": rng.choice([0, 4]),
        "busy_share": rng.choice([0, 0.5, 0.8]),
        "idle_share": rng.choice([0, 0.5]),
        **{flag: seldom(rng, ["yes"], "") for flag in ("remark", "shortfall", "discounted")},
    }
    return Sample(workload="x", seconds=rng.choice([1, 2]), transactions=9, **usual | keys)


def some_policy(rng):
    def given(values, metric=""):
        each = (Threshold(rng.choice(["*", "x", "q"]), v, metric) for v in values)
        return tuple(threshold for threshold in each if rng.random() < 0.25)

    costs = given([0, 0.25], "cpu") + given([0.1], "rate")
    flags = rng.choice(["first", "previous"]), rng.random() < 0.1, rng.random() < 0.15
    return Policy(given([0, 0.6, 1.1]), given([0.1, 0.5]), given([0, 2]), costs, *flags)


def some_record(rng):
    def some(make, most=2):
        return [make() for _ in range(seldom(rng, range(1, most + 1), 0, 0.35))]

    def oracle():
        verdict = rng.choice(["pass", "pass", "fail", "inconclusive", "skipped"])
        cell = {"test": rng.choice("ow"), "build": rng.choice("ab"), "scenario": rng.choice("fg")}
        more = {"worker_share": rng.choice([None, 0.05, 0.1]), "expected": rng.random() < 0.2}
        return OracleRun(**cell, workers=4, verdict=verdict, **more)

    def outcome():
        kind = rng.choice(["passed", "passed", "skipped", "not run", "not run", "error", "failed"])
        fault = rng.choice(["candidate", "machine", "workload"]) if kind == "error" else None
        brought = seldom(rng, [{"gates": 1}, {"samples": 2}, {"oracles": 1}], {}, 0.4)
        cause = rng.choice([None, Cause.NO_TIME, Cause.NO_TIME])
        return Outcome(rng.choice("tuvo"), kind, "", fault, rng.random() < 0.4, cause, brought)

    def plain():
        gate = some_gate(rng, live=False)[0]
        gate.whole = [Round(1.0, value=seldom(rng, [0], 1), reference=seldom(rng, [0], 1))] * 6
        gate.sliced, gate.max_rounds, gate.least_rounds = [], 30, rng.choice([0, 0, 20])
        return rng.choice([gate, gate, some_gate(rng, live=rng.random() < 0.5)[0]])

    options = ["--pa-min-gain=2", "--pa-max-cost=cpu=1%", "--pa-tolerance=1%"]
    return Record(
        builds=[BuildFacts(label=label, version="18") for label in "ab"],
        measurements=FACTS,
        gates=[plain() for _ in range(rng.choice([0, 0, 1, 1, 2, 3]))],
        samples=some(lambda: some_sample(rng), 5),
        oracles=some(oracle, 4),
        tests=some(outcome) + some(outcome),
        breaks=seldom(rng, [[Break(build="a", workload="x", workers=0, message="")]], [], 0.05),
        planned=seldom(rng, [["t"]], []),
        unused_thresholds=seldom(rng, [[option] for option in options], []),
        state=seldom(rng, ["running"], "finished", 0.1),
        strict=rng.random() < 0.15,
        require_parallel=rng.random() < 0.2,
    )


def judged(count=600):
    for seed in range(count):
        rng = random.Random(seed)
        record, policy = some_record(rng), rng.choice([None, some_policy(rng)])
        yield record, policy, judge(record, policy)


def test_judging_again_changes_no_verdict():
    for _, policy, once in judged():
        twice = judge(once, policy)
        assert [gate.verdict for gate in twice.gates] == [gate.verdict for gate in once.gates]
        assert status.exit_status(twice) == status.exit_status(once)


def test_a_green_run_has_finished_and_has_no_error_and_no_unexpected_failure():
    green = [record for _, _, record in judged() if status.exit_status(record) == 0]
    assert len(green) > 10
    for record in green:
        assert record.state == "finished"
        assert all(test.outcome != "error" for test in record.tests)
        assert all(gate.expected for gate in record.gates if gate.verdict == "fail")


def test_only_a_run_that_fails_makes_a_commit_bad():
    pairs = {(status.exit_status(r), status.bisect_status(r)) for _, _, r in judged()}
    assert pairs == {(0, 0), (1, 1), (1, 125), (2, 125), (5, 125)}


def test_strict_never_makes_a_failed_run_pass():
    for record, policy, once in judged():
        if status.exit_status(once) == 1:
            assert status.exit_status(judge(replace(record, strict=True), policy)) == 1
