"""Builds that failed and tests that ended in an error, in words. One cause is told once."""

import re
from collections import defaultdict
from collections.abc import Sequence

from ..errors import FailureKind
from ..judging import failures, findings
from ..postgres.diagnosis import NodeState, diagnose
from ..postgres.log import normalised
from ..record import Effect, Failure, Finding, FindingKind, Outcome, Record, Side, unique
from . import numbers, reasons, wording
from .account import Account, Gravity

_LONGEST_CAUSE = 200
_FROM_THE_LOG = re.compile(r"(?:ERROR|FATAL|PANIC): ")
_LOGGED_ERROR = re.compile(r"(?:ERROR|FATAL):  .*")


def accounts(record: Record) -> list[Account]:
    """Of what fails the run, or may be a candidate's fault."""
    found = [
        Account(
            sentence(group, record),
            Gravity.BREAK,
            fails=group[0].fails,
            subject="errors",
            cell=group[0],
            against=group[0].reference if group[0].against else None,
        )
        for group in by_cause(record)
        if group[0].side == Side.WORSE or group[0].fails
    ]
    others: dict[str, list[Finding]] = defaultdict(list)
    for each in findings.of(record):
        if each.kind == FindingKind.ERROR and not each.accepted:
            others[_what_ended(each, record)].append(each)
    crashes_first = sorted(others.items(), key=lambda each: "by signal" not in each[0])
    for what, group in crashes_first:
        tests = numbers.listed(unique(_name(each) for each in group), 3)
        found.append(Account(f"{tests} broke: {what}", Gravity.BREAK, fails=True, subject="errors"))
    return found


def of_no_candidate(record: Record, *sides: Side) -> list[str]:
    """No patch is the worse for these: the baseline's own, those of both, or those seen once.

    One that leaves the run undecided comes first, since reports have room for only a few.
    """
    groups = [group for group in by_cause(record) if group[0].side in sides and not group[0].fails]
    groups.sort(key=lambda group: (group[0].effect == Effect.NONE, sides.index(group[0].side)))
    return [sentence(group, record) for group in groups]


def by_cause(record: Record) -> list[list[Finding]]:
    """Crashes come first, and within a group the plainest workload."""
    groups: dict[object, list[Finding]] = defaultdict(list)
    for each in findings.of(record):
        if each.failure and not each.accepted:
            cause = each.failure.signature
            if each.failure.kind == FailureKind.HANG:  # a crawl and a standstill are told apart
                cause = normalised(each.failure.summary)
            groups[each.side, each.effect, each.build, cause].append(each)
    plainest = (
        sorted(g, key=lambda f: (not f.is_shrunk, len(f.workload))) for g in groups.values()
    )
    return sorted(plainest, key=lambda group: list(FailureKind).index(_failure(group[0]).kind))


def _failure(finding: Finding) -> Failure:
    assert finding.failure
    return finding.failure


def _where(finding: Finding) -> str:
    if finding.family == "oracle":
        return f'the correctness check "{finding.workload}"'
    if finding.family == "event":
        return f"the event {finding.workload}"
    return wording.place(finding.workload, finding.workers)


def sentence(group: Sequence[Finding], record: Record) -> str:
    """Who failed and where, and then how."""
    first, where = group[0], _where(group[0])
    if more := len({each.test for each in group}) - 1:
        where += f" (and in {numbers.counted(more, 'more test')})"
    told = [_who_failed(first, where, record), _how(_failure(first), record)]
    if first.needs_company and first.side == Side.WORSE:
        told.append("It does so only beside other workloads in the same database.")
    return " ".join(told)


def _who_failed(finding: Finding, where: str, record: Record) -> str:
    failure, build, other = _failure(finding), finding.build, finding.against
    verb, does = ("crash", "crashes") if failure.kind == FailureKind.CRASH else ("fail", "fails")
    if failure.kind == FailureKind.HANG and finding.family == "oracle":
        verb, does = "time out", "times out"  # "fails" would be read as wrong rows
    if finding.fault in ("machine", "workload"):
        return f"In {where}, the {finding.fault} is at fault."
    if finding.side == Side.SHARED and not _recurred(finding, record):
        if failures.lacks_a_second_try(failure, record):
            return f"Both {other} and {build} failed in {where}, and no time was left to try again."
        return f"Both {other} and {build} failed once in {where}, but passed a second try."
    if finding.side == Side.SHARED:
        return f"Both {other} and {build} {verb} in {where}, so they could not be compared there."
    if finding.side == Side.ONCE and failure.kind == FailureKind.KILLED:
        return f"Something outside this run killed a process in {where}, which then ran again."
    if finding.side == Side.ONCE and failures.lacks_a_second_try(failure, record):
        return f"{build} failed in {where}, and no time was left to try it again."
    if finding.side == Side.ONCE:
        return f"{build} failed once in {where}, but passed a second try."
    if finding.side == Side.BETTER:
        return _mended(finding, where, record)
    if failure.steady and not finding.fails:
        return f"{build} {does} in every try of {where}, and {other} only in some."
    if not finding.fails:
        return f"{build} and {other} both fail in {where}, but not alike."
    return f"{build} {does} in {where}{f', and {other} does not' if other else ''}."


def _how(failure: Failure, record: Record) -> str:
    summary = failure.summary[:_LONGEST_CAUSE].rstrip(":.")
    if _FROM_THE_LOG.match(summary):
        return f'The log has "{summary}".'
    return wording.as_a_sentence(summary, record)


def _recurred(finding: Finding, record: Record) -> bool:
    place = finding.test, finding.workload
    return failures.recurs([f for f in record.failures if (f.test, f.workload) == place])


def _mended(finding: Finding, where: str, record: Record) -> str:
    blamed = f"the baseline {finding.build} is at fault."
    own = (b for b in record.breaks if (b.test, b.workload) == (finding.test, finding.workload))
    if not (sound := next((each.mended_by for each in own), [])):
        return f"{where} is undecided: {blamed}"
    return (
        f"{numbers.listed(sound)} {'mend' if sound[1:] else 'mends'} a failure of {finding.build} "
        f"in {where}, so their speed there is undecided; {blamed}"
    )


def _name(finding: Finding) -> str:
    if finding.family == "oracle":
        return f"On {finding.build}, {_where(finding)}"
    return finding.test.rpartition("::")[2]


def _what_ended(finding: Finding, record: Record) -> str:
    if finding.family == "oracle":
        runs = (r for r in record.oracles if (r.test, r.build) == (finding.test, finding.build))
        return gist(reasons.of_oracle(next(runs)))
    return gist(next(each.message for each in errors(record) if each.test == finding.test))


def errors(record: Record) -> list[Outcome]:
    """The tests whose outcome is itself a finding."""
    tests = {each.test for each in findings.of(record) if each.kind == FindingKind.ERROR}
    return [t for t in record.tests if t.test in tests and t.outcome in ("error", "not run")]


def by_gist(record: Record) -> list[list[Outcome]]:
    groups: dict[str, list[Outcome]] = defaultdict(list)
    for each in errors(record):
        groups[gist(each.message)].append(each)
    return list(groups.values())


def gist(message: str) -> str:
    """The first line, with the server's crash or error in place of a pointer to its log."""
    first, _, log = message.partition("\n")
    crash, error = diagnose([NodeState("", log)]), _LOGGED_ERROR.search(log)
    if logged := crash.summary if crash else error and error[0]:
        first = f"{first.rpartition(';')[0] or first.rstrip(':')}: {logged}"
    return f"{first[:_LONGEST_CAUSE].rstrip(':.')}."
