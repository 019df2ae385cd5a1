"""Everything that a run was asked, each with its state and cause."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..record import BLOCKING, EVIDENCE, Cause, Gate, OracleRun, Outcome, Record, Sample, State
from ..settings.parsing import of_option
from . import failures, known
from .pairing import engaged
from .reach import falls_short

# The only causes for which a question that is not shown still lets a run be green.
_EXCUSES = frozenset(
    {
        Cause.UNCLEAR,
        Cause.NOISY,
        Cause.IDLE_WORKERS,
        Cause.JUDGED_AGAIN,
        Cause.NO_SECOND_BUILD,
        Cause.NO_FEWER_WORKERS,
        Cause.NO_FLOOR_SET,
        Cause.TURNED_OFF,
        Cause.CANNOT_PARALLEL,
        Cause.UNSUPPORTED,
        Cause.SKIPPED_BY_TEST,
        Cause.NO_TIME,
        Cause.UNLIKE_ROUNDS,
        Cause.BOTH_BROKE,
    }
)
# A gain or a cost is gated only on request, so it must be shown.
_EXCUSES_OF_A_REQUEST = frozenset({Cause.NO_SECOND_BUILD, Cause.TURNED_OFF})
_REQUESTS = ("gain", "cost")
_REQUESTING_OPTIONS = ("min_gain", "max_cost")
_STATES = {
    "pass": State.SHOWN,
    "fail": State.REFUTED,
    "inconclusive": State.OPEN,
    "skipped": State.UNMEASURED,
}

Subject = Gate | OracleRun | Outcome | Sample | str | None


@dataclass(frozen=True)
class Answer:
    """`subject` is what was asked about: a str is a test or a threshold, and None the run."""

    subject: Subject
    state: State
    cause: Cause
    excused: bool = False
    against_candidate: bool = False  # whether it would make a commit bad, to git bisect
    accepted: str = ""  # the key of the known finding that excuses it

    @property
    def is_green(self) -> bool:
        return self.state == State.SHOWN or self.excused

    @property
    def is_red(self) -> bool:
        return self.state == State.REFUTED and not self.excused


def answers(record: Record) -> list[Answer]:
    """`record` must have been judged."""
    found = [of_gate(gate, record.strict) for gate in record.gates]
    found += [of_oracle(run, record) for run in record.oracles]
    found += _of_tests(record)
    found += [
        Answer(sample, State.REFUTED, Cause.NOT_ENGAGED, against_candidate=True)
        for sample in failed_arms(record)
    ]
    if record.known:
        found = _with_known(found, record)
    if missing_shards(record):
        found.append(Answer(None, State.UNMEASURED, Cause.SHARD_MISSING, record.is_a_part))
    of_the_whole = len(found)
    for option in record.unused_thresholds:
        required = of_option(option)[0] in _REQUESTING_OPTIONS
        found.append(Answer(option, State.UNMEASURED, Cause.REACHED_NO_GATE, not required))
    timed = any(not record.facts(gate.family).screening for gate in record.gates)
    if record.uncounted and record.baseline and not timed:
        found.append(Answer(None, State.UNMEASURED, Cause.UNMEASURABLE))
    if record.measure_only:
        found += [
            Answer(s, State.UNMEASURED, Cause.UNMEASURABLE) for s in _without_a_figure(record)
        ]
    if falls_short(record):
        found.append(Answer(None, State.UNMEASURED, Cause.LITTLE_REACH))
    if not _shows_something(record):
        found.append(Answer(None, State.UNMEASURED, Cause.NOTHING_SHOWN))
    if record.is_a_part:  # another shard may have what this one lacks
        found[of_the_whole:] = [replace(each, excused=True) for each in found[of_the_whole:]]
    if record.state != "finished":
        found.append(Answer(None, State.UNMEASURED, Cause.STOPPED))
    return found


def missing_shards(record: Record) -> list[int]:
    count = record.shards[0].count if record.shards else 0
    return sorted({*range(1, count + 1)} - {shard.number for shard in record.shards})


def _with_known(found: list[Answer], record: Record) -> list[Answer]:
    """An accepted failure also excuses what it kept from being measured, and a test's error."""
    broken = {each.test: each.accepted for each in failures.findings(record) if each.accepted}

    def entry(answer: Answer) -> str:
        subject = answer.subject
        if isinstance(subject, Gate):
            return broken.get(subject.test, "") if answer.cause in BLOCKING else ""
        if isinstance(subject, Sample):
            return known.entry_for(f"idle_workers:{subject.test}", record.known)
        if isinstance(subject, OracleRun | Outcome) and answer.is_red:
            return known.entry_for(f"error:{subject.test}", record.known) or broken.get(
                subject.test, ""
            )
        return ""

    return [
        replace(each, excused=True, accepted=key)
        if not each.is_green and (key := entry(each))
        else each
        for each in found
    ]


def of_gate(gate: Gate, strict: bool) -> Answer:
    state, cause = _STATES[gate.verdict], gate.cause or gate.obstacle or Cause.ROUNDS_MISSING
    is_worse = gate_is_too_slow(gate) or cause in (Cause.FELL_SHORT, Cause.UNMEASURABLE)
    if gate.any_verdict and state != State.SHOWN and not is_worse:
        return Answer(gate, State.UNMEASURED, cause, excused=True, accepted=gate.accepted)
    if state == State.REFUTED or (strict and state == State.OPEN):
        return Answer(gate, State.REFUTED, cause, gate.expected, state == State.REFUTED)
    excuses = _EXCUSES_OF_A_REQUEST if gate.kind in _REQUESTS else _EXCUSES
    return Answer(gate, state, cause, cause in excuses)


def gate_is_too_slow(gate: Gate) -> bool:
    return gate.ratio is not None and gate.ratio < gate.threshold


def of_oracle(run: OracleRun, record: Record) -> Answer:
    if run.verdict == "pass":
        return Answer(run, State.SHOWN, Cause.MET)
    if any((each.test, each.build) == (run.test, run.build) for each in record.failures):
        return Answer(run, State.UNMEASURED, Cause.BROKE, excused=True)  # its failures are judged
    if run.verdict == "skipped":
        return Answer(run, State.UNMEASURED, Cause.IDLE_WORKERS, excused=True)
    if run.verdict == "inconclusive":
        state = State.REFUTED if record.strict else State.OPEN
        return Answer(run, state, Cause.UNCLEAR, run.expected or not record.strict)
    if run.build == record.baseline:
        state = State.REFUTED if record.strict else State.UNMEASURED
        return Answer(run, state, Cause.BASELINE_BROKE, run.expected)
    baseline_too = any(
        (other.build, other.scenario, other.verdict) == (record.baseline, run.scenario, "fail")
        for other in record.oracles
    )
    return Answer(run, State.REFUTED, Cause.DIVERGED, run.expected, not baseline_too)


def _of_tests(record: Record) -> Iterator[Answer]:
    """Whether each test ran, and whether its verdicts, which answer for themselves, are here."""
    held = {key: Counter(entry.test for entry in getattr(record, key)) for key in EVIDENCE}
    untouched = any(change.untouched for change in record.changes.values())
    for test in record.tests:
        if test.outcome == "error":
            yield Answer(test, State.REFUTED, Cause.BROKE, False, test.fault == "candidate")
        elif test.outcome == "not run":
            cause = test.cause or Cause.STOPPED
            fails = record.strict and record.state == "finished"
            state = State.REFUTED if fails else State.UNMEASURED
            yield Answer(test, state, cause, cause in _EXCUSES and not fails)
        elif any(held[key][test.test] < test.brought.get(key, 0) for key in EVIDENCE):
            yield Answer(test, State.UNMEASURED, Cause.EVIDENCE_MISSING)
        elif test.cause == Cause.CLEARED:
            counted = any(record.facts(gate.family).screening for gate in record.gates)
            counted |= any("sync_instructions" in sample.values for sample in record.samples)
            yield Answer(test, State.UNMEASURED, test.cause, excused=counted or untouched)
        elif test.cause == Cause.UNTOUCHED:
            yield Answer(test, State.UNMEASURED, test.cause, excused=untouched)
        elif test.outcome == "skipped" and not test.brought:
            yield Answer(test, State.UNMEASURED, Cause.SKIPPED_BY_TEST, excused=True)
    if record.state == "finished":
        ended = {test.test for test in record.tests}
        for name in record.planned:
            if name not in ended:
                yield Answer(name, State.UNMEASURED, Cause.EVIDENCE_MISSING)


def _without_a_figure(record: Record) -> list[Sample]:
    """A sample of each arm that has none that counts."""
    arms: dict[tuple[str, ...], list[Sample]] = defaultdict(list)
    for s in record.samples:
        arms[s.test, s.family, s.title, s.build].append(s)
    return [
        each[0] for each in arms.values() if all(s.cut or s.shortfall or s.discounted for s in each)
    ]


def unengaged(record: Record) -> list[Sample]:
    """A sample of each parallel arm that has no gate, and whose workers never did the work."""
    spoken_for = {(gate.test, gate.title) for gate in record.gates}
    parallel = {f for f in {s.family for s in record.samples} if record.facts(f).parallel_apply}
    arms: dict[tuple[str, str, str], list[Sample]] = defaultdict(list)
    for s in record.samples:
        if s.family in parallel and s.workers and (s.test, s.title) not in spoken_for:
            arms[s.test, s.title, s.build].append(s)
    # A sample that was not timed by us, such as a figure from a mail, has no start and no share.
    return [each[0] for each in arms.values() if all(s.started and not engaged(s) for s in each)]


def failed_arms(record: Record) -> list[Sample]:
    """The ungated arms that `require_parallel` fails. As in gates, a baseline is exempt."""
    baseline = record.baseline
    return [s for s in unengaged(record) if s.build != baseline] if record.require_parallel else []


def _shows_something(record: Record) -> bool:
    """Excuses alone make no green run, and nothing makes up for the essential gates."""
    main = [
        gate for gate in record.gates if record.facts(gate.family).essential and gate.kind != "cost"
    ]
    if main or any(test.outcome == "not run" and test.essential for test in record.tests):
        return any(gate.verdict == "pass" or gate.any_verdict for gate in main)
    if any(gate.kind == "cost" for gate in record.gates):
        return any(gate.verdict == "pass" for gate in record.gates)
    judged: list[Gate | OracleRun] = [*record.gates, *record.oracles]
    tests = {each.test for each in judged}
    plain = any(test.outcome == "passed" and test.test not in tests for test in record.tests)
    return plain or any(each.verdict == "pass" for each in judged)
