"""The closing summary in the terminal."""

from ..record import Record
from . import plain, tables, wording


def render(record: Record, width: int = 100, explain: bool = False) -> str:
    """With `explain`, the attribution tables too. Failure messages carry their main finding."""
    shown = tables.results(record) + (tables.attributions(record) if explain else [])
    lines = [line for table in shown for line in plain.table(table, width)]
    lines += plain.bullets(wording.findings(record) + wording.caveats(record), width)
    return "\n".join([*lines, wording.headline(record)]) + "\n"
