"""The one list of findings. Tests, the exit status and every report read it."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ..errors import Fault
from ..record import (
    Cause,
    Cell,
    Effect,
    Finding,
    FindingKind,
    Gate,
    OracleRun,
    Outcome,
    Record,
    Sample,
    Side,
)
from . import answers, differences, failures, grouping, known
from .figures import TAILS, Figures
from .ratios import Ratio

_REPEATS_ANOTHER = ("log_messages", "commit_latency")  # a message; the rate of commits


def of(record: Record) -> list[Finding]:
    """Those that the record was saved with, or else those that its verdicts give."""
    return find(record) if record.findings is None else record.findings


def find(record: Record) -> list[Finding]:
    """The gates and the correctness checks of `record` must have their verdicts."""
    found = [*failures.findings(record), *_counted(record), *_timed(record)]
    told = {place.gate for each in found for place in each.places}
    for number, gate in enumerate(record.gates):
        asked_for = gate.kind == "gain" and gate.ratio and gate.reference != gate.arm
        fails = answers.of_gate(gate, record.strict).is_red
        if number not in told and (fails or asked_for or gate.verdict == "fail"):
            found.append(_of_a_gate(gate, number, record))
    return found + list(_of_other_answers(record, found))


def _counted(record: Record) -> Iterator[Finding]:
    """Leaks, messages, peaks and counts, by their cause."""
    every = differences.of_record(record)
    _give_effects(every, record)
    groups = grouping.by_cause(every)
    for first, *companions in grouping.told_once(groups):
        yield (leading := _of_a_group(first))
        yield from (replace(_of_a_group(each), comes_with=leading.key) for each in companions)
    grouped = {id(each) for group in groups for each in group}
    doubts: dict[object, list[Finding]] = {}
    for each in every:
        if id(each) not in grouped and each.effect != Effect.NONE:
            doubts.setdefault(grouping.topic(each), []).append(each)
    yield from map(_of_a_group, doubts.values())


def _give_effects(every: Sequence[Finding], record: Record) -> None:
    """A mark of xfail covers a leak or a peak. An expected message has --pa-allow-log."""
    marked = {test.test for test in record.tests if test.expected}
    broken = {(each.test, each.id, each.build) for each in record.failures}
    failed = {
        differences.what_is_measured(gate): number
        for number, gate in enumerate(record.gates)
        if gate.verdict == "fail" and not gate.expected and record.facts(gate.family).screening
    }
    for each in every:
        excused = each.test in marked and each.kind != FindingKind.MESSAGE
        excused |= record.measure_only and each.kind == FindingKind.MEMORY
        if differences.is_fault(each) and not each.confirmed:
            # Where both builds break when they run it alone, that is told, and nothing compares.
            both_broke = {
                (each.test, each.id, build) for build in (each.build, each.against)
            } <= broken
            each.effect = Effect.NONE if both_broke else Effect.UNDECIDED
        elif differences.is_fault(each) and not excused:
            each.effect, each.fault = Effect.FAILS, "candidate"
        elif each.side == Side.WORSE and each.confirmed:
            each.gate = failed.get(differences.what_is_measured(each))
            if each.gate is not None:
                each.effect, each.fault = Effect.FAILS, "candidate"


def _of_a_group(group: Sequence[Finding]) -> Finding:
    first, key = group[0], known.key_of_a_cause(group[0])
    gravest = max(group, key=lambda each: list(Effect).index(each.effect))
    also = [replace(each, key=key) for each in group[1:]]
    return replace(first, key=key, also=also, effect=gravest.effect, fault=gravest.fault)


def _timed(record: Record) -> Iterator[Finding]:
    """The changes of speed and of costs that stand out from the noise, one for each cell."""
    figures = Figures(record)
    speeds = [each for each in figures.changes if not each.gate or each.gate.kind != "gain"]
    speeds = [each for each in (*speeds, *figures.against_previous) if each.is_real]
    speeds = [each for each in speeds if not (each.is_idle or each.fails_otherwise)]
    costs = [each for each in figures.costs if each.is_real and not each.fails_otherwise]
    costs = [each for each in costs if each.gate or each.metric.name not in _REPEATS_ANOTHER]
    # A cost that only goes along with a change of speed is that change's cause, and no news.
    moved = {(each.row, each.arm) for each in speeds}
    news = {each.topic for each in costs if (each.row, each.arm) not in moved}
    news |= {each.topic for each in costs if each.metric.name in TAILS}
    costs = [each for each in costs if each.gate or each.metric.agreement or each.topic in news]
    numbers = {id(gate): number for number, gate in enumerate(record.gates)}
    for kind, ratios in ((FindingKind.SPEED, speeds), (FindingKind.COST, costs)):
        for each in ratios:
            yield _of_a_ratio(kind, each, numbers.get(id(each.gate)), figures)


def _of_a_ratio(kind: FindingKind, ratio: Ratio, gate: int | None, figures: Figures) -> Finding:
    row, arm, strict = ratio.row, ratio.arm, figures.record.strict
    cell = ratio.gate or next(iter(figures.samples(row, arm)), None) or row.cell(arm)
    answer = answers.of_gate(ratio.gate, strict) if ratio.gate else None
    before = figures.value(row, ratio.against, ratio.metric) or 1.0
    return Finding(
        **cell.where,
        kind=kind,
        key=known.key_of_a_cell(kind, cell, ratio.metric.name, ratio.against.workers),
        side=Side.WORSE if ratio.ratio < 1 else Side.BETTER,
        effect=Effect.FAILS if answer and answer.is_red else Effect.NONE,
        fault="candidate" if answer and answer.is_red and answer.against_candidate else None,
        against=ratio.against.build,
        against_workers=ratio.against.workers,
        metric=ratio.metric.name,
        before=before,
        after=before * ratio.factor,
        accepted=ratio.gate.accepted if ratio.gate and answer and not answer.is_red else "",
        gate=gate,
    )


def _of_a_gate(gate: Gate, number: int, record: Record) -> Finding:
    answer = answers.of_gate(gate, record.strict)
    return Finding(
        **gate.where,
        kind=FindingKind.THRESHOLD,
        key=known.key_of_a_cell(gate.kind, gate, gate.metric, gate.against_workers),
        side=Side.BETTER if gate.verdict == "pass" else Side.WORSE,
        effect=Effect.FAILS if answer.is_red else Effect.NONE,
        fault="candidate" if answer.is_red and answer.against_candidate else None,
        against=gate.reference.build,
        against_workers=gate.against_workers,
        metric=gate.metric,
        before=gate.threshold,
        after=gate.ratio or 0,
        accepted="" if answer.is_red else gate.accepted,
        gate=number,
    )


def _of_other_answers(record: Record, known: Sequence[Finding]) -> Iterator[Finding]:
    """Whatever else fails the run: a test's own error, a check, or workers that stayed idle."""
    raised = {each.test for each in known if each.failure and each.fails}
    for answer in answers.answers(record):
        subject = answer.subject
        if not (answer.is_red or answer.accepted) or isinstance(subject, Gate):
            continue
        kind = FindingKind.ERROR
        fault: Fault | None = "candidate" if answer.against_candidate else None
        if isinstance(subject, Sample):
            kind, cell = FindingKind.IDLE_WORKERS, Cell(**subject.where)
        elif isinstance(subject, OracleRun):
            cell = Cell(build=subject.build, workload=subject.scenario, workers=subject.workers)
            cell.test, cell.family = subject.test, "oracle"
        elif isinstance(subject, Outcome):
            if answer.cause == Cause.BROKE and subject.test in raised:
                continue
            fault = subject.fault
            cell = Cell(build="", workload="", workers=0, test=subject.test, family="")
        else:
            continue
        yield Finding(
            **cell.where,
            kind=kind,
            key=f"{kind}:{cell.test or cell.title}",
            side=Side.WORSE,
            effect=Effect.NONE if answer.accepted else Effect.FAILS,
            fault=fault,
            accepted=answer.accepted,
        )
