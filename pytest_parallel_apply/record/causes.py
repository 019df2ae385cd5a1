"""Why a question stands as it does. Code goes by these; `report/reasons.py` puts them in words."""

from enum import StrEnum, auto


class State(StrEnum):
    SHOWN = auto()
    REFUTED = auto()
    OPEN = auto()  # measured, and not decided
    UNMEASURED = auto()


class Cause(StrEnum):
    # Shown
    MET = auto()
    TOO_SMALL = auto()  # the difference is under the metric's noise

    # Refuted
    MISSED = auto()
    ERRATIC = auto()  # gross rounds recur
    FELL_SHORT = auto()  # its runs did not finish
    NOT_ENGAGED = auto()
    DIVERGED = auto()
    BROKE = auto()

    # Open
    UNCLEAR = auto()  # out of rounds, most of them on the good side
    NOISY = auto()  # most are on the wrong side, but no more so than between equal builds
    LEANS_BADLY = auto()
    IDLE_WORKERS = auto()
    UNCHECKED = auto()  # the rows were never compared
    ROUNDS_MISSING = auto()
    UNLIKE_ROUNDS = auto()  # in too few rounds did both builds apply in the same way
    WRONG_REFERENCE = auto()  # its speedup is higher than any can be
    JUDGED_AGAIN = auto()  # its rounds were drawn for another threshold or rule

    # Not measured
    NO_SECOND_BUILD = auto()
    NO_FEWER_WORKERS = auto()
    NO_FLOOR_SET = auto()
    TURNED_OFF = auto()
    CANNOT_PARALLEL = auto()
    UNSUPPORTED = auto()
    SKIPPED_BY_TEST = auto()
    CLEARED = auto()  # by the survey's counts, and perhaps by a short look at its speed
    UNTOUCHED = auto()  # it runs none of the changed code
    FEW_TABLES = auto()  # a copy with fewer sync workers already had one for each table
    NO_TIME = auto()
    SUSPECT_LEFT_OUT = auto()  # for lack of time, though the survey points at it
    STOPPED = auto()
    UNMEASURABLE = auto()
    BASELINE_BROKE = auto()
    BUILD_BROKE = auto()
    WORKLOAD_BROKE = auto()
    BOTH_BROKE = auto()
    EVIDENCE_MISSING = auto()
    REACHED_NO_GATE = auto()
    LITTLE_REACH = auto()
    NOTHING_SHOWN = auto()
    SHARD_MISSING = auto()


# A gate with one of these had nothing to compare. Any other obstacle kept it from comparing.
INAPPLICABLE = frozenset(
    {
        Cause.NO_SECOND_BUILD,
        Cause.NO_FEWER_WORKERS,
        Cause.NO_FLOOR_SET,
        Cause.TURNED_OFF,
        Cause.CANNOT_PARALLEL,
        Cause.UNSUPPORTED,
    }
)
BLOCKING = frozenset(
    {Cause.UNMEASURABLE, Cause.BASELINE_BROKE, Cause.BUILD_BROKE, Cause.WORKLOAD_BROKE}
)
