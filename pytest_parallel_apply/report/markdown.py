"""`summary.md`, for a CI job's summary."""

import re

from ..record import Record
from . import (
    caveats,
    conditions,
    cost_tables,
    differences,
    failures,
    findings,
    reach,
    tables,
    wording,
)
from .figures import Figures
from .table import Table


def render(record: Record) -> str:
    figures = Figures(record)
    blocks = ["## Logical replication", _list(findings.opening(figures))]
    blocks.append(f"**{_text(wording.headline(record))}**")
    blocks += map(_code, differences.commands_for(record))
    if problems := failures.problems(figures):
        blocks.append(_code("\n\n".join(problems)))
    shown = tables.results(figures) + cost_tables.differences(figures)
    blocks += map(_table, shown + differences.tables(record) + cost_tables.functions(figures))
    blocks.append(_list(caveats.caveats(record)))
    details = list(map(_table, cost_tables.attributions(figures) + cost_tables.all_costs(figures)))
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
    if details:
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
    rule = ["--:" if numeric else ":--" for numeric in table.numeric]
    header, *body = [
        ["**FAIL**" if cell == "FAIL" else _text(cell) for cell in row]
        for row in (table.header, *table.rows)
    ]
    rows = "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *body))
    return f"### {_text(table.title)}\n\n{rows}"
