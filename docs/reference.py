"""Writes reference.md, beside this file, from the source."""

from pathlib import Path

from pytest_parallel_apply import record
from pytest_parallel_apply.events.events import EVENTS
from pytest_parallel_apply.events.states import STATES
from pytest_parallel_apply.measurements import registry
from pytest_parallel_apply.measurements.instructions import COUNTERS
from pytest_parallel_apply.plugin.options import OPTIONS
from pytest_parallel_apply.settings import model
from pytest_parallel_apply.survey.facts import FACTS
from pytest_parallel_apply.workloads import catalog
from pytest_parallel_apply.workloads.composed.feature import EFFECTS, FEATURES

PAGE = Path(__file__).with_suffix(".md")
PROFILE_ROWS = {
    "workloads": "Workloads",
    "workers": "Workers",
    "drain_seconds": "Seconds of a drain",
    "tpcb_scale": "Scale of `tpcb`",
    "sweeps_catalog": "The catalog gets workers",
    "sync_workers": "Sync workers",
    "sync_busy": "Busy inserts",
    "sync_seconds": "Seconds until a sync is cut",
    "live_seconds": "Seconds of live load",
    "crashes": "Crashes",
}
PARTS = {
    "The file": "Record",
    "A build": "BuildFacts",
    "A test": "Outcome",
    "Each of the next three": "Cell",
    "A gate": "Gate",
    "A sample": "Sample",
    "An attribution": "Attribution",
    "A round": "Round",
    "A role": "Role",
    "A correctness check": "OracleRun",
}


def table(*rows):
    header, *body = [[str(cell).replace("|", r"\|") for cell in row] for row in rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *body))


def options():
    rows = [(f"`{o.flag}{f'={o.metavar}' if o.metavar else ''}`", o.help) for o in OPTIONS]
    return table(("Option", "Meaning"), *rows)


def profiles():
    def text(value):
        if isinstance(value, bool):
            return "yes" if value else "no"
        return ", ".join(map(str, value)) if isinstance(value, tuple) else value

    rows = []
    for key, title in PROFILE_ROWS.items():
        values = [text(getattr(profile, key)) for profile in model.PROFILES.values()]
        long = key == "workloads" and values[2] == values[1]
        rows.append([title, *values[:2], "the same" if long else values[2]])
    return table(("", *model.PROFILES), *rows)


def workloads(kinds):
    rows = [(f"`{kind._of_size(kind._usual_size).name}`", kind._feature) for kind in kinds]
    return table(("Name", "Exercises"), *rows)


def features():
    axes = {}
    for name, feature in FEATURES.items():
        axis = EFFECTS[name].__module__.rpartition(".")[2]
        axes.setdefault(axis, []).append(f"`{name}{'<N>' if feature.size else ''}`")
    return table(("Axis", "Features"), *((axis, ", ".join(names)) for axis, names in axes.items()))


def described(title, registered):
    rows = [(f"`{name}`", each.words) for name, (each, _) in registered.items()]
    return table((title, "In a finding's words"), *rows)


def metrics():
    kinds = [kind for each in registry.modules().values() for kind in each]
    kinds = [
        *sorted(kinds, key=lambda kind: (kind.position, kind.facts.family)),
        *COUNTERS.values(),
    ]
    found = {}
    for facts in (*(kind.facts for kind in kinds), FACTS):
        for m in facts.metrics:
            found.setdefault(
                m.name,
                (
                    f"`{m.name}`",
                    "drain" if facts.family == "drain" else facts.title,
                    m.unit,
                    (f"{m.noise:,.10g}" if m.noise > 1e-4 else ""),
                ),
            )
    return table(
        ("Metric", "Measured in", "Unit", "Smallest difference that counts"), *found.values()
    )


def keys():
    def names(kind):
        inherited = () if kind is record.Cell else record.Cell.__struct_fields__
        every = kind.__struct_fields__
        own = [name for name in every if name not in inherited or not issubclass(kind, record.Cell)]
        return ", ".join(f"`{name}`" for name in own)

    rows = [(title, names(getattr(record, kind))) for title, kind in PARTS.items()]
    return table(("Of", "Keys"), *rows)


def text():
    by_name = (*catalog.MAIL_KINDS, *catalog.WAITING_KINDS, *catalog.OTHER_KINDS)
    return f"""# Reference

This page is generated from the source, by `python docs/reference.py`.

## Options

Write options with `=`: after a space, pytest takes a path for its rootdir. Each has an ini twin,
such as `pa_min_speedup`. The command line replaces the ini value, but adds to thresholds, settings
and allowed messages. Paths in an ini file start from that file. An option that can be repeated
takes one value on each line there, or a list under `[tool.pytest]` in `pyproject.toml`.
A LIST has commas, and a TIME is `90`, `90s`, `5m` or `1h`. A PATTERN is a glob on
a cell or a workload, such as `indepK*-w4`; the last threshold that matches wins.

{options()}

## Profiles

{profiles()}

In `full`, the workloads from the Parallel Apply thread have the sizes that their authors used,
whatever time that takes.

## Workloads

The number in a name is a size that you can change. It is the number of hot rows in `hot10`, and the
rows in a transaction in `indepK100`. `pytest-parallel-apply workloads` describes each.

Two names also come without a number. `tpcb` takes its scale from the profile, and its cells are
`tpcb-w4` and so on in every profile. In `indep`, half of the transactions update a row and the rest
insert one.

{workloads(by_name)}

### The catalog

A comparison surveys all of these, and times those in which the builds differ.

{workloads(catalog.CATALOG_KINDS)}

### Features

{features()}

## Events

{described("Event", EVENTS)}

{described("State", STATES)}

## Metrics

In a metric's name, "apply" is the leader with its parallel workers, and "decode" is the walsender.
Events have [metrics of their own](events.md#what-fails).

{metrics()}

## Keys of results.json

{keys()}

## Limits

At most {model.MAX_BUILDS} builds, {model.MAX_WORKERS} workers, {model.MAX_CLIENTS} clients, \
{model.MAX_CELLS:,} cells, {record.MAX_ROUNDS} rounds,
{model.MAX_TRANSACTIONS:,} transactions, {model.MAX_TABLES:,} tables in a sync, and \
{record.MAX_BYTES >> 20} MB of results.
A run can have {model.MAX_SUBSCRIPTIONS} subscriptions or {model.MAX_READERS} readers.
An error names any other limit. A run that needs more memory or disk than is free is refused, and a
build may use a quarter of the memory.
"""


if __name__ == "__main__":
    PAGE.write_text(text())
