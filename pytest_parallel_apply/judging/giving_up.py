"""Rounds in which only one build gave up on parallel apply.

Their speeds say nothing of the code, because serial apply may well be the faster. Whether one build
gives up more often is a question of its own, which gets the same sign test as any other.
"""

from .question import Evidence, Question
from .signtest import GROSS_ROUNDS, below, boundary


def is_more_often(question: Question, evidence: Evidence) -> bool:
    """Whether the arm has been shown to give up more often than its reference."""
    to_fail = boundary(question.rule.fail_budget, question.rule.max_rounds)
    unlike = min(evidence.gave_up + evidence.reference_gave_up, question.rule.max_rounds)
    return evidence.reference_gave_up <= to_fail[unlike]


def leans_badly(evidence: Evidence) -> bool:
    """Whether the arm alone gave up in most rounds."""
    return evidence.gave_up > evidence.reference_gave_up + len(evidence.rounds)


def needs_another_round(question: Question, evidence: Evidence) -> bool:
    drawn = evidence.gave_up + evidence.reference_gave_up + len(evidence.rounds)
    return leans_badly(evidence) and drawn < question.rule.max_rounds


def hides_the_speed(question: Question, evidence: Evidence) -> bool:
    """Whether so few rounds are alike that more would not be worth their time.

    In a cell that nobody named half are too few, unless those hint at a failure.
    """
    unlike, alike = evidence.gave_up + evidence.reference_gave_up, evidence.rounds
    misses = sum(below(each, question.threshold) for each in alike)
    if question.decisive and len(alike) >= 3 * misses:
        return unlike >= max(GROSS_ROUNDS, len(alike))
    return unlike >= GROSS_ROUNDS + 2 * len(alike)
