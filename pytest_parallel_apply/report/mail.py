"""`mail.txt`: for a reader on pgsql-hackers who does not have this plugin."""

import unicodedata
from dataclasses import replace
from importlib.metadata import metadata

from ..record import Record
from . import caveats, conditions, numbers, plain, repeating, shell, tables, wording
from .glossary import Glossary
from .summary import Summary, summarised

WIDTH = 72
_MOST_FINDINGS, _MOST_ROWS = 10, 12
_MOST_IN_A_PARAGRAPH = 2  # sentences on what was ruled out; more are a list
_TOOL = "pytest-parallel-apply"


def render(record: Record) -> str:
    summary = summarised(record, for_outsiders=True).shortened(_MOST_FINDINGS, _MOST_ROWS)
    glossary = Glossary(summary)
    sections = [*_prose(summary, glossary), *_tables(summary, glossary)]
    sections.append(_paragraphs(glossary.entries(), rest="  "))
    has_rates = any(line.row.family in summary.figures.families for line in summary.lines)
    sections.append(_paragraphs(conditions.in_brief(summary.figures, has_rates), "  "))
    sections.append(_how_to_repeat(summary, glossary))
    return "\n\n".join("\n".join(section) for section in sections if section) + "\n"


def _prose(summary: Summary, glossary: Glossary) -> list[list[str]]:
    def each_apart(*texts: str) -> list[list[str]]:
        return [_paragraphs([glossary.reworded(text)]) for text in texts if text]

    good = summary.told(False)
    if good and (summary.first or summary.worse):
        good[0] = f"Good news: {good[0]}"
    found = each_apart(*summary.first, *summary.told(True), *good)
    found += each_apart(*summary.of_neither_in_brief, *summary.accepted)
    if len(summary.ruled_out) > _MOST_IN_A_PARAGRAPH:
        items = [_ascii(glossary.reworded(text)) for text in summary.ruled_out]
        found.append(
            ["What else I checked:" if found else "What I checked:", *plain.bullets(items, WIDTH)]
        )
    else:
        found += each_apart(" ".join(summary.ruled_out))
    notes = caveats.for_outsiders(summary.figures.record)
    found += each_apart(*summary.left_open, " ".join(summary.not_run), " ".join(notes))
    return found or each_apart(*summary.paragraphs)


def _tables(summary: Summary, glossary: Glossary) -> list[list[str]]:
    found = []
    for table in tables.in_brief(summary, verdicts=False):
        header, *rows = [
            [_ascii(glossary.reworded(text)) for text in row] for row in (table.header, *table.rows)
        ]
        plainer = replace(table, title=_ascii(table.title), header=header, rows=rows)
        found.append(plain.table(plainer, WIDTH)[:-1])
    return found


def _paragraphs(texts: list[str], rest: str = "") -> list[str]:
    return [line for text in texts for line in plain.paragraph(_ascii(text), WIDTH, rest=rest)]


def _how_to_repeat(summary: Summary, glossary: Glossary) -> list[str]:
    lines, record = [], summary.figures.record
    if attached := repeating.attachments(summary):
        found, *others = attached
        files = numbers.listed([*found.files], 9)
        name = wording.plain_name(glossary.name_of(found.workload))
        text = f"To reproduce the result in {name}, I have attached {files}."
        if found.commands:
            text += " The script needs only PostgreSQL's own programs (use your own paths):"
        lines += _paragraphs([text]) + _commands(found.commands)
        if others:
            names = numbers.listed(
                [wording.plain_name(glossary.name_of(each.workload)) for each in others], 9
            )
            lines += _paragraphs(
                [f"I have also attached files that reproduce the results in {names}."]
            )
    if record.commands:
        about = metadata(_TOOL)
        links = [each.rpartition(" ")[2] for each in about.get_all("Project-URL") or ()]
        tool = " ".join([_TOOL, about["Version"], *(f"({link})" for link in links[:1])])
        lines += _paragraphs(
            [f"To repeat all the tests, install the pytest plugin {tool} and run:"]
        )
        lines += _commands(record.commands)
    return lines


def _commands(commands: list[str]) -> list[str]:
    return [line for command in commands for line in shell.folded(command, WIDTH, "    ")]


def _ascii(text: str) -> str:
    """Accents are dropped; what has no plain form is escaped."""
    bare = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return bare.encode("ascii", "backslashreplace").decode()
