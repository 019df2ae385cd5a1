"""Tests that broke, grouped by their cause."""

import re
from collections import defaultdict

from ..record import Break, Cause, Outcome, Record, unique
from . import numbers, reasons, wording
from .finding import Finding, Gravity

_CRASH = re.compile(r"(?:LOG:  )(.*?)(?: \(PID \d+\))( was terminated by signal.*)|(TRAP: .*)")


def gist(message: str) -> str:
    """The first line, with the server's crash or error in place of a pointer to its log."""
    first, *rest = message.splitlines() or [""]
    error = next((line.partition(":  ")[2] for line in rest if "ERROR:  " in line), "")
    if crashes := _CRASH.findall(message):
        first = "".join([*first.rpartition(" at fault: ")[:2], *crashes[0]])
    elif error and first.endswith(":"):
        first = f"{first.rpartition(';')[0] or first[:-1]}: {error}"
    return f"{first[:200].rstrip(':.')}."


def by_cause(record: Record) -> list[list[Outcome]]:
    """Crashes come first."""
    groups: dict[str, list[Outcome]] = defaultdict(list)
    for test in record.tests:
        if test.outcome == "error":
            groups[re.sub(r"\d+", "", gist(test.message))].append(test)
    return sorted(groups.values(), key=lambda tests: not _CRASH.search(tests[0].message))


def names(tests: list[Outcome], most: int) -> str:
    return numbers.listed(unique(test.test.rpartition("::")[2] for test in tests), most)


def of_the_baseline(record: Record) -> list[Break]:
    """An earlier release kept these only in its gates."""
    return record.breaks or [
        Break(
            build=gate.against_build,
            workload=gate.workload,
            workers=gate.workers,
            variant=gate.variant,
            message=gate.reason.partition(": ")[2],
        )
        for gate in record.gates
        if gate.obstacle == Cause.BASELINE_BROKE
    ]


def _mended(broken: Break) -> str:
    cause = f"the baseline {broken.build} is at fault: {gist(broken.message)}"
    where = wording.place(broken.workload, broken.workers)
    if not broken.mended_by:
        return f"{where} is undecided: {cause}"
    mend = "mend" if len(broken.mended_by) > 1 else "mends"
    return (
        f"{numbers.listed(broken.mended_by)} {mend} a failure of {broken.build} in {where}, "
        f"so their speed there is undecided; {cause}"
    )


def _broke(tests: list[Outcome], record: Record) -> Finding:
    ids = {test.test for test in tests}
    gates = [gate for gate in record.gates if gate.test in ids and gate.blocked]
    gates.sort(key=lambda gate: (gate.obstacle != Cause.BUILD_BROKE, len(gate.workload)))
    places = unique(wording.place(gate.workload, gate.workers) for gate in gates)
    if not gates:
        text = f"{names(tests, 3)} broke: {gist(tests[0].message)}"
        return Finding(text, Gravity.BREAK, fails=True, subject="errors")
    cell = gates[0]
    what = gist(next(test.message for test in tests if test.test == cell.test))
    text = f"In {places[0]}, {what}"
    if cell.obstacle == Cause.BUILD_BROKE and cell.against_build not in ("", cell.detail):
        what = what.partition(" at fault: ")[2].removeprefix("replication failed: ") or what
        text = f"{cell.detail} fails in {places[0]}, and {cell.against_build} does not: {what}"
    text += f" The same happens in {numbers.counted(len(places) - 1, 'more test')}." * (
        len(places) > 1
    )
    return Finding(
        text, Gravity.BREAK, fails=True, subject="errors", cell=cell, against=cell.reference
    )


def findings(record: Record) -> list[Finding]:
    found = [_broke(tests, record) for tests in by_cause(record)]
    texts = [
        f"{run.build} fails the correctness check {run.scenario}: {gist(reasons.of_oracle(run))}"
        for run in record.oracles
        if run.verdict == "fail"
    ]
    found += [Finding(t, Gravity.BREAK, fails=True, subject="correctness") for t in texts]
    causes = {gist(broken.message): broken for broken in reversed(of_the_baseline(record))}
    return found + [
        Finding(_mended(broken), Gravity.BREAK, fails=True, subject="errors")
        for broken in reversed(causes.values())
    ]
