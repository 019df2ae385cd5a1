"""`report.html`: one file that loads nothing."""

import math
from functools import cache

import jinja2

from ..judging.figures import severity
from ..judging.status import exit_status
from ..record import Record
from . import (
    caveats,
    charts,
    conditions,
    cost_tables,
    count_tables,
    failures,
    numbers,
    reach,
    repeating,
    survey_map,
    tables,
    wording,
)
from .glossary import Glossary
from .summary import summarised

_MOST_FINDINGS = 12  # that are seen at once
_WIDEST_RATIO = 4  # that a bar can show


def _position(ratio: float) -> float:
    """As a percentage. The scale is finest around 1, where a few percent matter."""
    share = min(1, abs(math.log(ratio, _WIDEST_RATIO))) ** 0.5
    return round(50 + math.copysign(48 * share, ratio - 1), 1)


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html")


def render(record: Record) -> str:
    whole = summarised(record)
    summary, figures = whole.shortened(_MOST_FINDINGS, 2 * _MOST_FINDINGS), whole.figures
    return _template().render(
        record=record,
        labels=figures.labels,
        status=exit_status(record),
        summary=summary,
        spelled_out=Glossary(whole).spelled_out,
        again=repeating.with_pytest(summary),
        attachment=repeating.attachment(summary),
        brief=tables.in_brief(summary, rest='"Every figure", below,'),
        lines=tables.in_order(summary.lines, figures) if tables.is_compared(summary) else [],
        position=_position,
        maps=survey_map.maps(record),
        legend=survey_map.LEGEND,
        functions=cost_tables.changed_functions(whole.findings),
        places=reach.tables(record) + count_tables.own_costs(record),
        hunks=reach.hunks(record),
        problems=failures.problems(figures),
        caveats=[wording.as_a_sentence(each, record) for each in caveats.caveats(record)],
        results=tables.results(figures),
        all_costs=cost_tables.all_costs(figures),
        every_count=count_tables.every_count(record),
        attributions=cost_tables.attributions(figures),
        courses=charts.courses(figures),
        speedups=charts.speedups(figures),
        gates=[
            gate
            for gate in sorted(record.gates, key=severity)
            if gate.ratios and not record.facts(gate.family).screening
        ],
        conditions=conditions.sections(figures),
        numbers=numbers,
        wording=wording,
    )
