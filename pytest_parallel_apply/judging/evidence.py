"""What a gate's rounds show, and which round it needs next. docs/method.md gives the reasons."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from ..record import Method, Round, Standing, Verdict
from . import slices
from .question import Evidence, Question
from .signtest import (
    GROSS_FACTOR,
    GROSS_ROUNDS,
    above,
    below,
    chance_between_equals,
    decide,
    is_gross,
    mostly_below,
)

COUNT_ROUNDS, MAX_COUNT_ROUNDS = 2, 4
# A build that is grossly slow in 3 rounds of 10 has so many good ones in a row once in 1,250 times.
WATCHED_ROUNDS = 20
SPARE_ROUNDS = 60
_RECURS, _RECURS_BEYOND_DOUBT = 2, 5  # gross rounds
_OFFSET_BY_REFERENCE = 3  # so many of them are put down to the machine, for each of the reference's
_ROUNDS_TO_EXCUSE = 30  # with fewer, a real slowdown too would pass for noise
_DOUBT_SHARE = 0.3  # of the budget for a false failure
_DOUBT_SHARE_OF_EACH_LOOK = 0.04  # with spare rounds, the test is made after each of them

Step = tuple[Verdict | None, Method]


def weigh(question: Question, evidence: Evidence, sliced: bool) -> Step:
    """The verdict and the method behind it, or None and the method that needs another round."""
    if question.agreement:
        return _decide_counts(question, evidence.whole), "whole"
    if decisive := _decisive(question, evidence):
        return decisive, "whole" if len(evidence.whole) >= GROSS_ROUNDS else "sliced"
    verdict, method = _by_majority(question, evidence, sliced)
    if verdict == "fail":
        return verdict, method
    if not verdict and _can_tell_no_more(question, evidence.of(method)):
        return "inconclusive", method
    rounds, rule = evidence.of(method), question.rule
    out_of_rounds = len(rounds) >= rule.max_rounds
    gross = gross_rounds(question, evidence)
    if gross >= _RECURS_BEYOND_DOUBT or (
        gross >= _RECURS and out_of_rounds and len(evidence.rounds) >= GROSS_ROUNDS
    ):
        return "fail", method
    if verdict and not out_of_rounds and _is_watched(question, evidence, verdict, gross):
        return None, method
    leans = verdict == "inconclusive" and mostly_below(rounds, question.threshold)
    if leans and _may_be_noise(question, rounds):
        return (None if len(rounds) < rule.max_rounds + rule.spare_rounds else verdict), method
    return verdict, method


def _decisive(question: Question, evidence: Evidence) -> Verdict | None:
    """The verdict, if every round is so far to one side that more would only refine the figure."""
    rounds, factor, threshold = evidence.rounds, question.decisive, question.threshold
    # Slices hide waiting, so a whole drain must agree with them.
    enough = evidence.whole and max(len(evidence.whole), len(evidence.sliced)) >= GROSS_ROUNDS
    if not factor or not enough:
        return None
    if all(above(r, max(1, threshold) * factor) for r in rounds):
        return "pass"
    counting = all(r.standing == Standing.COUNTS for r in rounds)
    return "fail" if counting and all(below(r, threshold / factor) for r in rounds) else None


def _can_tell_no_more(question: Question, rounds: Sequence[Round]) -> bool:
    """Whether the workers mostly idled, so that it cannot pass, and nothing hints at a failure."""
    idle = sum(r.standing == Standing.NO_PASS for r in rounds)
    misses = sum(below(r, question.threshold) for r in rounds)
    may_stop = question.decisive and len(rounds) >= GROSS_ROUNDS
    return bool(may_stop) and 2 * idle > len(rounds) >= 3 * misses


def _by_majority(question: Question, evidence: Evidence, sliced: bool) -> Step:
    threshold, rule = question.threshold, question.rule
    if not evidence.whole and _decisive(question, replace(evidence, whole=evidence.sliced)):
        return None, "whole"
    by_slices = decide(evidence.sliced, threshold, rule)
    if sliced and not question.feels_waiting:
        return by_slices, "sliced"
    by_whole = decide(evidence.whole, threshold, rule)
    if not sliced or by_whole == "fail" or slices.idles(evidence.sliced):
        return by_whole, "whole"
    if by_slices is None:
        return None, "sliced"
    if by_slices == "fail":
        settled = slices.failure_is_confirmed(question, evidence)
    elif mostly_below(evidence.sliced, threshold):
        settled = slices.enough_to_doubt(question, evidence)
    else:
        settled = slices.are_cleared(question, evidence)
    if settled:
        return by_slices, "sliced"
    if len(evidence.whole) >= rule.max_rounds or (by_slices == "fail" and by_whole == "pass"):
        return "inconclusive", "sliced"
    return None, "whole"


def gross_rounds(question: Question, evidence: Evidence) -> int:
    """Less those that the machine may have caused, as it struck the reference too."""
    rounds, threshold = evidence.rounds, question.threshold
    if not rounds:
        return 0
    far_above = GROSS_FACTOR * max(threshold, median(r.ratio for r in rounds))
    theirs = sum(r.ratio > far_above and not r.within_noise for r in rounds)
    return sum(is_gross(r, threshold) for r in rounds) - _OFFSET_BY_REFERENCE * theirs


def _is_watched(question: Question, evidence: Evidence, verdict: Verdict, gross: int) -> bool:
    """A majority says nothing of a rare gross round. Only enough rounds without one do."""
    count = len(evidence.rounds)
    if gross >= _RECURS:
        return True
    if gross == 1:
        series = (evidence.whole, evidence.sliced)
        before = max(
            n for rs in series for n, r in enumerate(rs) if is_gross(r, question.threshold)
        )
        return count <= before + WATCHED_ROUNDS
    return verdict == "pass" and count < question.rule.least_rounds


def _may_be_noise(question: Question, rounds: Sequence[Round]) -> bool:
    """Whether some gate of a run of equal builds may well have rounds as bad as these."""
    rule = question.rule
    budget = rule.fail_budget * (_DOUBT_SHARE_OF_EACH_LOOK if rule.spare_rounds else _DOUBT_SHARE)
    enough = question.between_equals and rule.max_rounds >= _ROUNDS_TO_EXCUSE
    return enough and chance_between_equals(rounds) > budget


def is_noise(question: Question, evidence: Evidence, method: Method) -> bool:
    """Whether a gate that has had all its rounds leans badly by chance alone."""
    rounds = evidence.of(method)
    leaning = [rounds] if mostly_below(rounds, question.threshold) else []
    if method == "sliced" and slices.are_contradicted(question, evidence):
        leaning.append(evidence.whole)
    return gross_rounds(question, evidence) < _RECURS and all(
        len(each) >= _ROUNDS_TO_EXCUSE and _may_be_noise(question, each) for each in leaning
    )


def disagreement(counts: Sequence[Round]) -> float:
    """How far apart the repeated counts of one arm are, as a fraction."""
    arms = ([r.value for r in counts if r.value], [r.reference for r in counts if r.reference])
    return max((max(each) / min(each) - 1 for each in arms if each), default=0.0)


def _decide_counts(question: Question, counts: Sequence[Round]) -> Verdict | None:
    """Counts that repeat need no statistics. Others decide only from further off than they vary."""
    rule = question.rule
    # One count of a survey can pass. To fail, it is taken again with its workload alone.
    screened = rule.least_rounds == 1 and len(counts) == 1
    if screened and above(counts[0], question.threshold):
        return "pass"
    if len(counts) >= COUNT_ROUNDS or (screened and rule.max_rounds == 1):
        spread = disagreement(counts)
        margin = 1 if spread <= (question.agreement or 0) else 1 + spread
        if all(above(r, question.threshold * margin) for r in counts):
            return "pass"
        if all(below(r, question.threshold / margin) for r in counts):
            return "fail"
    last = min(MAX_COUNT_ROUNDS, rule.max_rounds)
    return "inconclusive" if len(counts) >= last else None


def looks_bad(question: Question, evidence: Evidence) -> bool:
    """Whether the rounds of an undecided gate lean towards failing it."""
    threshold, whole, sliced = question.threshold, evidence.whole, evidence.sliced
    if gross_rounds(question, evidence) >= _RECURS:
        return True
    if not sliced or (question.feels_waiting and slices.idles(sliced)):
        return mostly_below(whole or sliced, threshold)
    contradicted = question.feels_waiting and slices.are_contradicted(question, evidence)
    return mostly_below(sliced, threshold) or contradicted
