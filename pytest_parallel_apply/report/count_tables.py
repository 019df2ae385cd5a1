"""Tables of all that the survey and the events have counted."""

from ..record import Metric, Record
from . import numbers
from .table import Table

_PARTS = {"workers": ", with workers", "long": ", in a long run"}


def own_costs(record: Record) -> list[Table]:
    """Each changed function in the workload where its own cost differs most."""
    counted = {(s.workload, s.instrument, s.build): s for s in record.samples if s.own_costs}
    largest: dict[tuple[str, str], tuple[float, list[str]]] = {}
    for (workload, instrument, build), own in counted.items():
        other = counted.get((workload, instrument, record.reference(build) or ""))
        for name in own.own_costs.keys() & other.own_costs.keys() if other else ():
            assert other
            costs = other.own_costs[name], own.own_costs[name]
            figures = [cost for cost, _ in costs] + [
                cost / max(calls, 1e-3) for cost, calls in costs
            ]
            row = [name, build, workload, *map(numbers.figure, figures)]
            found = abs(costs[1][0] - costs[0][0]), row
            largest[name, build] = max(largest.get((name, build), found), found)
    header = ["function", "build", "workload", "before", "after", "a call before", "a call after"]
    title = "Instructions of the changed functions in a transaction, with those of their callees"
    rows = [row for _, row in sorted(largest.values(), reverse=True)]
    return [Table(title, header, rows, keys=3)] if rows else []


def every_count(record: Record) -> list[Table]:
    rows: dict[str, dict[tuple[str, str], dict[str, float]]] = {}
    for s in record.samples:
        if record.facts(s.family).screening:
            name = s.workload + _PARTS.get(s.instrument, "")
            values = rows.setdefault(s.family, {}).setdefault((name, s.build), {})
            values.update(s.values)
            if s.workers:
                values["share"] = 100 * s.worker_share
    share = Metric(name="share", title="the workers' share of apply", unit="%")
    tables = []
    for family, own in rows.items():
        metrics = [*record.facts(family).metrics, share]
        title = "Every event" if family == "event" else "Every count of the survey"
        header = ["workload", "build", *(f"{m.title}, {m.unit}" for m in metrics)]
        body = [
            [*key, *(numbers.figure(values.get(m.name), 4) for m in metrics)]
            for key, values in own.items()
        ]
        tables.append(Table(title, header, body, keys=2).without())
    return tables
