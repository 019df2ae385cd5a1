"""Which findings are accepted. One that has grown beyond its accepted size is not."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from msgspec.structs import replace

from ..record import Cell, Failure, Finding, FindingKind, Gate, Known, Record

# How many times its accepted size a finding may have. Each is about what that figure repeats to.
_MARGINS = {
    FindingKind.LEAK: 1.1,
    FindingKind.MEMORY: 1.25,
    FindingKind.STALL: 1.5,
    FindingKind.MESSAGE: 2,
}
_MOST_SECONDS = 1  # beyond an accepted stall, so that it cannot turn into a wait without an end
_GATE_MARGIN, _WITH_WORKERS = 1.1, 1.3
# Workers that are so many times slower mostly wait. Only serial apply feels the machine's pace.
_GROSS, _GROSS_WITH_WORKERS = 3, 1.5
_RESERVE, _RESERVE_OF_A_COUNT = 1.04, 1.01  # times a threshold; a ratio below that is at risk
_LEAK_WITH_WORKERS = 2  # a worker that ends takes its part of a leak with it
_TIMED_PEAK = 2  # it may grow with the backlog, whose length is fitted to the machine's pace
_OF_SPEED = re.compile(r"^(speed|regression|speedup):")


def matching(key: str, known: Iterable[Known]) -> Iterator[Known]:
    key = _OF_SPEED.sub("speed:", key)
    return (each for each in known if _pattern(each.key).fullmatch(key))


@cache
def _pattern(key: str) -> re.Pattern[str]:
    return re.compile(re.escape(_OF_SPEED.sub("speed:", key)).replace(r"\*", ".*"), re.DOTALL)


def entry_for(key: str, known: Iterable[Known]) -> str:
    """The key of an entry that accepts a finding which has no size."""
    return next((each.key for each in matching(key, known)), "")


def _main_cause(finding: Finding) -> str:
    return finding.name or next((name for name, _ in finding.causes), "")


def main_function(finding: Finding) -> str:
    """The function that adds most to a count of instructions."""
    is_counted = finding.kind in (FindingKind.INSTRUCTIONS, FindingKind.FUNCTION)
    return _main_cause(finding) if is_counted else ""


def has_an_accepted_cause(finding: Finding, known: Iterable[Known]) -> bool:
    """Whether its main function is that of an accepted count, in whichever workload."""
    function = main_function(finding)
    alike = (each for each in known if each.key.endswith(f":{finding.metric}"))
    return bool(function) and any(each.function == function for each in alike)


def key_of_a_cause(finding: Finding) -> str:
    """It names no workload, since another may be picked to confirm it."""
    return ":".join(filter(None, [finding.kind, finding.metric, _main_cause(finding)]))


def key_of_a_failure(failure: Failure) -> str:
    return f"failure:{failure.family}:{failure.title}:{failure.signature}"


def key_of_a_cell(kind: str, cell: Cell, metric: str, against_workers: int) -> str:
    key = f"{kind}:{cell.family}:{cell.title}:{metric}"
    return key if against_workers == cell.workers else f"{key}:against-w{against_workers}"


def key_of_a_gate(gate: Gate) -> str:
    kind = "speed" if gate.kind in ("regression", "speedup") and not gate.agreement else gate.kind
    return key_of_a_cell(kind, gate, gate.metric, gate.against_workers)


def size_of(finding: Finding) -> float:
    """A message's is its rate, since runs differ in their length."""
    return finding.share if finding.kind == FindingKind.MESSAGE else finding.after


def accept(faults: Iterable[Finding], record: Record) -> None:
    """Mark the leaks, messages, peaks and stalls that are accepted. They need no confirming."""
    if not record.known:
        return
    unlistable = tried_to_explain(record)
    for fault in faults:
        for entry in matching(key_of_a_cause(fault), record.known):
            # What the leader leaks without workers, it may leak with them too.
            cells = (fault.id, f"{fault.workload}-w0")
            size = max((entry.cells[c] for c in cells if c in entry.cells), default=entry.size or 0)
            if fault.workload in unlistable:
                size = max([size, *entry.cells.values()])
            if size_of(fault) <= _limit(fault, size):
                fault.accepted, fault.confirmed = entry.key, True


def tried_to_explain(record: Record) -> set[str]:
    """The workloads that ran only to explain some finding. No file could list them beforehand."""
    derived = {each.workload for each in record.samples if each.derived}
    return derived - {each.workload for each in record.samples if not each.derived}


def _limit(finding: Finding, size: float) -> float:
    margin = _MARGINS[finding.kind]
    if finding.workers and finding.kind == FindingKind.LEAK:
        margin = _LEAK_WITH_WORKERS
    elif finding.kind == FindingKind.MEMORY and finding.family != "survey":
        margin = _TIMED_PEAK
    elif finding.workers:
        margin = max(margin, _WITH_WORKERS)
    if finding.metric.endswith("_time"):
        return min(margin * size, size + _MOST_SECONDS)
    return margin * size


def is_at_risk(gate: Gate) -> bool:
    """Whether its ratio misses the usual threshold, or would now and then in another run."""
    reserve = _RESERVE_OF_A_COUNT if gate.agreement else _RESERVE
    usual = gate.usual_threshold or gate.threshold
    return gate.ratio is not None and gate.ratio < max(usual, min(1, usual * reserve))


def _lowest_ratio(size: float, workers: int) -> float:
    margin = _GATE_MARGIN
    if workers:
        margin = _GROSS_WITH_WORKERS if size > _GROSS else _WITH_WORKERS
    return round(1 / size / margin, 6)


def held_to(known: Sequence[Known], gate: Gate) -> Gate:
    """An accepted slowdown lowers the gate's threshold to a little below itself.

    A gate can fail though its ratio passes, as when a build gives up on parallel apply. A key that
    ends in ":verdict" accepts that.
    """
    if not known:
        return gate
    key, usual = key_of_a_gate(gate), gate.usual_threshold or gate.threshold
    for each in matching(key, known):
        if each.size and (lowest := _lowest_ratio(each.size, gate.workers)) < gate.threshold:
            gate = replace(gate, threshold=lowest, usual_threshold=usual, accepted=each.key)
    of_verdicts = (each for each in known if each.key.endswith(":verdict"))
    if entry := entry_for(f"{key}:verdict", of_verdicts):
        gate = replace(gate, accepted=gate.accepted or entry, any_verdict=True)
    return gate
