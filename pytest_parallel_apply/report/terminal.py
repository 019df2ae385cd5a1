"""The closing summary in the terminal."""

from ..judging import status
from ..record import Record
from . import caveats, cost_tables, limits, numbers, plain, repeating, tables
from .summary import Summary, summarised

_FEW_FINDINGS = 4
# The most findings and rows. In a run that the user has narrowed, every figure was asked for.
_OF_A_WHOLE_RUN, _OF_A_NARROWED_RUN = (10, 10), (12, 60)


def render(record: Record, width: int = 100, explain: bool = False) -> str:
    """With `explain`, the attribution tables too. Failure messages carry their main finding."""
    summary = summarised(record)
    notes = caveats.caveats(record, brief=True)
    failed = status.exit_status(record) == status.FAILED
    if failed and summary.figures.was_surveyed and len(summary.findings) > _FEW_FINDINGS:
        kept = caveats.essential(record)  # the findings need the room
        more = numbers.counted(len(notes) - len(kept), "more note")
        notes = kept + (
            [f"the reports of --pa-out have every finding, and {more}"] if notes != kept else []
        )
    most = _OF_A_WHOLE_RUN if summary.figures.was_surveyed else _OF_A_NARROWED_RUN
    lines = _lines(plain.bullets(notes, width), width, summary.shortened(*most))
    explained = cost_tables.attributions(summary.figures) if explain else []
    return "\n".join([*(text for t in explained for text in plain.table(t, width)), *lines]) + "\n"


def _lines(notes: list[str], width: int, summary: Summary) -> list[str]:
    figures = summary.figures
    good = summary.told(False, "Good news: ")
    told = [*summary.first, *summary.told(True), *good, *summary.of_neither_in_brief]
    told += summary.accepted
    told += [*filter(None, [" ".join(summary.ruled_out)]), *summary.left_open, *summary.not_run]
    lines = [line for text in told or summary.paragraphs for line in plain.paragraph(text, width)]
    lines += [f"To see it again: {command}" for command in repeating.with_pytest(summary)]
    shown = tables.in_brief(summary)
    if not figures.was_surveyed:
        shown += [*tables.of_local_clients(figures), *limits.ceilings(figures)]
    lines += ["", *(line for table in shown for line in plain.table(table, width))]
    return [*lines, *notes, summary.headline]
