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


@dataclass(frozen=True)
class Evidence:
    whole: Sequence[Round] = ()
    sliced: Sequence[Round] = ()
    checked: bool = True  # whether the arm's rows were compared with the publisher's
    unable: bool = False  # whether the build cannot apply the cell in parallel
    fell_short: bool = False  # whether some run of the arm did not finish
    obstacle: Cause | None = None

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
    question = Question(gate.threshold, rule, equals, gate.feels_waiting, gate.agreement)
    seen = gate.whole, gate.sliced, gate.checked, gate.unable, bool(gate.shortfall), gate.obstacle
    return question, Evidence(*seen)
