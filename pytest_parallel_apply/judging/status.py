"""From the findings of a judged record to the exit status of its run."""

from ..record import Effect, Gate, Record, State
from . import findings
from .answers import answers, of_gate

PASSED, FAILED, INTERRUPTED, UNDECIDED = 0, 1, 2, 5
CANNOT_TELL = 125  # to git bisect


def exit_status(record: Record) -> int:
    """A run with no failing finding is green only if it has also answered all that it was asked."""
    effects = {each.effect for each in findings.of(record)}
    if Effect.FAILS in effects:
        return FAILED
    if record.state != "finished":
        return INTERRUPTED
    if Effect.UNDECIDED in effects:
        return UNDECIDED
    return PASSED if all(answer.is_green for answer in answers(record)) else UNDECIDED


def bisect_status(record: Record) -> int:
    """As `git bisect run` wants it. Only evidence against the candidate makes a commit bad."""
    faults = {each.fault for each in findings.of(record) if each.fails}
    if "machine" in faults:
        return CANNOT_TELL
    if "candidate" in faults:
        return FAILED
    return PASSED if exit_status(record) == PASSED else CANNOT_TELL


def fails(gate: Gate, strict: bool) -> bool:
    """Whether its assertion raises, even if its test expects that."""
    return of_gate(gate, strict).state == State.REFUTED
