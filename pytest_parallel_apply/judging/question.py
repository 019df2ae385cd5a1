"""The three parts of a gate: what is asked, what was seen, and what follows from it."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..record import Cause, Gate, Method, Round, Verdict
from .signtest import Rule


@dataclass(frozen=True)
class Question:
    """Is the ratio at least `threshold`?"""

    threshold: float
    rule: Rule
    between_equals: bool = True  # whether sound builds give a ratio of 1
    feels_waiting: bool = True
    agreement: float | None = None  # for a count: the fraction within which it must repeat
    ceiling: float | None = None  # a ratio above it cannot be true
    decisive: float | None = None  # three rounds that are all this many times off decide


@dataclass(frozen=True)
class Evidence:
    whole: Sequence[Round] = ()
    sliced: Sequence[Round] = ()
    checked: bool = True  # whether the arm's rows were compared with the publisher's
    unable: bool = False  # whether the build cannot apply the cell in parallel
    fell_short: bool = False  # whether some run of the arm did not finish
    obstacle: Cause | None = None
    gave_up: int = 0  # the rounds in which only the arm gave up on parallel apply
    reference_gave_up: int = 0

    def of(self, method: Method) -> Sequence[Round]:
        return self.sliced if method == "sliced" else self.whole

    @property
    def rounds(self) -> list[Round]:
        return [*self.sliced, *self.whole]


@dataclass(frozen=True)
class Ruling:
    verdict: Verdict
    cause: Cause
    method: Method = "whole"


def taken_apart(gate: Gate) -> tuple[Question, Evidence]:
    rule = Rule(gate.fail_budget, gate.max_rounds, gate.least_rounds, gate.spare_rounds)
    equals = gate.kind != "gain" and not gate.by_floor
    limits = gate.agreement, gate.ceiling, gate.decisive
    question = Question(gate.threshold, rule, equals, gate.feels_waiting, *limits)
    seen = gate.whole, gate.sliced, gate.checked, gate.unable, bool(gate.shortfall), gate.obstacle
    return question, Evidence(*seen, gate.gave_up, gate.reference_gave_up)
