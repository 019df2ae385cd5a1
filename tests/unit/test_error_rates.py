"""How often the judge is wrong, on made-up timings."""

import math
import random
from statistics import fmean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_parallel_apply.judging.evidence import SPARE_ROUNDS, WATCHED_ROUNDS, weigh
from pytest_parallel_apply.judging.judge import judge
from pytest_parallel_apply.judging.question import taken_apart
from pytest_parallel_apply.judging.signtest import Rule, decide
from pytest_parallel_apply.judging.status import exit_status
from pytest_parallel_apply.record import Gate, Record, Round


def gate(whole=(), sliced=(), busy=None, **rule):
    return Gate(
        build="b", workload="hot10", workers=4, kind="regression", threshold=0.9,
        verdict="inconclusive", ratios=[], ratio=None, low=None, high=None,
        whole=[Round(r, busy_ratio=busy) for r in whole], sliced=list(map(Round, sliced)),
        **{"fail_budget": 0.025, **rule},
    )  # fmt: skip


PASSING = gate([1.0] * 6)


def green(*gates):
    return exit_status(judge(Record(gates=list(gates)))) == 0


def play(draw, sliced=True, **fields):
    """A gate with the rounds that a live run would draw. `draw` takes the method."""
    found = gate(**fields)
    question, evidence = taken_apart(found)  # which shares the gate's lists
    while not (step := weigh(question, evidence, sliced))[0]:
        getattr(found, step[1]).append(draw(step[1]))
    return found


def noisy(rng, whole, sliced=1.0):
    def draw(method):
        true, deviation = (whole, 0.3) if method == "whole" else (sliced, 0.04)
        return Round(true * math.exp(rng.gauss(0, deviation)))

    return draw


def test_a_regression_that_only_noisy_whole_drains_see_is_seldom_green():
    rng = random.Random(1)
    gates = [play(noisy(rng, 0.7), fail_budget=0.05 / 40) for _ in range(1000)]
    share = fmean(green(PASSING, each) for each in gates)
    print(f"green in {share:.1%}, after {fmean(len(g.whole + g.sliced) for g in gates):.1f} rounds")
    assert share <= 0.05


@pytest.mark.soak
def test_a_healthy_comparison_of_20_noisy_gates_is_nearly_always_green():
    rng = random.Random(2)
    runs = [[play(noisy(rng, 1.0), fail_budget=0.05 / 40) for _ in range(20)] for _ in range(400)]
    share = fmean(not green(*gates) for gates in runs)
    rounds = fmean(len(g.whole + g.sliced) for gates in runs for g in gates)
    print(f"not green in {share:.1%}, after {rounds:.1f} rounds a gate")
    assert share <= 0.02


@settings(max_examples=400)
@given(st.integers(0, 10**6), st.booleans(), st.booleans(), st.booleans())
def test_worse_evidence_in_every_round_never_turns_a_run_green(seed, sliced, live, beside):
    rng = random.Random(seed)
    busy, rounds = rng.choice([None, 1.0, 0.8]), rng.choice([3, 5, 12, 30])
    series = {}
    for method in ("whole", "sliced"):
        true, deviation = rng.choice([0.5, 0.85, 0.9, 0.95, 1.0]), rng.choice([0.02, 0.1, 0.3])
        count = rounds if live else rng.randint(1, rounds)
        better = [true * math.exp(rng.gauss(0, deviation)) for _ in range(count)]
        most = rng.choice([0, 0.02, 0.1, 0.5])
        series[method] = better, [ratio * (1 - rng.uniform(0, most)) for ratio in better]

    def is_green(which):
        ratios = {method: both[which] for method, both in series.items()}
        if live:
            streams = {method: iter(values) for method, values in ratios.items()}
            found = play(
                lambda m: Round(next(streams[m]), busy_ratio=busy), sliced, max_rounds=rounds
            )
        else:
            found = gate(ratios["whole"], ratios["sliced"] * sliced, busy=busy, max_rounds=rounds)
        return green(found, *[PASSING] * beside)

    assert is_green(0) or not is_green(1)


def live_rule(gates):
    return {"fail_budget": 0.05 / gates, "least_rounds": -(-WATCHED_ROUNDS // gates)}


@pytest.mark.soak
@pytest.mark.parametrize("deviation", [0.2, 0.3])
def test_55_gates_of_equal_builds_in_whole_drains_are_nearly_always_green(deviation):
    rng, rule = random.Random(3), live_rule(55) | {"spare_rounds": SPARE_ROUNDS}

    def draw(_):
        return Round(rng.lognormvariate(0, deviation))

    count = sum(green(*(play(draw, False, **rule) for _ in range(55))) for _ in range(100))
    print(f"green in {count} of 100")
    assert count >= 95


@pytest.mark.parametrize("sliced", [False, True])
def test_a_build_that_is_10x_slower_in_3_rounds_of_10_is_hardly_ever_green(sliced):
    rng = random.Random(4)

    def draw(_):
        return Round(rng.lognormvariate(0, 0.04) / (10 if rng.random() < 0.3 else 1))

    count = sum(green(play(draw, sliced, **live_rule(1))) for _ in range(500))
    print(f"green in {count} of 500")
    assert count <= 5


def decided(draw, threshold, rule):
    drawn = []
    while not (verdict := decide(drawn, threshold, rule)):
        drawn.append(Round(draw()))
    return verdict


def spiky(rng, true):
    """8% noise, and one round in 20 off by up to 2x."""
    return lambda: (
        true * math.exp(rng.gauss(0, 0.08) + (rng.random() < 0.05) * rng.uniform(-0.7, 0.7))
    )


@pytest.mark.parametrize("gates", [1, pytest.param(20, marks=pytest.mark.soak)])
def test_false_failures_stay_within_the_budget_at_the_threshold(gates):
    """The worst healthy case: the true ratio is the threshold itself."""
    rng, trials, budget = random.Random(gates), 4000, 0.05 / gates
    verdicts = [decided(spiky(rng, 0.6), 0.6, Rule(budget)) for _ in range(trials)]

    def allowed(share):
        return trials * share + 2.5 * math.sqrt(trials * share)

    assert 0 < verdicts.count("fail") <= allowed(budget)
    assert 0 < verdicts.count("pass") <= allowed(0.05)


def test_a_healthy_sweep_stays_green_and_a_slow_cell_does_not():
    rng, rule = random.Random(3), Rule(0.05 / 20)
    healthy = [decided(spiky(rng, 0.66), 0.6, rule) for _ in range(2000)]
    slow = [decided(spiky(rng, 0.48), 0.6, rule) for _ in range(300)]
    assert "fail" not in healthy
    assert healthy.count("pass") > 1900
    assert slow.count("fail") > 290
    assert "pass" not in slow


@pytest.mark.parametrize(("true", "most"), [(0.85, 0.55), (0.8, 0.2), (0.7, 0.02)])
def test_the_price_of_the_budget_for_doubt(true, most):
    rng, rule = random.Random(5), live_rule(55) | {"spare_rounds": SPARE_ROUNDS}

    def draw(_):
        return Round(true * rng.lognormvariate(0, 0.3))

    share = fmean(green(PASSING, play(draw, False, **rule)) for _ in range(100))
    print(f"at {true}x green in {share:.0%}")
    assert share <= most
