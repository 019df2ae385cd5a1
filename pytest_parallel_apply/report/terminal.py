"""The closing summary in the terminal."""

from ..record import Record
from . import caveats, cost_tables, differences, findings, plain, tables, wording
from .figures import Figures


def render(record: Record, width: int = 100, explain: bool = False) -> str:
    """With `explain`, the attribution tables too. Failure messages carry their main finding."""
    figures = Figures(record)
    lines = [line for text in findings.opening(figures) for line in plain.paragraph(text, width)]
    lines += [f"To see it again: {command}" for command in differences.commands_for(record)]
    shown = tables.results(figures, brief=True) + cost_tables.differences(figures, brief=True)
    shown += differences.tables(record, brief=True)
    shown += cost_tables.functions(figures, 5)[:4]
    shown += cost_tables.attributions(figures) if explain else []
    lines += ["", *(line for table in shown for line in plain.table(table, width))]
    lines += plain.bullets(caveats.caveats(record), width)
    return "\n".join([*lines, wording.headline(record)]) + "\n"
