"""Reading from the servers' logs what kind of failure a build has had."""

import re
import signal
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..errors import Diagnosis, FailureKind
from .log import normalised

_OF_VALGRIND = re.compile(r"^(?:==\d+== )?(?:valgrind|Callgrind|vex)\b[^:\n]*: .*", re.MULTILINE)
_SIGNALLED = re.compile(r"LOG:  (.*?) \(PID \d+\) was terminated by signal (\d+)(.*)")
_ABORTED = re.compile(r"^(TRAP: .*?)(?:, PID: \d+\)?)?$|\] (PANIC:  .*)", re.MULTILINE)
_ERROR = re.compile(r"^(\S+ \S+) UTC (.*?) ?\[\d+\] (ERROR|FATAL):  (.*)", re.MULTILINE)
_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM)
# A signal or a crash makes other processes log errors, so those explain the least.
_FIRST_CAUSES = (FailureKind.INSTRUMENT, FailureKind.KILLED, FailureKind.CRASH, FailureKind.ERROR)


class NodeState(NamedTuple):
    role: str
    log: str  # since all was last well
    exit_status: int | None = None  # of a postmaster that has ended by itself


def diagnose(nodes: Iterable[NodeState]) -> Diagnosis | None:
    """The failure that the others follow from, if the nodes show any."""
    found = [each for node in nodes for each in _failures(node)]
    first = min(found, key=lambda each: (_FIRST_CAUSES.index(each[1].kind), each[0]), default=None)
    return first[1] if first else None


def _failures(node: NodeState) -> Iterator[tuple[str, Diagnosis]]:
    """The first failure of each kind, with its time if that is known."""
    role = node.role
    if own := _OF_VALGRIND.search(node.log):
        yield "", Diagnosis(FailureKind.INSTRUMENT, role, normalised(own[0]), own[0])
    if aborted := _ABORTED.search(node.log):
        text = aborted[1] or aborted[2]
        yield "", Diagnosis(FailureKind.CRASH, role, normalised(text), text)
    if signalled := _SIGNALLED.search(node.log):
        process, number, name = signalled.groups()
        yield (
            "",
            _by_signal(role, int(number), f"{process} was terminated by signal {number}{name}"),
        )
    if node.exit_status is not None and node.exit_status < 0:
        text = f"the postmaster of the {role} was terminated by signal {-node.exit_status}"
        yield "", _by_signal(role, -node.exit_status, text)
    for logged in _ERROR.finditer(node.log):
        time, process, level, text = logged.groups()
        # A client's own error reaches it directly, and pgbench retries some.
        if (process, level) != ("client backend", "ERROR"):
            yield time, Diagnosis(FailureKind.ERROR, role, normalised(text), f"{level}: {text}")
            break


def _by_signal(role: str, number: int, summary: str) -> Diagnosis:
    """The signature leaves the process out, because versions name their processes differently."""
    kind = FailureKind.KILLED if number in _FROM_OUTSIDE else FailureKind.CRASH
    return Diagnosis(kind, role, f"signal {number} on the {role}", summary)
