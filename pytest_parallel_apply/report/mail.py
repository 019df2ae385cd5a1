"""`mail.txt`: for a reader on pgsql-hackers who does not have this plugin."""

import unicodedata
from importlib.metadata import metadata

from ..record import Record, unique
from . import caveats, conditions, numbers, plain, repeating, shell, tables, wording
from .summary import Summary, summarised
from .table import Table

WIDTH = 72
_MOST_FINDINGS, _MOST_ROWS = 10, 10
_TOOL = "pytest-parallel-apply"


def render(record: Record) -> str:
    summary = summarised(record, for_outsiders=True).shortened(_MOST_FINDINGS, _MOST_ROWS)
    return "\n".join(_lines(caveats.for_outsiders(record), summary)) + "\n"


def _lines(notes: list[str], summary: Summary) -> list[str]:
    figures = summary.figures
    good = summary.told(False)
    if good and (summary.first or summary.worse):
        good[0] = f"Good news: {good[0]}"
    told = [*summary.first, *summary.told(True), *good, *summary.of_neither, *summary.accepted]
    told += [*summary.ruled_out[:1], " ".join(summary.ruled_out[1:])]
    told += [" ".join(summary.not_run), " ".join(notes)]
    sections = [_paragraphs([text]) for text in told if text]
    if not any(sections):
        sections = [_paragraphs(summary.paragraphs)]
    sections += [_table(table) for table in tables.in_brief(summary, verdicts=False)]
    sections.append(_paragraphs(_workloads(summary), "  "))
    sections.append(_paragraphs([conditions.in_brief(figures, bool(summary.lines))]))
    sections.append(_how_to_repeat(summary))
    return [line for section in sections if section for line in ("", *section)][1:]


def _paragraphs(texts: list[str], rest: str = "") -> list[str]:
    return [line for text in texts for line in plain.paragraph(_ascii(text), WIDTH, rest=rest)]


def _table(table: Table) -> list[str]:
    header, *rows = [list(map(_ascii, row)) for row in (table.header, *table.rows)]
    return plain.table(Table(_ascii(table.title), header, rows, table.keys, table.note), WIDTH)[:-1]


def _workloads(summary: Summary) -> list[str]:
    """What each name stands for, unless a finding has said it or the name does."""
    figures, cells = summary.figures, [(f.cell, f.describes) for f in summary.findings if f.cell]
    names = [cell.workload for cell, _ in cells] + [line.row.workload for line in summary.lines]
    if not figures.was_surveyed and not summary.lines:
        names += [row.workload for family in figures.families for row in figures.rows(family)]
    said = {cell.workload for cell, describes in cells if describes}
    return [
        f"{wording.short(name)}: {text}"
        for name in unique(names)
        if name not in said and (text := figures.record.workloads.get(name))
    ]


def _how_to_repeat(summary: Summary) -> list[str]:
    lines, record = [], summary.figures.record
    if attached := repeating.attachments(summary):
        found, *others = attached
        text = f"{wording.short(found.workload)} is attached: {numbers.listed([*found.files], 9)}."
        text += (
            " This runs it with PostgreSQL's own programs (use your paths):"
            if found.commands
            else ""
        )
        lines += _paragraphs([text]) + _commands(found.commands)
        if others:
            more = numbers.counted(len(others), "more finding")
            lines += _paragraphs([f"The files for {more} are attached in the same way."])
    if record.commands:
        about = metadata(_TOOL)
        links = [each.rpartition(" ")[2] for each in about.get_all("Project-URL") or ()]
        tool = " ".join([_TOOL, about["Version"], *(f"({link})" for link in links[:1])])
        lines += _paragraphs([f"The whole run, with the pytest plugin {tool}:"])
        lines += _commands(record.commands)
    return lines


def _commands(commands: list[str]) -> list[str]:
    return [line for command in commands for line in shell.folded(command, WIDTH, "    ")]


def _ascii(text: str) -> str:
    """Accents are dropped; what has no plain form is escaped."""
    bare = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return bare.encode("ascii", "backslashreplace").decode()
