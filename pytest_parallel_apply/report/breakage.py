"""Tests that broke, grouped by their cause."""

import re
from collections import defaultdict

from ..record import Break, Cause, Outcome, Record, unique
from . import numbers, reasons

_MOST_SENTENCES = 3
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
            groups[gist(test.message)].append(test)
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
    if not broken.mended_by:
        return f"{broken.title} is undecided: {cause}"
    mend = "mend" if len(broken.mended_by) > 1 else "mends"
    return (
        f"{numbers.listed(broken.mended_by)} {mend} a failure of {broken.build} in {broken.title}, "
        f"so their speed there is undecided; {cause}"
    )


def sentences(record: Record) -> list[str]:
    found = [f"{names(tests, 3)} broke: {gist(tests[0].message)}" for tests in by_cause(record)]
    found += [
        f"{run.build} fails the correctness check {run.scenario}: {gist(reasons.of_oracle(run))}"
        for run in record.oracles
        if run.verdict == "fail"
    ]
    found += unique(map(_mended, of_the_baseline(record)))
    if (more := len(found) - _MOST_SENTENCES) > 0:
        found[_MOST_SENTENCES:] = [f"{numbers.counted(more, 'more thing')} went wrong too."]
    return found
