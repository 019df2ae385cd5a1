"""`summary.md`, for a CI job's summary."""

import re

from ..record import Record
from . import conditions, tables, wording


def render(record: Record) -> str:
    blocks = [f"## Parallel apply: {_text(wording.headline(record))}"]
    if problems := wording.problems(record):
        blocks.append(_code("\n\n".join(problems)))
    blocks += map(_table, tables.results(record))
    blocks.append(_list(wording.findings(record) + wording.caveats(record)))
    details = list(map(_table, tables.attributions(record)))
    details += [
        f"**{title}**\n\n{_list(texts)}" for title, texts in conditions.sections(record).items()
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


def _table(table: tables.Table) -> str:
    rule = ["--:" if numeric else ":--" for numeric in table.numeric]
    header, *body = [
        ["**FAIL**" if cell == "FAIL" else _text(cell) for cell in row]
        for row in (table.header, *table.rows)
    ]
    rows = "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *body))
    return f"### {_text(table.title)}\n\n{rows}"
