import itertools
import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_parallel_apply.judging.signtest import (
    Rule,
    boundary,
    chance_between_equals,
    crossing_chance,
    decide,
    estimate,
    resolution,
)
from pytest_parallel_apply.record import Round

ratios = st.lists(st.floats(0.001, 1000), min_size=1, max_size=30)


def rounds(values, standing="full"):
    return [Round(value, standing) for value in values]


def noisy(rng, true):
    """8% noise, and one round in 20 off by up to 2x."""
    return lambda: (
        true * math.exp(rng.gauss(0, 0.08) + (rng.random() < 0.05) * rng.uniform(-0.7, 0.7))
    )


def test_boundaries_are_the_documented_ones():
    to_pass, to_fail = boundary(0.05, 30), boundary(0.05 / 20, 30)
    assert [to_pass.index(d) for d in (0, 1)] == [6, 10]
    assert [to_fail.index(d) for d in (0, 1, 2)] == [11, 15, 18]


def test_crossing_chance_agrees_with_counting_every_sequence():
    allowed = boundary(0.05, 12)
    crossed = sum(
        any(sum(flips[:n]) <= allowed[n] for n in range(1, 13))
        for flips in itertools.product((0, 1), repeat=12)
    )
    assert crossing_chance(allowed) == pytest.approx(crossed / 2**12)
    assert 0.02 < crossed / 2**12 <= 0.05


def test_a_gross_miss_fails_in_three_rounds():
    assert decide(rounds([0.02] * 2), 0.6, Rule(0.001)) is None
    assert decide(rounds([0.02] * 3), 0.6, Rule(0.001)) == "fail"
    assert decide(rounds([0.02, 0.02, 0.21]), 0.6, Rule(0.001)) is None


@given(ratios)
def test_rounds_without_engagement_never_pass(values):
    assert decide(rounds(values, "weak"), 0.6, Rule(0.01)) != "pass"


def test_rounds_without_engagement_can_fail():
    assert decide(rounds([0.5] * 12, "weak"), 0.6, Rule(0.01)) == "fail"
    assert decide(rounds([2.0] * 3, "lost"), 0.6, Rule(0.01)) is None
    assert decide(rounds([2.0] * 12, "lost"), 0.6, Rule(0.01)) == "fail"
    assert decide(rounds([2.0] * 3, "void"), 0.6, Rule(0.01)) == "fail"


def test_rounds_after_a_boundary_count_too():
    assert decide(rounds([1.0] * 6), 0.9, Rule(0.01)) == "pass"
    assert decide(rounds([1.0] * 6 + [0.7] * 24), 0.9, Rule(0.01)) == "fail"


def test_the_signed_rank_test_agrees_with_counting_every_choice_of_signs():
    sizes = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6]
    seen = rounds(
        math.exp(size * sign) for size, sign in zip(sizes, [1, -1, 1, -1, -1, -1], strict=True)
    )
    sums = [
        sum(itertools.compress(range(1, 7), signs)) for signs in itertools.product((0, 1), repeat=6)
    ]
    assert chance_between_equals(seen) == sum(total <= 4 for total in sums) / 64


@given(st.lists(st.floats(0.001, 1000), min_size=30, max_size=30))
def test_the_last_round_always_ends_it(values):
    assert decide(rounds(values), 1.0, Rule(0.01)) is not None


@pytest.mark.parametrize("count", [6, 10, 30])
def test_the_interval_holds_the_true_median_nine_times_in_ten(count):
    rng = random.Random(count)
    samples = [[noisy(rng, 1.3)() for _ in range(count)] for _ in range(1000)]
    found = [estimate(values, 30) for values in samples]
    assert 0.9 <= sum(low <= 1.3 <= high for _, low, high in found) / len(found) < 1


def test_the_interval_narrows_with_more_rounds():
    assert estimate(range(1, 7), 30) == (3.5, 1, 6)
    assert estimate(range(1, 11), 30) == (5.5, 2, 9)


def test_resolution_follows_the_noise():
    rng = random.Random(1)
    quiet, loud = ([math.exp(rng.gauss(0, sd)) for _ in range(30)] for sd in (0.02, 0.2))
    assert 0.005 < resolution(quiet, 1) < 0.04 < resolution(loud, 1)
    assert resolution(quiet[:3], 1) is None
