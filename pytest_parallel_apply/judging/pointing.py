"""Which of the cells that nobody named are worth timing, after a survey."""

from ..record import Record
from . import differences
from .differences import Side, Symptom

_MOST_OF_A_CAUSE = 3  # cells; more would only show the same again
_WORTH_TIMING = 1.05  # times the instructions


def cleared(record: Record) -> tuple[set[str], list[str]]:
    """The surveyed workloads that need no timing, and those pointed at, the worst first."""
    counted = [gate for gate in record.gates if record.facts(gate.family).screening]
    doubted = {gate.workload for gate in counted if gate.verdict != "pass"}
    pointed, repeats = [], set()
    for group in differences.by_cause(differences.of_record(record)):
        first = group[0]
        if first.symptom == Symptom.INSTRUCTIONS:
            names = [d.cell.workload for d in group if d.size >= _WORTH_TIMING]
            pointed += [(first.side, name) for name in names[:_MOST_OF_A_CAUSE]]
            repeats |= {d.cell.workload for d in group if not d.confirmed} & doubted
        elif first.symptom in (Symptom.TRADE, Symptom.SLEEP):
            pointed += [(first.side, d.cell.workload) for d in group[:_MOST_OF_A_CAUSE]]
    order = list(
        dict.fromkeys(name for _, name in sorted(pointed, key=lambda p: p[0] != Side.WORSE))
    )
    clear = {gate.workload for gate in counted} - (doubted - repeats) - set(order)
    return (set() if record.uncounted else clear), order
