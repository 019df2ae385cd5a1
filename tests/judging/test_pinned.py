"""The whole policy, pinned on seeded evidence that lies on and around each of its edges.

The other tests say what is right. These say that nothing else has moved: to accept a change of
policy, run with UPDATE_GOLDEN=1 and read the diff, in which a line is a hundred cases.
"""

import itertools
import os
import random
import zlib
from collections import Counter
from pathlib import Path

import pytest

from pytest_parallel_apply.errors import RecordError
from pytest_parallel_apply.judging import answers, pairing, signtest, status
from pytest_parallel_apply.judging.comparisons import Comparer, Inability
from pytest_parallel_apply.judging.evidence import weigh
from pytest_parallel_apply.judging.floors import floors
from pytest_parallel_apply.judging.judge import judge
from pytest_parallel_apply.judging.policy import Policy, judge_gate, mostly_fell_short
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
GOLDEN = Path(__file__).parents[1] / "golden"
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


def told(gate):
    figures = [f"{value:.6g}" for value in (gate.ratio, gate.low, gate.high) if value]
    return [gate.verdict, gate.cause, gate.method, gate.threshold, len(gate.ratios), *figures]


def gates(rng):
    gate, steps = some_gate(rng, live=rng.random() < 0.6)
    judged = judge_gate(gate, rng.random() < 0.2)
    return judged.cause, steps, told(judged), status.fails(judged, rng.random() < 0.5)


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


def rounds(rng):
    one, other, *more = (some_sample(rng) for _ in range(8))
    found = pairing.paired(one, other, rng.choice([RATE, CPU]), rng.random() < 0.8)
    both = list(pairing.together([one, other, *more], one.arm, other.arm))
    short = mostly_fell_short([some_sample(rng, shortfall=rng.choice(["", "y"])) for _ in more])
    return (
        found and found.standing,
        found,
        [[(s.test, s.round, s.arm, s.seconds) for s in pair] for pair in both],
        short,
    )


def some_policy(rng):
    def given(values, metric=""):
        each = (Threshold(rng.choice(["*", "x", "q"]), v, metric) for v in values)
        return tuple(threshold for threshold in each if rng.random() < 0.25)

    costs = given([0, 0.25], "cpu") + given([0.1], "rate")
    flags = rng.choice(["first", "previous"]), rng.random() < 0.1, rng.random() < 0.15
    return Policy(given([0, 0.6, 1.1]), given([0.1, 0.5]), given([0, 2]), costs, *flags)


def comparisons(rng):
    labels, unable = "abc"[: rng.randint(1, 3)], rng.sample("abc", rng.randint(0, 3))
    alike = rng.choice([[], [("b", "a")], [("c", "b"), ("c", "a")]])
    comparer = Comparer(
        some_policy(rng),
        "x-w4",
        labels,
        rng.choice([0, 2, 4]),
        rng.choice([0, 0, 2]),
        RATE,
        lambda label: Inability(f"{label} cannot") if label in unable else None,
        lambda *pair: pair in alike,
    )
    own = rng.choice([None, None, 0, 0.3])
    asked = [comparer.speedups(own), comparer.regressions(own), comparer.gains(own)]
    return len(labels), comparer.configured(), *asked, comparer.costs(CPU, own)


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


def records(rng):
    policy = rng.choice([None, some_policy(rng)])
    record = judge(some_record(rng), policy)
    found = [
        (type(a.subject).__name__, a.state, a.cause, a.excused, a.is_red and a.against_candidate)
        for a in answers.answers(record)
    ]
    try:
        derived = floors(record, 0.2)
    except RecordError as error:
        derived = "failed" in str(error)
    reach = policy and (policy.unused(record.gates), policy.lost(record.gates))
    verdicts = [*map(told, record.gates), *(run.verdict for run in record.oracles)]
    statuses = status.exit_status(record), status.bisect_status(record)
    return statuses, found, verdicts, derived, reach, record.strict, record.require_parallel


def mathematics(rng):
    ratios = [rng.lognormvariate(0, 0.1) for _ in range(rng.choice([4, 8, 12]))]
    rule = signtest.Rule(rng.choice([0.05, 0.03125, 0.001]), rng.randint(1, 40))
    resolution = rng.random() < 0.04 and signtest.resolution(ratios, 1)
    return signtest.can_fail(rule), signtest.boundary(rule.fail_budget, rule.max_rounds), resolution


@pytest.mark.parametrize(
    ("cases", "hundreds"),
    [(rounds, 10), (comparisons, 5), (mathematics, 1), (records, 10), (gates, 25)],
    ids=["rounds", "comparisons", "mathematics", "records", "gates"],
)
def test_the_policy_is_unchanged(cases, hundreds):
    def line(seed):
        rng = random.Random(seed)
        results = [cases(rng) for _ in range(100)]
        counts = Counter(str(result[0]) for result in results).most_common(4)
        summary = ", ".join(itertools.starmap("{1} {0}".format, counts))
        return f"{zlib.crc32(ascii(results).encode()):08x} {summary}"

    path = GOLDEN / f"policy-{cases.__name__}.txt"
    if os.environ.get("UPDATE_GOLDEN"):
        path.write_text("".join(f"{line(seed)}\n" for seed in range(hundreds)))
    for seed, pinned in zip(range(hundreds), path.read_text().splitlines(), strict=True):
        assert line(seed) == pinned
