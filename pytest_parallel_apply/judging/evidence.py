"""What a gate's rounds show, and which round it needs next. docs/method.md gives the reasons.

Every rule here is monotonic: lower ratios never give a better answer.
"""

import math
from itertools import accumulate
from statistics import fmean, median

from ..record import Gate, Method, Round, Standing, Verdict
from .signtest import GROSS_ROUNDS, Rule, above, below, decide, mostly_below

MAX_IDLE_SHARE = 0.05
COUNT_ROUNDS, MAX_COUNT_ROUNDS = 2, 4

# Slices hide waiting, so whole drains must clear a sliced pass. The test on their seconds is a
# likelihood ratio test of 1.11 against 0.78 times the threshold, at a deviation of 0.3.
_CONTROL_ROUNDS = 3
_MIDPOINT = -0.073  # of the logarithms of those two
_CLEAR_SCORE = 0.68
_LARGEST_STEP = 0.6
_BUSY_ROUNDS = 2  # enough, where the drains also say how long they slept

Step = tuple[Verdict | None, Method]


def weigh(gate: Gate, sliced: bool) -> Step:
    """The verdict and the method behind it, or None and the method that needs another round."""
    if gate.agreement:
        return _decide_counts(gate), "whole"
    rule = Rule(gate.fail_budget, gate.max_rounds)
    if gate.kind == "cost" and sliced:  # waiting costs nothing, so slices need no control
        return decide(gate.sliced, gate.threshold, rule), "sliced"
    by_whole = decide(gate.whole, gate.threshold, rule)
    if not sliced or by_whole == "fail" or idles(gate.sliced):
        return by_whole, "whole"
    by_slices = decide(gate.sliced, gate.threshold, rule)
    if by_slices is None:
        return None, "sliced"
    if by_slices == "fail":
        settled = _confirms_failure(gate)
    elif by_slices == "inconclusive" and mostly_below(gate.sliced, gate.threshold):
        settled = _enough_to_doubt(gate)
    else:
        settled = _clears(gate)
    if settled:
        return by_slices, "sliced"
    if len(gate.whole) >= gate.max_rounds or (by_slices == "fail" and by_whole == "pass"):
        return "inconclusive", "sliced"
    return None, "whole"


def idles(sliced: list[Round]) -> bool:
    """Whether an arm slept through slices. Its timers then ran during the other arm's turn."""
    return len(sliced) >= GROSS_ROUNDS and fmean(r.idle_share for r in sliced) > MAX_IDLE_SHARE


def _busy_ratio(whole: list[Round]) -> float | None:
    known = [r.busy_ratio for r in whole if r.busy_ratio]
    return median(known) if len(known) >= _BUSY_ROUNDS else None


def _scores(gate: Gate) -> list[float]:
    """After each whole round, how much the seconds speak against a hidden slowdown."""

    def step(round_: Round) -> float:
        if round_.standing in (Standing.MISS, Standing.GROSS_MISS):
            return -_LARGEST_STEP
        margin = math.log(round_.ratio / gate.threshold) - _MIDPOINT
        return max(-_LARGEST_STEP, min(_LARGEST_STEP, margin))

    return list(accumulate(map(step, gate.whole)))


def _hides_waiting(gate: Gate, count: int) -> bool | None:
    """Whether the arm's extra sleep would take its sliced ratio below the threshold."""
    busy = _busy_ratio(gate.whole[:count])
    if busy is None:
        return None
    return median(r.ratio for r in gate.sliced) * min(1.0, busy) < gate.threshold


def _clears(gate: Gate) -> bool:
    """Whether whole drains have shown, at some point, that slices hid no slowdown."""
    if not gate.threshold:
        return True
    good = 0
    for count, (round_, score) in enumerate(zip(gate.whole, _scores(gate), strict=True), 1):
        good += not below(round_, gate.threshold)
        hides = _hides_waiting(gate, count)
        if hides is False and score >= 0:
            return True
        if count >= min(_CONTROL_ROUNDS, gate.max_rounds):
            likely = score >= _CLEAR_SCORE and 2 * good >= count and not hides
            if good == count or likely:
                return True
    return False


def _enough_to_doubt(gate: Gate) -> bool:
    """The gate cannot be green any more. Whole drains go on only while they may fail it."""
    misses = sum(below(r, gate.threshold) for r in gate.whole)
    return len(gate.whole) >= _BUSY_ROUNDS and misses < 0.8 * len(gate.whole)


def _confirms_failure(gate: Gate) -> bool:
    """Slices would be unfair to an arm whose reference sleeps more."""
    if len(gate.whole) < min(_BUSY_ROUNDS, gate.max_rounds):
        return False
    opposed = sum(above(r, gate.threshold) for r in gate.whole) >= 0.8 * len(gate.whole)
    busy = _busy_ratio(gate.whole)
    return not opposed or (busy is not None and busy < 1.05)


def disagreement(gate: Gate) -> float:
    """How far apart the repeated counts of one arm are, as a fraction."""
    arms = (
        [r.value for r in gate.whole if r.value],
        [r.reference for r in gate.whole if r.reference],
    )
    return max((max(counts) / min(counts) - 1 for counts in arms if counts), default=0.0)


def _decide_counts(gate: Gate) -> Verdict | None:
    """Counts that repeat need no statistics. Others decide only from further off than they vary."""
    if len(gate.whole) >= COUNT_ROUNDS:
        spread = disagreement(gate)
        margin = 1 if spread <= (gate.agreement or 0) else 1 + spread
        if all(above(r, gate.threshold * margin) for r in gate.whole):
            return "pass"
        if all(below(r, gate.threshold / margin) for r in gate.whole):
            return "fail"
    return "inconclusive" if len(gate.whole) >= min(MAX_COUNT_ROUNDS, gate.max_rounds) else None


def looks_bad(gate: Gate) -> bool:
    """Whether the rounds of an undecided gate lean towards failing it."""
    if gate.kind == "cost" or not gate.sliced:
        return mostly_below(gate.rounds, gate.threshold)
    if idles(gate.sliced):
        return mostly_below(gate.whole or gate.sliced, gate.threshold)
    if mostly_below(gate.sliced, gate.threshold):
        return True
    if not gate.whole or _clears(gate):
        return False
    misses = sum(below(r, gate.threshold) for r in gate.whole)
    slept = _hides_waiting(gate, len(gate.whole)) and mostly_below(gate.whole, gate.threshold)
    return _scores(gate)[-1] < 0 or misses >= 0.8 * len(gate.whole) or bool(slept)
