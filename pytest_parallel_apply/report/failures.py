"""What made a run fail, with what a reader needs to act on it."""

from collections.abc import Sequence

from ..judging.differences import is_fault
from ..judging.figures import Figures
from ..judging.ratios import Ratio, Row
from ..judging.status import fails
from ..record import RUNNING, Gate, Record, Side, unique
from ..record.merging import absorb, kept_apart
from . import breaks, caveats, difference_sentences, differences, numbers, reasons, wording

_FUNCTIONS = 8
_NEW_FUNCTIONS = 4  # beyond those, some that the reference never ran


def failure(gate: Gate, figures: Figures) -> str:
    """A failed gate: its figures, where the time went, and what else a reader should know."""
    row, record = Row.of(gate), figures.record
    lines = [wording.statement(gate, record)]
    if change := figures.of_gate(gate):
        lines += _figures(change, figures)
        changed = figures.functions(change)
        new = [function for function in changed[_FUNCTIONS:] if not function[1]][:_NEW_FUNCTIONS]
        lines += [
            f"{after - before:+,.0f} {name} ({before:,.0f} to {after:,.0f} per transaction)"
            for name, before, after in changed[:_FUNCTIONS] + new
        ]
    for arm in (gate.reference, gate.arm) if gate.kind != "speedup" else (gate.arm,):
        if gate.feels_waiting and (found := figures.attribution(row, arm)):
            suffix = f" on {arm.build}" if gate.kind != "speedup" else ""
            # The walsender is named when it is the one that cannot keep up.
            lines += [
                f"{role.name}{suffix}: {wording.states(role)}"
                for role in found.roles
                if role.name != "walsender" or role.states.get(RUNNING, 0) > 0.8
            ]
    remarks = (s.remark for s in figures.samples(row, gate.arm) if s.remark)
    lines += [f'note: the subscriber logged "{remark}"' for remark in remarks][:1]
    if crowded := caveats.crowding(record, gate.workers):
        lines.append(f"note: {crowded}")
    if gate.verdict == "inconclusive":
        lines.append(f"next: {reasons.next_step(gate)}")
    return "\n  ".join(lines)


def _figures(change: Ratio, figures: Figures) -> list[str]:
    """Only where they divide to this gate's ratio."""
    if figures.change(change.row, change.arm, change.metric) != change:
        return []
    parts = []
    for arm in (change.against, change.arm):
        name = (f"{arm.build} " if change.arm.build != change.against.build else "") + numbers.arm(
            arm.workers
        )
        value = figures.value(change.row, arm, change.metric)
        if value is not None:
            digits = 5 if change.metric.agreement else 3
            parts.append(f"{name} {numbers.figure(value, digits)} {change.metric.unit}")
    return [", ".join(parts)] if parts else []


def messages(failed: Sequence[Gate], earlier: Record, current: Record) -> list[str]:
    """For a test that is still running: `failed` are among the gates of `current`."""
    numbers_of = [n for n, gate in enumerate(current.gates) if any(gate == f for f in failed)]
    gates = kept_apart(earlier, current).gates
    total = Record(against=earlier.against)
    for part in (earlier, current):
        absorb(total, part)
    figures = Figures(total)
    return [failure(gate, figures) for gate in [gates[n] for n in numbers_of] or failed]


def errors(record: Record) -> list[str]:
    """What went wrong other than by a gate's verdict, with the servers' own words."""
    found = [
        f"oracle {run.scenario} on {run.build}: {reasons.of_oracle(run)}"
        for run in record.oracles
        if run.verdict == "fail" and not any(run.test == each.test for each in record.failures)
    ]
    for first, *alike in breaks.by_cause(record):
        whose = f"the {first.fault} is at fault: " if first.fault else ""
        if first.fault in ("baseline", "candidate"):
            whose = f"the {first.fault if record.baseline else 'build'} {first.build} is at fault: "
        where = first.workload if first.family == "oracle" else first.title
        who = f"{first.against} and {first.build}" if first.side == Side.SHARED else first.build
        text = f"{where} on {who}: {whose}{first.failure and first.failure.message}"
        if alike:
            text += f"\n  the same in {', '.join(unique(each.title for each in alike))}"
        found.append(text)
    for test, *others in breaks.by_gist(record):
        names = numbers.listed([each.test.rpartition("::")[2] for each in others], len(others))
        found.append(
            f"{test.test}: {test.message}" + (f"\n  the same in {names}" if others else "")
        )
    return found


def problems(figures: Figures) -> list[str]:
    record = figures.record
    failed = [failure(gate, figures) for gate in record.gates if fails(gate, record.strict)]
    faults = filter(is_fault, differences.of_side(record, Side.WORSE))
    return [
        *(difference_sentences.sentence(each, record) for each in faults),
        *failed,
        *errors(record),
    ]
