"""`summary.md`, for a CI job's summary."""

import re

from ..record import Record
from . import caveats, conditions, cost_tables, failures, reach, repeating, tables
from .summary import summarised
from .table import Table

_MOST_FINDINGS = 12


def render(record: Record) -> str:
    whole = summarised(record)
    summary, figures = whole.shortened(_MOST_FINDINGS, 2 * _MOST_FINDINGS), whole.figures
    blocks = [f"## Logical replication: {_text(summary.headline)}", _list(summary.first)]
    for title, texts in summary.sections.items():
        blocks += [f"**{title}**", _list(texts)]
    blocks += map(_table, tables.in_brief(summary))
    if again := repeating.with_pytest(summary):
        blocks += ["**To see it again**", _code("\n".join(again))]
    blocks.append(_list(caveats.caveats(record, brief=True)))
    details = [_list([each.text for each in summary.left_out])]
    if problems := failures.problems(figures):
        details.append(_code("\n\n".join(problems)))
    details += map(_table, tables.results(figures) + cost_tables.functions(summary.findings))
    details += map(_table, cost_tables.attributions(figures) + cost_tables.all_costs(figures))
    details += map(_table, reach.tables(record))
    details += [
        f"**{name}**\n\n{_list(texts)}" for name, texts in conditions.sections(figures).items()
    ]
    details += [
        f"**{_text(f'{workload}, {name}')}**\n\n{_code(text)}"
        for workload, files in record.sources.items()
        for name, text in files.items()
    ]
    details += map(_code, record.commands)
    if any(details):
        blocks += ["<details><summary>Details</summary>", *details, "</details>"]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _text(text: str) -> str:
    """Escaped, so that a user's label cannot become markup."""
    escaped = re.sub(
        r"[\\`*|\[\]~$#@]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split())
    )
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _code(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"


def _list(texts: list[str]) -> str:
    return "\n".join(f"- {_text(text)}" for text in texts)


def _table(table: Table) -> str:
    def cells(row: list[str]) -> list[str]:
        if len(row) < len(table.header):
            return [f"*{_text(row[0])}*"]
        return ["**FAIL**" if cell == "FAIL" else _text(cell) for cell in row]

    rule = ["--:" if numeric else ":--" for numeric in table.numeric]
    every = (cells(table.header), rule, *map(cells, table.rows))
    rows = "\n".join(f"| {' | '.join(row)} |" for row in every)
    title = f"### {_text(table.title)}" if table.title else ""
    return "\n\n".join(filter(None, [title, rows, _text(table.note)]))
