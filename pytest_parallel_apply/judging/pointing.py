"""Which of the cells that nobody named are worth timing, after a survey."""

from ..record import Record, unique
from . import differences, reach
from .differences import Side, Symptom

_MOST_OF_A_CAUSE = 3  # cells; more would only show the same again
_WORTH_TIMING = 1.05  # times the instructions


def cleared(record: Record) -> tuple[set[str], list[str]]:
    """The surveyed workloads that need no timing, and those pointed at, the worst first."""
    counted = [gate for gate in record.gates if record.facts(gate.family).screening]
    doubted = {gate.workload for gate in counted if gate.verdict != "pass"}
    found = differences.of_record(record)
    # Whether a sleep or a trade pays, only timing can say.
    trades = [d for d in found if d.symptom in (Symptom.TRADE, Symptom.SLEEP)]
    pointed = [d for d in trades if d.side == Side.WORSE]
    for group in differences.by_cause(found):
        if group[0].symptom == Symptom.INSTRUCTIONS:
            doubted -= {d.cell.workload for d in group if not d.confirmed}
            pointed += [d for d in group if d.size >= _WORTH_TIMING][:_MOST_OF_A_CAUSE]
        elif group[0] in trades:
            pointed += group[:_MOST_OF_A_CAUSE]
    pointed.sort(key=lambda d: (d.side != Side.WORSE, -d.size))
    spenders = (name for each in reach.of_record(record) for name in each.spenders)
    order = unique([*(d.cell.workload for d in pointed), *spenders])
    clear = {gate.workload for gate in counted} - doubted - set(order)
    return (set() if record.uncounted else clear), order
