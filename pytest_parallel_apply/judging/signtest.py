"""The mathematics of a gate: an exact sequential sign test on one ratio per round."""

import math
import random
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from statistics import median

from ..record import Round, Standing, Verdict

PASS_BUDGET = 0.05
RUN_FAIL_BUDGET = 0.05  # shared by all the gates of a run
GROSS_FACTOR = 3.0
GROSS_ROUNDS = 3


@dataclass(frozen=True)
class Rule:
    fail_budget: float
    max_rounds: int = 30
    least_rounds: int = 0  # of both methods together, before a pass
    spare_rounds: int = 0  # beyond `max_rounds`, to tell a doubt from noise


def crossing_chance(allowed: Sequence[int]) -> float:
    """The chance that a fair coin ever has at most `allowed[n]` dissenters after n rounds."""
    alive, crossed = [1.0], 0.0
    for most in allowed[1:]:
        alive = [(a + b) / 2 for a, b in zip([*alive, 0.0], [0.0, *alive], strict=True)]
        crossed += sum(alive[: most + 1])
        alive[: most + 1] = [0.0] * (most + 1)
    return crossed


@cache
def boundary(budget: float, max_rounds: int) -> tuple[int, ...]:
    """For each number of rounds, the most dissenters that still decide, or -1.

    Stopping points are admitted from the least likely up, while the budget holds.
    """
    points = []
    for rounds in range(1, max_rounds + 1):
        ways = 0
        for dissenters in range((rounds + 1) // 2):
            ways += math.comb(rounds, dissenters)
            points.append((ways / 2**rounds, rounds, dissenters))
    points.sort()

    def admit(count: int) -> tuple[int, ...]:
        allowed = [-1] * (max_rounds + 1)
        for _, rounds, dissenters in points[:count]:
            allowed[rounds] = dissenters
        return tuple(allowed)

    counts = range(len(points) + 1)
    return admit(bisect_right(counts, budget, key=lambda n: crossing_chance(admit(n))) - 1)


def _meets(round_: Round, threshold: float) -> bool:
    """A difference within the noise is none: it meets a tolerance, and is no gain."""
    return threshold <= 1 if round_.within_noise else round_.ratio >= threshold


def below(round_: Round, threshold: float) -> bool:
    missed = round_.standing in (Standing.MISS, Standing.GROSS_MISS)
    return missed or not _meets(round_, threshold)


def above(round_: Round, threshold: float) -> bool:
    return round_.standing == Standing.COUNTS and _meets(round_, threshold)


def mostly_below(rounds: Sequence[Round], threshold: float) -> bool:
    return 2 * sum(below(round_, threshold) for round_ in rounds) > len(rounds)


def can_fail(rule: Rule) -> bool:
    """Whether anything short of a gross miss can fail in the rounds that `rule` allows."""
    return max(boundary(rule.fail_budget, rule.max_rounds)) >= 0


def is_gross(round_: Round, threshold: float) -> bool:
    far = round_.ratio < threshold / GROSS_FACTOR and not round_.within_noise
    return far or round_.standing == Standing.GROSS_MISS


def all_gross(rounds: Sequence[Round], threshold: float) -> bool:
    return len(rounds) >= GROSS_ROUNDS and all(is_gross(round_, threshold) for round_ in rounds)


def decide(rounds: Sequence[Round], threshold: float, rule: Rule) -> Verdict | None:
    """The verdict of all of `rounds`, or None if more could give one.

    The budgets cover crossing a boundary at any time, so it is safe to ask after every round.
    """
    if all_gross(rounds, threshold):
        return "fail"
    opening = rounds[:GROSS_ROUNDS]
    may_pass = sum(round_.standing != Standing.COUNTS for round_ in opening) < GROSS_ROUNDS
    if not may_pass and not any(below(round_, threshold) for round_ in rounds):
        return "inconclusive"
    count = min(len(rounds), rule.max_rounds)
    to_pass = boundary(PASS_BUDGET if may_pass else 0, rule.max_rounds)
    to_fail = boundary(rule.fail_budget, rule.max_rounds)
    not_above = sum(not above(round_, threshold) for round_ in rounds)
    not_below = sum(not below(round_, threshold) for round_ in rounds)
    # Rounds in which the workers idled say nothing for the rounds in which they worked.
    worked = [round_ for round_ in rounds[:count] if round_.standing != Standing.NO_PASS]
    worked_well = sum(not below(round_, threshold) for round_ in worked)
    if not_above <= to_pass[count]:
        return "pass"
    if not_below <= to_fail[count] or worked_well <= to_fail[len(worked)]:
        return "fail"
    later = rule.max_rounds - count
    if later and count < GROSS_ROUNDS:
        return None
    may_fail = not_below <= to_fail[-1] or (worked and worked_well <= to_fail[len(worked) + later])
    reachable = not_above <= to_pass[-1] or may_fail
    # Which side most rounds are on says whether an inconclusive gate may be part of a green run.
    side_is_open = not_below < rule.max_rounds / 2 <= not_below + later
    return None if later and (reachable or side_is_open) else "inconclusive"


def chance_between_equals(rounds: Sequence[Round]) -> float:
    """How often two equal builds give rounds this bad: Wilcoxon's exact signed-rank test."""

    def distance(round_: Round) -> float:
        if round_.standing in (Standing.MISS, Standing.GROSS_MISS):
            return -math.inf
        return 0.0 if round_.within_noise else math.log(round_.ratio)

    ranked = enumerate(sorted(map(distance, rounds), key=abs), 1)
    good = sum(rank for rank, value in ranked if value >= 0)
    return sum(_rank_sums(len(rounds))[: good + 1])


@cache
def _rank_sums(count: int) -> tuple[float, ...]:
    """The chance of each sum of the ranks 1 to `count`, if a fair coin picks each."""
    if not count:
        return (1.0,)
    fewer, gap = _rank_sums(count - 1), (0.0,) * count
    return tuple((a + b) / 2 for a, b in zip(fewer + gap, gap + fewer, strict=True))


def estimate(ratios: Sequence[float], max_rounds: int) -> tuple[float, float, float]:
    """The median ratio and its interval: the thresholds that the pass boundary cannot rule out.

    With too few rounds for that boundary, the interval is the range of the ratios.
    """
    ordered = sorted(ratios)
    allowed = boundary(PASS_BUDGET, max_rounds)
    trim = max(0, *allowed[: len(ordered) + 1])  # spare rounds narrow it no further
    return median(ordered), ordered[trim], ordered[-1 - trim]


def resolution(ratios: Sequence[float], seed: int) -> float | None:
    """The smallest slowdown past a threshold that fails 9 gates in 10, given this noise.

    `ratios` compare a build with itself. A gate gets as many rounds as there are ratios.
    """
    rule = Rule(RUN_FAIL_BUDGET / 2, len(ratios))
    draw = random.Random(seed)
    noise = [*ratios, *(1 / ratio for ratio in ratios)]
    runs = [[Round(r) for r in draw.choices(noise, k=len(ratios))] for _ in range(200)]

    def caught(slowdown: float) -> bool:
        threshold = 1 / (1 - slowdown)
        fails = sum(decide(run, threshold, rule) == "fail" for run in runs)
        return fails >= 0.9 * len(runs)

    steps = [n / 1000 for n in range(1, 600)]
    index = bisect_right(steps, False, key=caught)
    return steps[index] if index < len(steps) else None
