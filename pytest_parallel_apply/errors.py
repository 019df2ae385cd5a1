"""Every exception that this package raises on purpose.

Error
 +- UsageError       a bad option, build or argument
 +- WorkloadError    a workload that cannot be loaded or replicated
 +- RecordError      a results file that cannot be read or merged
 +- ServerError      a server or a client program failed
 |   +- QueryError   ... in one statement
 |   +- MachineError ... for lack of disk or memory
 +- InvalidDrain     apply failed, hung, or left the wrong rows
 +- CheckFailed      a gate or the oracle said no (also an AssertionError)
"""

from collections.abc import Sequence
from typing import Literal

Fault = Literal["candidate", "baseline", "workload", "machine"]


class Error(Exception):
    """The base of this package's exceptions. The message is written for the user."""

    build: str | None = None  # the label of the build on which it happened
    fault: Fault | None = None
    blamed = False  # whether the message says whose it is
    suspicion = ""  # what in the workload could have caused it
    also: Sequence["Error"] = ()  # what other builds raised at the same time

    def reword(self, message: str) -> None:
        self.args = (message,)


class UsageError(Error):
    pass


class WorkloadError(Error):
    pass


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


class InvalidDrain(Error):
    pass


class CheckFailed(Error, AssertionError):
    pass
