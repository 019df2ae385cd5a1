"""Every exception that this package raises on purpose.

Error
 +- UsageError       a bad option, build or argument
 +- BuildChanged     a build was installed again in the middle of the run
 +- WorkloadError    a workload that cannot be loaded or replicated
 +- RecordError      a results file that cannot be read or merged
 +- ServerError      a server or a client program failed
 |   +- QueryError   ... in one statement
 |   +- MachineError ... for lack of disk or memory
 |   +- Killed       ... because something outside this run sent it a signal
 +- InstrumentError  Valgrind failed, or gave no reading
 +- InvalidDrain     apply failed
 |   +- Hang         ... by standing still
 |   +- WrongRows    ... by losing a change, or by committing out of order
 +- CheckFailed      a gate or the oracle said no (also an AssertionError)
"""

from collections.abc import Mapping, Sequence
from enum import StrEnum, auto
from typing import Literal, NamedTuple

Fault = Literal["candidate", "baseline", "workload", "machine"]


class FailureKind(StrEnum):
    """The ways in which a build can fail to run a workload."""

    CRASH = auto()  # a signal that dumps core, a failed assertion or a PANIC
    WRONG_ROWS = auto()
    ERROR = auto()
    HANG = auto()
    SQL = auto()  # the workload's own SQL was refused
    KILLED = auto()  # by a signal from outside, as from the OOM killer
    INSTRUMENT = auto()


class Diagnosis(NamedTuple):
    """What a server's log says of a failure."""

    kind: FailureKind
    node: str  # its role, such as "subscriber"
    signature: str  # the same whenever this failure happens, on any build
    summary: str  # one line for a reader


class Error(Exception):
    """The base of this package's exceptions. The message is written for the user."""

    kind = FailureKind.ERROR  # unless a `diagnosis` knows better
    build: str | None = None  # the label of the build on which it happened
    workload: str | None = None  # the one at work, where several share a database
    diagnosis: Diagnosis | None = None
    fault: Fault | None = None
    blamed = False  # whether the message says whose it is
    suspicion = ""  # what in the workload could have caused it
    files: Mapping[str, str] = {}  # that lead up to it, if its workload's own would not
    also: Sequence["Error"] = ()  # what other builds raised at the same time

    def reword(self, message: str) -> None:
        self.args = (message,)


class UsageError(Error):
    pass


class BuildChanged(Error):
    pass


class WorkloadError(Error):
    kind = FailureKind.SQL


class RecordError(Error):
    pass


class ServerError(Error):
    pass


class QueryError(ServerError):
    def __init__(self, node: str, cause: str, query: str, sqlstate: str | None = None) -> None:
        super().__init__(f"{node}: {cause}\n  in: {' '.join(query.split())[:300]}")
        self.cause = cause
        self.sqlstate = sqlstate  # None if the connection failed


class MachineError(ServerError):
    fault = "machine"


class Killed(ServerError):
    kind = FailureKind.KILLED


class InstrumentError(Error):
    kind = FailureKind.INSTRUMENT


class InvalidDrain(Error):
    pass


class Hang(InvalidDrain):
    kind = FailureKind.HANG
    lock = ""  # the kind of lock that the leader waits for, if all processes stand still


class WrongRows(InvalidDrain):
    kind = FailureKind.WRONG_ROWS


class CheckFailed(Error, AssertionError):
    pass
