"""Feeding pytest-benchmark one entry per arm. This is the only use of its private interface."""

import copy
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import pytest

from ..record import Record, Sample

_WANTS_ENTRIES = ("json", "save", "autosave", "compare", "histogram", "only")
_THINGS = {"txn/s": "transaction", "tables/s": "table"}


def adapter(request: pytest.FixtureRequest) -> Callable[[Record], None]:
    """A function that takes a test's findings, if they are to be saved or compared."""
    config = request.config
    asked = any(config.getoption(f"benchmark_{name}", None) for name in _WANTS_ENTRIES)
    if not asked or config.getoption("benchmark_skip"):
        return lambda record: None
    fixture = request.getfixturevalue("benchmark")
    fixture._mode = "pytest-parallel-apply"  # or it warns that it was not used
    return lambda record: _add_entries(fixture, record)


def _add_entries(fixture: Any, record: Record) -> None:
    """It shows times, so a rate becomes seconds for each, and milliseconds become seconds."""
    arms: dict[tuple[str, str, str], list[Sample]] = defaultdict(list)
    for sample in record.samples:
        if sample.method == "whole" and not sample.discounted and fixture.enabled:
            arms[sample.family, sample.build, sample.title].append(sample)
    for (family, build, title), taken in arms.items():
        facts, first = record.facts(family), taken[0]
        if not (metric := facts.metric(facts.main)):
            continue
        values = [value for sample in taken if (value := sample.value(metric.name))]
        if not values:
            continue
        unit = f"{metric.title} in {metric.unit}"
        if metric.unit.endswith("/s"):
            unit = f"seconds per {_THINGS.get(metric.unit, metric.unit[:-2])}"
            values = [1 / value for value in values]
        elif metric.unit == "ms":
            unit, values = f"seconds of {metric.title}", [value / 1000 for value in values]
        entry = copy.copy(fixture)
        entry.name = f"{fixture.name} {build} {title}"
        entry.fullname = f"{fixture.fullname} {build} {title}"
        entry.group = first.workload if metric.name == "rate" else f"{first.workload}: {unit}"
        entry.params = {"build": build, "workload": first.workload, "workers": first.workers}
        entry.extra_info = {"unit": unit, "metric": metric.name}
        stats = entry._make_stats(1)
        for value in values:
            stats.update(value)
