"""From the answers of a judged record to the exit status of its run."""

from ..record import Gate, Record, State
from .answers import answers, of_gate

PASSED, FAILED, INTERRUPTED, UNDECIDED = 0, 1, 2, 5
CANNOT_TELL = 125  # to git bisect


def exit_status(record: Record) -> int:
    found = answers(record)
    if any(answer.is_red for answer in found):
        return FAILED
    if record.state != "finished":
        return INTERRUPTED
    return PASSED if all(answer.is_green for answer in found) else UNDECIDED


def bisect_status(record: Record) -> int:
    """As `git bisect run` wants it. Only evidence against the candidate makes a commit bad."""
    if any(test.fault == "machine" for test in record.tests):
        return CANNOT_TELL
    if any(answer.is_red and answer.against_candidate for answer in answers(record)):
        return FAILED
    return PASSED if exit_status(record) == PASSED else CANNOT_TELL


def fails(gate: Gate, strict: bool) -> bool:
    """Whether its assertion raises, even if its test expects that."""
    return of_gate(gate, strict).state == State.REFUTED
