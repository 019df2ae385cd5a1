"""What `pa_survey` does: one workload's part of a survey, as its test tells it."""

import re

from ..errors import CheckFailed, Error
from ..judging import differences
from ..judging.status import fails
from ..record import Cell, Record, Sample
from ..record.merging import absorb
from ..replication.messages import normalised
from ..report import breakage, commands, failures, wording
from ..settings.parsing import printable
from ..workloads import export
from ..workloads.composed.workload import Composed
from . import blame
from .context import Context
from .survey import Survey


def consult(
    context: Context, survey: Survey, name: str, variant: str = "", generated: bool = False
) -> list[Sample]:
    """Bring one workload's findings to its test. Its leaks and messages are raised for later."""
    ledger = survey.ledger
    record = ledger.findings(ledger.with_derived([name]), context.test, variant)
    if context.built_in and (
        least := [s.workload for s in record.samples if s.derived == "shrunk"]
    ):
        context.rerun = commands.surveying(context.rerun, least[0])
    if not record.samples and not record.gates and not ledger.broken(name):
        raise blame.Unsupported(ledger.recipes[name].too_old(record.labels[0]))
    _lighten(record)
    for part in survey.reach_of(ledger.with_derived([name])):
        absorb(record, part)
    broken, fault = ledger.broken(name), ledger.fault(name)
    cell = Cell(
        build=record.labels[0], workload=name, workers=0, test=context.test, family="survey"
    )
    record.breaks = blame.breaks(cell, record.labels, broken, fault, record.samples)
    context.parts.append(lambda: record)
    differing = [d.cell.workload for d in differences.of_record(record) if d.confirmed]
    for each in {*differing, *[name] * bool(broken)}:
        record.attachments |= export.attachments(ledger.recipes[each])
    causes = {_cause(error) for error in broken.values()}
    alike = fault == "workload" and len(broken) > 1 and len({*map(normalised, causes)}) == 1
    if alike and generated and isinstance(ledger.recipes[name].workload, Composed):
        # Nobody chose it, and the candidate is no worse: it has met a bug that all builds have.
        record.gates = []
        where = wording.short(name)
        record.notes = [f"every build breaks in {where}, so it says nothing: {min(causes)}"]
        raise blame.Unsupported(record.notes[0])
    if fault and fault != "baseline":
        raise context.blame(blame.first_error(record.labels, broken, fault), fault)
    if failed := [gate for gate in record.gates if fails(gate, context.policy.strict)]:
        lines = failures.messages(failed, context.earlier, context.findings())
        raise CheckFailed("\n".join([*lines, f"  rerun: {context.rerun}"]))
    return record.samples


def _cause(error: Error) -> str:
    logged = re.search(r"(ERROR|FATAL|PANIC): .*", str(error))
    return printable(breakage.crash(str(error)) or (logged[0] if logged else str(error)))


def _lighten(record: Record) -> None:
    """Counts by function are most of a record, and say nothing where the builds do not differ."""
    differing = {d.metric for d in differences.of_record(record)}
    differing |= {gate.metric for gate in record.gates if gate.verdict != "pass"}
    for sample in record.samples:
        if not differing & sample.values.keys():
            sample.functions, sample.syscalls = {}, {}
