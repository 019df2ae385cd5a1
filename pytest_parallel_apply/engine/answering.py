"""Handing each test its part of a survey, once."""

from msgspec.structs import replace

from ..judging import differences, failures, findings
from ..judging.status import fails
from ..record import Record, Sample
from ..report import failures as failure_words
from ..workloads import export
from .attempts import Unsupported, first_failing
from .context import Context
from .observations import Subject
from .survey import Survey


class Answers:
    """A test may fail before the survey is done. What comes later is left for `rest`."""

    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        self._given: set[object] = set()
        self._asked: set[str] = set()

    def failing_tests(self) -> list[str]:
        """Those that are sure to fail already, but for the ones that have been told."""
        every = (p for each in findings.find(self.survey.record()) for p in each.places)
        failing = (each.test for each in every if each.fails and each.confirmed)
        return [test for test in dict.fromkeys(failing) if test not in self._asked]

    def was_measured(self, name: str) -> bool:
        seen = self.survey.observations.of(self.survey.planned[name])
        return bool(seen.samples or seen.attempts.failures or seen.lost or self.survey.error)

    def tell(self, context: Context, subject: Subject, is_over: bool) -> list[Sample]:
        """Raise for a failure or a failed gate. The test raises for any other finding itself."""
        self._asked.add(subject.test)
        record, observations = self._news(subject.test, is_over), self.survey.observations
        context.parts.append(lambda: record)
        for each in self._of(subject.test):
            own = replace(record, failures=observations.of(each).attempts.failures)
            if failing := first_failing(failures.findings(own)):
                raise context.error_for(failing, observations.of(each).attempts)
        if failed := [gate for gate in record.gates if fails(gate, context.policy.strict)]:
            lines = failure_words.messages(failed, context.earlier, context.observed())
            raise context.check_failed(lines)
        if self.survey.error and not any(each.fails for each in findings.find(record)):
            raise context.blame(self.survey.error)
        if not observations.able(subject.recipe):
            raise Unsupported(subject.recipe.too_old(observations.labels[0]))
        if not (record.samples or record.gates or record.failures):
            context.unmeasured = observations.cannot_count or "no instrument could measure it"
        return record.samples

    def rest(self, is_over: bool) -> list[Record]:
        """What no test has been told. A run that was stopped has only what failed by then."""
        tests = dict.fromkeys(each.test for each in self.survey.subjects)
        return [self._news(test, is_over) for test in tests]

    def _of(self, test: str) -> list[Subject]:
        return [each for each in self.survey.subjects if each.test == test]

    def _news(self, test: str, is_over: bool) -> Record:
        subjects = self._of(test)
        record = self.survey.record(subjects)
        differing = differences.of_record(record)
        shown = {each.workload for each in differing if each.confirmed}
        shown |= {each.workload for each in record.failures}
        for subject in subjects:
            if subject.name in shown:
                record.attachments |= export.attachments(subject.recipe)
            if files := self.survey.observations.of(subject).attempts.files:
                record.attachments[subject.name] = dict(files)
        # Counts by function are most of a record, and say nothing where the builds do not differ.
        metrics = {each.metric for each in differing}
        metrics |= {gate.metric for gate in record.gates if gate.verdict != "pass"}
        record.samples = [
            sample if metrics & sample.values.keys() else replace(sample, functions={}, syscalls={})
            for sample in record.samples
            if self._is_new(id(sample))
        ]
        record.failures = [each for each in record.failures if self._is_new(id(each))]
        record.attributions = [each for each in record.attributions if self._is_new(id(each))]
        record.gates = [
            gate
            for gate in record.gates
            if is_over or gate.verdict == "fail"
            if self._is_new((test, gate.family, gate.workload, gate.build, gate.kind, gate.metric))
        ]
        return record

    def _is_new(self, key: object) -> bool:
        is_new = key not in self._given
        self._given.add(key)
        return is_new
