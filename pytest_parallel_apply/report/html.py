"""`report.html`: one file that loads nothing."""

from collections import defaultdict

import jinja2

from ..record import Record, Sample
from ..verdicts import exit_status
from . import charts, conditions, tables, wording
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
    samples: dict[str, list[Sample]] = defaultdict(list)
    for sample in record.samples:
        samples[sample.test or sample.title].append(sample)
    return environment.get_template("report.html").render(
        record=record,
        status=exit_status(record),
        wording=wording,
        charts=charts,
        figures=figures,
        results=tables.results(record),
        attributions=tables.attributions(record),
        gates=[gate for gate in sorted(record.gates, key=severity) if gate.ratios],
        samples=samples,
        conditions=conditions.sections(record),
    )
