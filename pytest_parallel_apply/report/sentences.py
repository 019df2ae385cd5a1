"""One finding in words, for the message of a test."""

from ..record import Finding, Record
from . import breaks, difference_sentences


def of_a_finding(finding: Finding, record: Record) -> str:
    """For a failure, a leak, a log message or a peak of memory."""
    if finding.failure:
        return breaks.sentence([finding], record)
    text = difference_sentences.sentence(finding, record)
    return text if finding.confirmed else f"not confirmed on its own: {text}"
