"""Which of a survey's findings is to be shrunk next. Each is shrunk once."""

from collections.abc import Mapping, Sequence

from ..judging import known
from ..record import Finding, FindingKind, Known, Side
from ..survey.facts import Instrument, instrument_for, part_of
from ..workloads.composed.naming import Parts
from ..workloads.composed.workload import Composed
from .observations import Subject


class ToShrink:
    """`subjects` are the survey's, by their name and part. Findings come with the gravest first."""

    def __init__(
        self, subjects: Mapping[tuple[str, Instrument], Subject], accepted: Sequence[Known]
    ) -> None:
        self._subjects, self._accepted = subjects, accepted
        self._taken: set[str] = set()

    def dearest_function(self, found: Sequence[Finding]) -> tuple[Finding, Subject] | None:
        """The changed function whose own cost rose most, while nothing fails."""
        dearer = self._new_costs(found, FindingKind.FUNCTION)
        if not dearer or any(each.fails for each in found):
            return None
        dearest = max(dearer, key=lambda each: each.share)
        return dearest, self._subjects[_place(dearest)]

    def passing_count(self, found: Sequence[Finding]) -> Finding | None:
        """More instructions may pass in a mix of features, and fail in the few that matter."""
        if any(each.fails for each in found):
            return None
        return next(iter(self._new_costs(found, FindingKind.INSTRUCTIONS)), None)

    def _new_costs(self, found: Sequence[Finding], kind: FindingKind) -> list[Finding]:
        """An accepted cost would only fail in one more workload, which no file could list."""
        costs = (each for each in self._open(found) if each.kind == kind)
        return [each for each in costs if not known.has_an_accepted_cause(each, self._accepted)]

    def gravest(self, found: Sequence[Finding]) -> Finding | None:
        """One that fails, or more CPU time in a workload that timing has failed."""
        slower = {each.workload for each in found if each.fails and each.family == "drain"}
        for each in self._open(found):
            if each.fails or (each.kind == FindingKind.CPU and each.workload in slower):
                return each
        return None

    def take(self, finding: Finding) -> tuple[Subject, list[Parts]]:
        """Where it showed, and the features of the other workloads that show it."""
        self._taken.add(_cause(finding))
        alike = [each.parts for each in map(self._composed, finding.also) if each]
        return self._subjects[_place(finding)], alike

    def _open(self, found: Sequence[Finding]) -> list[Finding]:
        """Good news is not worth the user's time."""
        return [
            each
            for each in found
            if each.side == Side.WORSE and each.confirmed and each.family == "survey"
            if not (each.derived or each.comes_with or each.needs_company or each.accepted)
            if each.kind != FindingKind.THRESHOLD and each.fault != "machine"
            if _cause(each) not in self._taken and self._composed(each)
        ]

    def _composed(self, finding: Finding) -> Composed | None:
        subject = self._subjects.get(_place(finding))
        workload = subject.recipe.workload if subject else None
        return workload if isinstance(workload, Composed) else None


def _place(finding: Finding) -> tuple[str, Instrument]:
    return finding.workload, part_of(instrument_for(finding))


def _cause(finding: Finding) -> str:
    return finding.failure.signature if finding.failure else finding.key
