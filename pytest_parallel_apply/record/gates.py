"""A gate as it is saved: its question, its rounds and its verdict."""

from enum import StrEnum
from typing import Annotated, Literal

from msgspec import Meta, Struct

from .causes import Cause
from .cells import Arm, Cell

MAX_ROUNDS = 200

Verdict = Literal["pass", "fail", "inconclusive", "skipped"]
Method = Literal["whole", "sliced"]
Kind = Literal["speedup", "regression", "gain", "cost"]
Positive = Annotated[float, Meta(gt=0)]


class Standing(StrEnum):
    """How a round counts, whatever its ratio."""

    COUNTS = "full"
    NO_PASS = "weak"
    MISS = "lost"
    GROSS_MISS = "void"


class Round(Struct, frozen=True):
    """Two arms, measured together."""

    ratio: Positive
    standing: Standing = Standing.COUNTS
    idle_share: float = 0.0
    busy_ratio: float | None = None
    within_noise: bool = False
    value: float | None = None
    reference: float | None = None


class Gate(Cell, kw_only=True):
    """A question, its evidence and its verdict, as one saved row. `judging/` takes them apart."""

    kind: Kind
    metric: str = "rate"
    threshold: float
    ratios: list[Positive]
    ratio: Positive | None
    low: Positive | None
    high: Positive | None
    verdict: Verdict
    reason: str = ""
    bar: Literal["floor", "tolerance"] | None = None
    against_build: str = ""
    against_workers: int = 0
    method: Method = "whole"
    whole: list[Round] = []
    sliced: list[Round] = []
    checked: bool = True
    unable: bool = False
    fail_budget: Annotated[float, Meta(gt=0, lt=0.5)] = 0.05
    max_rounds: Annotated[int, Meta(ge=1, le=MAX_ROUNDS)] = 30
    agreement: float | None = None
    shortfall: str = ""
    blocked: bool = False
    expected: bool = False
    cause: Cause | None = None  # None until this release has judged it
    obstacle: Cause | None = None  # why it has no more rounds than it has
    detail: str = ""  # a server's or a measurement's own words on the obstacle
    own_threshold: bool = False  # whether its test gave the number, which no option replaces
    least_rounds: Annotated[int, Meta(ge=0, le=MAX_ROUNDS)] = 0
    spare_rounds: Annotated[int, Meta(ge=0, le=MAX_ROUNDS)] = 0
    # Rounds in which only one side gave up on parallel apply. Their speeds are not compared.
    gave_up: int = 0
    reference_gave_up: int = 0
    ceiling: Positive | None = None  # a higher speedup means that the serial reference is wrong
    accepted: str = ""  # the key of a known finding that has lowered its threshold, or excuses it
    usual_threshold: float | None = None  # what it would have been held to otherwise
    any_verdict: bool = False  # whether a failure that is not by its ratio is accepted
    decisive: Positive | None = None  # three rounds that are all this many times off decide

    @property
    def reference(self) -> Arm:
        return Arm(self.against_build or self.build, self.against_workers)

    @property
    def by_floor(self) -> bool:
        return self.bar == "floor" if self.bar else self.kind == "speedup"

    @property
    def feels_waiting(self) -> bool:
        """Whether time slices could hide what it is about."""
        return self.kind != "cost" or self.metric == "rate"

    @property
    def rounds(self) -> list[Round]:
        """Those of the method that decided."""
        return self.sliced if self.method == "sliced" else self.whole

    @property
    def engaged(self) -> bool:
        """Whether most rounds could count towards a pass."""
        counting = sum(r.standing == Standing.COUNTS for r in self.rounds)
        return not self.rounds or 2 * counting > len(self.rounds)
