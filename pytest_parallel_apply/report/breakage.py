"""Tests that broke, grouped by their cause."""

import re
from collections import defaultdict
from dataclasses import replace

from ..record import Break, Cause, Cell, Outcome, Record, unique
from . import numbers, reasons, wording
from .finding import Finding, Gravity

_MOST_OF_THE_BASELINE = 2
_BUILT_IN = re.compile(r"pa/test_\w+\.py::test_\w+\[(.*)]")
_BLAMED = re.compile(r"the (?:candidate|build) (.+?) is at fault: ")
_CRASH = re.compile(r"(?:LOG:  )(.*?)(?: \(PID \d+\))( was terminated by signal.*)|(TRAP: .*)")


def crash(message: str) -> str:
    """Which process died and how, if one did."""
    return "".join(next(iter(_CRASH.findall(message)), ()))


def gist(message: str) -> str:
    """The first line, with the server's crash or error in place of a pointer to its log."""
    first, *rest = message.splitlines() or [""]
    error = next((line.partition(":  ")[2] for line in rest if "ERROR:  " in line), "")
    if how := crash(message):
        first = "".join([*first.rpartition(" at fault: ")[:2], how])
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


def _cell(tests: list[Outcome], record: Record) -> Cell | None:
    """Of the plainest workload. A built-in test that has no gate names its own."""
    ids = {test.test for test in tests}
    gates = [gate for gate in record.gates if gate.test in ids and gate.blocked]
    gates.sort(key=lambda gate: (gate.obstacle != Cause.BUILD_BROKE, len(gate.workload)))
    named, blamed = _BUILT_IN.fullmatch(tests[0].test), _BLAMED.match(tests[0].message)
    if gates or not (named and blamed):
        return next(iter(gates), None)
    return Cell(build=blamed[1], workload=named[1], workers=0, test=tests[0].test)


def _error(tests: list[Outcome]) -> str:
    what = gist(tests[0].message).partition(" at fault: ")[2]
    return re.sub(r"^replication failed( in \w+)?: ", "", what)


def _broke(causes: list[list[Outcome]], record: Record) -> Finding:
    """`causes` are all of one build's, or else there is one."""
    tests, *others = causes
    found = Finding("", Gravity.BREAK, fails=True, subject="errors")
    if not (cell := _cell(tests, record)):
        return replace(found, text=f"{names(tests, 3)} broke: {gist(tests[0].message)}")
    where = wording.place(cell.workload, cell.workers)
    told = [f"In {where}, {gist(tests[0].message)}"]
    against = record.reference(build := _culprit(tests))
    if build:
        unlike = f", and {against} does not" * bool(against)
        told = [f"{build} fails in {where}{unlike}: {_error(tests)}"]
    told += [f"The same happens in {numbers.counted(len(tests) - 1, 'more test')}."] * bool(
        tests[1:]
    )
    if others:
        common, *rest = sorted(others, key=len, reverse=True)
        more = f", and with other errors in {sum(map(len, rest))} more" * bool(rest)
        count = numbers.counted(len(common), "test")
        told.append(f'It also fails with "{_error(common)[:-1]}" in {count}{more}.')
    arm = (against, cell.workers) if against else None
    return replace(found, text=" ".join(told), cell=cell.moved_to(build or cell.build), against=arm)


def _culprit(tests: list[Outcome]) -> str:
    blamed = _BLAMED.match(tests[0].message)
    return blamed[1] if blamed and tests[0].fault == "candidate" else ""


def findings(record: Record) -> list[Finding]:
    groups: dict[object, list[list[Outcome]]] = defaultdict(list)
    for tests in by_cause(record):
        groups[_culprit(tests) or id(tests)].append(tests)
    found = [_broke(causes, record) for causes in groups.values()]
    texts = _diverged(record, baseline=False)
    return found + [Finding(t, Gravity.BREAK, fails=True, subject="correctness") for t in texts]


def _diverged(record: Record, baseline: bool) -> list[str]:
    return [
        f"{run.build} fails the correctness check {run.scenario}: {gist(reasons.of_oracle(run))}"
        for run in record.oracles
        if run.verdict == "fail" and (run.build == record.baseline) == baseline
    ]


def of_the_baseline_in_words(record: Record) -> list[str]:
    """No patch is the worse for these."""
    causes: dict[str, list[Break]] = defaultdict(list)
    for broken in of_the_baseline(record):
        causes[re.sub(r"\d+", "", gist(broken.message))].append(broken)
    told = [
        _mended(first)
        + f" The same holds in {numbers.counted(len(rest), 'more test')}." * bool(rest)
        for first, *rest in causes.values()
    ] + _diverged(record, baseline=True)
    more = len(told) - _MOST_OF_THE_BASELINE
    others = [f"The baseline fails in {numbers.counted(more, 'more way')}."] * (more > 0)
    return told[:_MOST_OF_THE_BASELINE] + others
