"""From a question and its evidence to a verdict and its cause."""

from collections.abc import Sequence
from statistics import median

from ..record import BLOCKING, INAPPLICABLE, Cause, Method, Round, Standing
from . import giving_up
from .evidence import gross_rounds, is_noise, looks_bad, weigh
from .question import Evidence, Question, Ruling
from .signtest import below, is_gross, mostly_below
from .slices import idles


def rule_on(question: Question, evidence: Evidence, require_parallel: bool) -> Ruling:
    ruling = _on_like_rounds(question, evidence, require_parallel)
    all_alike = not (evidence.gave_up or evidence.reference_gave_up)
    if all_alike or evidence.obstacle in BLOCKING or ruling.verdict == "fail":
        return ruling
    mostly = giving_up.leans_badly(evidence)
    if giving_up.is_more_often(question, evidence) or (require_parallel and mostly):
        return Ruling("fail", Cause.NOT_ENGAGED, ruling.method)
    if mostly:
        return Ruling("inconclusive", Cause.LEANS_BADLY, ruling.method)
    if ruling.cause == Cause.ROUNDS_MISSING and giving_up.hides_the_speed(question, evidence):
        return Ruling("inconclusive", Cause.UNLIKE_ROUNDS, ruling.method)
    return ruling


def _on_like_rounds(question: Question, evidence: Evidence, require_parallel: bool) -> Ruling:
    if require_parallel and evidence.unable and not evidence.rounds:
        return Ruling("fail", Cause.NOT_ENGAGED)
    if evidence.obstacle in BLOCKING or not evidence.rounds:
        return _without_rounds(evidence.obstacle or Cause.ROUNDS_MISSING)
    found, method = None, _standing_method(question, evidence)
    if question.threshold:
        found, deciding = weigh(question, evidence, sliced=bool(evidence.sliced))
        method = deciding if found else method
    rounds = evidence.of(method)
    if found == "fail":
        return Ruling("fail", _why_it_failed(question, evidence, rounds), method)
    idle = not _mostly_count(rounds) and not evidence.fell_short
    if require_parallel and (evidence.unable or idle):
        return Ruling("fail", Cause.NOT_ENGAGED, method)
    if not evidence.checked and not (question.threshold and looks_bad(question, evidence)):
        return Ruling("inconclusive", Cause.UNCHECKED, method)
    if not question.threshold:
        return Ruling("skipped", Cause.TURNED_OFF, method)
    if found == "pass" and question.ceiling and median(r.ratio for r in rounds) > question.ceiling:
        return Ruling("inconclusive", Cause.WRONG_REFERENCE, method)
    if found == "pass":
        excused = sum(r.within_noise and r.ratio < question.threshold for r in rounds)
        return Ruling("pass", Cause.TOO_SMALL if 2 * excused > len(rounds) else Cause.MET, method)
    return Ruling("inconclusive", _why_it_is_open(question, evidence, method, bool(found)), method)


def _without_rounds(obstacle: Cause) -> Ruling:
    if obstacle == Cause.FELL_SHORT:
        return Ruling("fail", obstacle)
    if obstacle == Cause.JUDGED_AGAIN:
        return Ruling("inconclusive", Cause.ROUNDS_MISSING)
    return Ruling("skipped" if obstacle in INAPPLICABLE else "inconclusive", obstacle)


def _standing_method(question: Question, evidence: Evidence) -> Method:
    """The method whose figures stand, while neither has decided."""
    slept = question.feels_waiting and evidence.whole and idles(evidence.sliced)
    return "sliced" if evidence.sliced and not slept else "whole"


def _mostly_count(rounds: Sequence[Round]) -> bool:
    return 2 * sum(r.standing == Standing.COUNTS for r in rounds) > len(rounds)


def _why_it_failed(question: Question, evidence: Evidence, rounds: Sequence[Round]) -> Cause:
    threshold = question.threshold
    forfeited = sum(r.standing in (Standing.MISS, Standing.GROSS_MISS) for r in rounds)
    if forfeited and 2 * forfeited >= sum(below(r, threshold) for r in rounds):
        return Cause.FELL_SHORT if evidence.fell_short else Cause.NOT_ENGAGED
    erratic = any(is_gross(r, threshold) for r in evidence.rounds)
    return Cause.ERRATIC if erratic and not mostly_below(rounds, threshold) else Cause.MISSED


def _why_it_is_open(question: Question, evidence: Evidence, method: Method, ended: bool) -> Cause:
    """`ended`: it has had all the rounds that it asks for."""
    rounds = evidence.of(method)
    if evidence.fell_short and not _mostly_count(rounds):
        return Cause.FELL_SHORT  # which is no better because the reference does too
    if looks_bad(question, evidence):
        noise = ended and is_noise(question, evidence, method)
        return Cause.NOISY if noise else Cause.LEANS_BADLY
    if not ended:
        unwatched = gross_rounds(question, evidence) > 0
        return Cause.LEANS_BADLY if unwatched else evidence.obstacle or Cause.ROUNDS_MISSING
    idle = any(r.standing == Standing.NO_PASS for r in rounds) and not evidence.fell_short
    return Cause.IDLE_WORKERS if idle else Cause.UNCLEAR
