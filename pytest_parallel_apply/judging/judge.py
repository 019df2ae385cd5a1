"""The judge: the one way from what was observed to what was found."""

from ..record import Record
from . import failures, findings
from .policy import Policy, with_verdicts


def judge(record: Record, policy: Policy | None = None) -> Record:
    """A copy of `record` with its verdicts and its findings. `policy` adds to the record's own."""
    judged = with_verdicts(record, policy or Policy())
    judged.findings = findings.find(judged)
    judged.breaks = failures.breaks(judged.findings, judged)
    return judged
