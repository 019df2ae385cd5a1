"""`report.html`: one file that loads nothing."""

import jinja2

from ..judging.status import exit_status
from ..record import Record
from . import (
    caveats,
    charts,
    conditions,
    cost_tables,
    differences,
    failures,
    findings,
    numbers,
    reach,
    tables,
    wording,
)
from .figures import Figures, severity


def render(record: Record) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    figures = Figures(record)
    return environment.get_template("report.html").render(
        record=record,
        labels=figures.labels,
        status=exit_status(record),
        headline=wording.headline(record),
        opening=findings.opening(figures),
        again=differences.commands_for(record),
        places=reach.tables(record),
        hunks=reach.hunks(record),
        problems=failures.problems(figures),
        caveats=caveats.caveats(record),
        overview=charts.overview(figures),
        side_by_side=tables.side_by_side(figures),
        results=tables.results(figures),
        costs=cost_tables.differences(figures),
        all_costs=cost_tables.all_costs(figures),
        functions=cost_tables.functions(figures),
        counts=differences.tables(record),
        every_count=differences.every_count(record),
        attributions=cost_tables.attributions(figures),
        courses=charts.courses(figures),
        speedups=charts.speedups(figures),
        gates=[
            gate
            for gate in sorted(record.gates, key=severity)
            if gate.ratios and not record.facts(gate.family).screening
        ],
        conditions=conditions.sections(figures),
        box=charts,
        numbers=numbers,
        wording=wording,
    )
