"""One thing that a run found, as every report tells it."""

from dataclasses import dataclass, field
from enum import IntEnum, auto

from ..judging.ratios import Row
from ..record import Cell


class Gravity(IntEnum):
    """The gravest first."""

    BREAK = auto()
    STALL = auto()
    MESSAGE = auto()
    LEAK = auto()
    SPEED = auto()
    MEMORY = auto()
    INSTRUCTIONS = auto()
    COST = auto()


@dataclass(frozen=True)
class Line:
    """A row of the table of findings. The ratios are `after` over `before`."""

    measure: str
    against: str
    build: str
    row: Row
    workers: int
    before: str
    after: str
    ratios: tuple[float | None, float | None, float | None] = None, None, None  # with its interval
    digits: int = 2
    verdict: str = ""
    side: str = ""  # worse or better, if it stands out from the noise


@dataclass(frozen=True)
class Account:
    text: str
    gravity: Gravity
    worse: bool = True
    fails: bool = False
    size: float = 0.0  # the logarithm of a ratio
    subject: str = ""  # what it is about, in a few words
    cell: Cell | None = None  # where it shows best
    against: tuple[str, int] | None = None  # the build and the workers that it is held against
    lines: list[Line] = field(default_factory=list)  # the one of `cell` first
    functions: list[tuple[str, float]] = field(default_factory=list)  # instructions gained
    passed_by: str = ""  # "tolerance" or "floor", if it passed a gate with one
    describes: bool = False  # whether `text` says what the workload of `cell` is
