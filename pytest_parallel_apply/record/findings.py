"""What went wrong in a run, and what the judge made of all that was observed."""

from enum import StrEnum, auto
from typing import Literal

from msgspec import Struct

from ..errors import FailureKind, Fault
from .cells import Arm, Cell

# How a workload comes from that of its test. "smaller" stands for any other size.
Derived = Literal["", "shrunk", "smaller"]
_OF_THEIR_OWN = ("workers", "large", "long")
_NOTHING = 1e-9
KEYS_OF_GATES = ("speed", "regression", "speedup", "cost", "gain")  # their first words


def part_of_the_survey(instrument: str) -> str:
    """Empty for the first, serial part. What two parts observe is never compared."""
    return instrument if instrument in _OF_THEIR_OWN else ""


class Message(Struct, kw_only=True):
    """One kind of line in a server's log. `text` is `example` without its numbers and names."""

    level: str
    text: str
    example: str
    count: int
    rare: bool = False  # no warning, and logged for fewer than half of the transactions

    @property
    def is_warning(self) -> bool:
        return self.level == "WARNING"


class Failure(Cell, kw_only=True):
    """One time that a build could not run a workload. It is an observation, and blames nobody."""

    kind: FailureKind
    signature: str  # equal for two failures of one cause, on any build
    summary: str  # one line for a reader
    message: str
    node: str = ""
    attempt: int = 1  # 2 for this build's second failure here, and so on
    instrument: str = ""  # of the survey
    in_company: bool = False  # whether other workloads shared its database
    named: bool = False  # whether the user asked for this workload
    own_sql: bool = False  # whether the user wrote it
    suspicion: str = ""  # what in the workload could have caused it
    expected: bool = False  # whether its test caught the error
    steady: bool = False  # whether it came in every try, beside a build that has it only seldom
    derived: Derived = ""


class Known(Struct, frozen=True, forbid_unknown_fields=True):
    """A finding that a team has accepted."""

    key: str
    size: float | None = None  # it fails again when it grows beyond this
    test: str = ""  # that showed it
    note: str = ""
    # The size of a leak or a peak in each of these. In any other, `size` holds, or else nothing.
    cells: dict[str, float] = {}
    function: str = ""  # that adds most to an accepted count of instructions

    def __hash__(self) -> int:
        return hash(self.key)

    @property
    def is_of_a_gate(self) -> bool:
        return self.key.partition(":")[0] in KEYS_OF_GATES


class FindingKind(StrEnum):
    """The gravest come first."""

    FAILURE = auto()  # a build could not run a workload
    ERROR = auto()  # a test ended in some other error, or a check failed
    STALL = auto()  # an event takes effect late or never, or an idle pair is not idle
    MESSAGE = auto()
    LEAK = auto()
    MEMORY = auto()
    INSTRUCTIONS = auto()
    CPU = auto()  # CPU time in the survey, where nothing is counted; only timing can fail it
    FUNCTION = auto()  # the instructions of one changed function
    SLEEP = auto()
    TRADE = auto()  # system calls or bytes, more of which can pay
    SPEED = auto()
    COST = auto()  # of a timed run
    THRESHOLD = auto()  # the verdict of a gate that no other finding accounts for
    IDLE_WORKERS = auto()


class Side(StrEnum):
    WORSE = auto()
    BETTER = auto()
    SHARED = auto()  # both builds have it
    ONCE = auto()  # it did not happen again


class Effect(StrEnum):
    """What a finding does to the exit status. The mildest comes first."""

    NONE = auto()
    UNDECIDED = auto()
    FAILS = auto()


class Finding(Cell, kw_only=True):
    """One thing that the judge found. Its cell is the place where it shows best."""

    kind: FindingKind
    side: Side
    key: str = ""  # the same from run to run, whatever the builds are called
    effect: Effect = Effect.NONE
    fault: Fault | None = None  # of a finding that fails; None if that cannot be told
    against: str = ""  # the build that it is held against; none for a lone one
    against_workers: int = 0
    metric: str = ""
    before: float = 0.0
    after: float = 0.0
    name: str = ""  # of a memory context, or the text of a message
    message: Message | None = None
    failure: Failure | None = None
    gate: int | None = None  # its place in the record's list
    causes: list[tuple[str, float]] = []  # the functions or calls that changed most that way
    confirmed: bool = True
    needs_company: bool = False  # whether it shows only beside other workloads
    derived: Derived = ""
    also: list["Finding"] = []  # the same cause in other workloads
    instrument: str = ""  # the survey's, that saw it
    in_workers: bool = False  # whether it is a leak of the parallel workers
    calls: tuple[float, float] | None = None  # of a function in a transaction, before and after
    share: float = 0.0  # what a function adds to all instructions; a message's rate
    stalls: tuple[float, float] | None = None  # as in a sample
    accepted: str = ""  # the key of the entry that accepts it
    comes_with: str = ""  # the key of a graver finding, if it shows only where that one does

    @property
    def reference(self) -> Arm:
        return Arm(self.against or self.build, self.against_workers)

    @property
    def fails(self) -> bool:
        return self.effect == Effect.FAILS

    @property
    def is_shrunk(self) -> bool:
        return self.derived == "shrunk"

    @property
    def size(self) -> float:
        """The larger figure over the smaller, or the figure that both builds have."""
        low, high = sorted((self.before, self.after))
        return high if self.side == Side.SHARED else high / max(low, _NOTHING)

    @property
    def places(self) -> list["Finding"]:
        return [self, *self.also]
