"""Time slices hide waiting, so whole drains check them. docs/method.md gives the reasons."""

import math
from collections.abc import Sequence
from itertools import accumulate
from statistics import fmean, median

from ..record import Round, Standing
from .question import Evidence, Question
from .signtest import GROSS_ROUNDS, above, all_gross, below, mostly_below

MAX_IDLE_SHARE = 0.05

# The test on the seconds of whole drains is a likelihood ratio test of 1.11 against 0.78 times the
# threshold, at a deviation of 0.3.
_CONTROL_ROUNDS = 3
_MIDPOINT = -0.073  # of the logarithms of those two
_CLEAR_SCORE = 0.68
_LARGEST_STEP = 0.6
_BUSY_ROUNDS = 2  # enough, where the drains also say how long they slept
_NEARLY_ALL = 0.8
_SLEEPS_LESS = 1.05  # a busy ratio from which slices would be unfair to the arm


def idles(sliced: Sequence[Round]) -> bool:
    """Whether an arm slept through slices. Its timers then ran during the other arm's turn."""
    return len(sliced) >= GROSS_ROUNDS and fmean(r.idle_share for r in sliced) > MAX_IDLE_SHARE


def _busy_ratio(whole: Sequence[Round]) -> float | None:
    known = [r.busy_ratio for r in whole if r.busy_ratio]
    return median(known) if len(known) >= _BUSY_ROUNDS else None


def _scores(whole: Sequence[Round], threshold: float) -> list[float]:
    """After each whole round, how much the seconds speak against a hidden slowdown."""

    def step(round_: Round) -> float:
        if round_.standing in (Standing.MISS, Standing.GROSS_MISS):
            return -_LARGEST_STEP
        margin = math.log(round_.ratio / threshold) - _MIDPOINT
        return max(-_LARGEST_STEP, min(_LARGEST_STEP, margin))

    return list(accumulate(map(step, whole)))


def _hides_waiting(threshold: float, evidence: Evidence, count: int) -> bool | None:
    """Whether the arm's extra sleep would take its sliced ratio below the threshold."""
    busy = _busy_ratio(evidence.whole[:count])
    if busy is None:
        return None
    return median(r.ratio for r in evidence.sliced) * min(1.0, busy) < threshold


def _nearly_all_below(whole: Sequence[Round], threshold: float) -> bool:
    return sum(below(r, threshold) for r in whole) >= _NEARLY_ALL * len(whole)


def are_cleared(question: Question, evidence: Evidence) -> bool:
    """Whether whole drains have shown, at some point, that slices hid no slowdown."""
    threshold, good = question.threshold, 0
    for count, score in enumerate(_scores(evidence.whole, threshold), 1):
        good += not below(evidence.whole[count - 1], threshold)
        hides = _hides_waiting(threshold, evidence, count)
        meets_on_average = score + count * _MIDPOINT >= 0
        if hides is False and meets_on_average:
            return True
        if count >= min(_CONTROL_ROUNDS, question.rule.max_rounds):
            likely = score >= _CLEAR_SCORE and 2 * good >= count and not hides
            if good == count or likely:
                return True
    return False


def enough_to_doubt(question: Question, evidence: Evidence) -> bool:
    """The gate cannot be green any more. Whole drains go on only while they may fail it."""
    whole = evidence.whole
    return len(whole) >= _BUSY_ROUNDS and not _nearly_all_below(whole, question.threshold)


def failure_is_confirmed(question: Question, evidence: Evidence) -> bool:
    """Slices would be unfair to an arm whose reference sleeps more, but not grossly so."""
    whole, threshold = evidence.whole, question.threshold
    if all_gross(evidence.rounds, threshold):
        return True
    if len(whole) < min(_BUSY_ROUNDS, question.rule.max_rounds):
        return False
    opposed = sum(above(r, threshold) for r in whole) >= _NEARLY_ALL * len(whole)
    busy = _busy_ratio(whole)
    return not opposed or (busy is not None and busy < _SLEEPS_LESS)


def are_contradicted(question: Question, evidence: Evidence) -> bool:
    """Whether whole drains lean against slices that look good."""
    whole, threshold = evidence.whole, question.threshold
    if not whole or are_cleared(question, evidence):
        return False
    slept = _hides_waiting(threshold, evidence, len(whole)) and mostly_below(whole, threshold)
    return _scores(whole, threshold)[-1] < 0 or _nearly_all_below(whole, threshold) or bool(slept)
